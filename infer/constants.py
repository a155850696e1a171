"""Refuses a float constant that a graph has rounded, where its lost digits would change the result."""

from __future__ import annotations

import numpy as np

# MindSpore keeps a double only if it is within 1e-6 of its float32, and is not tiny.
_KEPT = 2.0**-52, 32


class Rounded(float):
    """A graph's constant that is probably the float32 of another number."""


def looks_rounded(value: float) -> bool:
    """A float32 that is neither a short decimal, such as 60.5 or 1e9, nor a short binary, such as 2^40."""
    if _KEPT[0] < abs(value) < _KEPT[1] or not abs(value) <= np.finfo(np.float32).max:
        return False
    single = np.float32(value)
    return float(single) == value != float(str(single)) and bool(single.view(np.uint32) & 0xFF)


def check_unrounded(operator: str, name: str, value: object) -> None:
    if isinstance(value, Rounded):
        written = str(np.float32(value))
        raise ValueError(
            f"For '{operator}', '{name}' needs all its digits, but the graph rounded {written} to float32. "
            f"Pass fractions.Fraction({written}), made outside the graph."
        )
