"""Refuses a float constant that a graph has rounded, where its lost digits would change the result."""

from __future__ import annotations

import numpy as np


class Rounded(float):
    """A graph's constant that has probably been rounded to float32."""


def is_kept(value: float) -> bool:
    """Whether a graph leaves the double unrounded: it does within 1e-6 of a float32, unless it is tiny."""
    return 2.0**-52 < abs(value) < 32


def looks_rounded(value: float) -> bool:
    """True for a float32 that is neither a short decimal, like 60.5 or 1e9, nor a short binary, like 2^40."""
    if is_kept(value) or not abs(value) <= np.finfo(np.float32).max:
        return False
    single = np.float32(value)
    return float(single) == value != float(str(single)) and bool(single.view(np.uint32) & 0xFF)


def check_unrounded(operator: str, name: str, value: object) -> None:
    if isinstance(value, Rounded):
        raise ValueError(
            f"For '{operator}', '{name}' needs all its digits, but a graph rounds it to about {value:.6g}. "
            "Wrap the number that you wrote in fractions.Fraction, outside the graph."
        )
