"""The checks of the operators that make no rounding error."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import mindspore_cdist as api

from .errors import FLOATS, Errors, gradient_error, random_values, value_error


def _diagflat(dtype: str) -> Iterator[Errors]:
    x = random_values(0, (5, 7), dtype)
    for offset in (-2, 0, 3):
        function = partial(api.diagflat, offset=offset)
        expected = np.diagflat(x, offset)
        errors: Errors = (value_error(function, [x], expected, dtype),)
        if dtype in FLOATS:
            weights = random_values(1, expected.shape, dtype)
            gradient = np.diagonal(weights, offset).reshape(x.shape)
            errors += (gradient_error(function, [x], weights, [gradient], dtype),)
        yield errors


def _floor_divide(dtype: str) -> Iterator[Errors]:
    a, b = random_values(0, (19, 71), dtype), random_values(1, (71,), dtype, low=1)
    expected = (a * b.conj()).real // (b * b.conj()).real if np.iscomplexobj(a) else a // b

    def in_place(input: Any, other: Any) -> Any:
        api.floor_divide_(input, other)
        return input

    errors: Errors = (
        float(np.max([value_error(f, [a, b], expected, dtype) for f in (api.floor_divide, in_place)])),
    )
    if dtype in FLOATS:
        errors += (gradient_error(api.floor_divide, [a, b], a, [np.zeros_like(a), np.zeros_like(b)], dtype),)
    yield errors


EXACT = {"diagflat": _diagflat, "floor_divide": _floor_divide}
