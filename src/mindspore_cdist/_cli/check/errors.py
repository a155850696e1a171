"""Runs an operator on stored values, and measures its error."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np

from .. import reference
from ..reference import Array

FLOATS = ("bfloat16", "float16", "float32", "float64")
_INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
DTYPES = ("bool", *_INTEGERS, *FLOATS, "complex64", "complex128")

# The error of the values, and that of the gradients where the dtype has any.
Errors = tuple[float, ...]


class Check(NamedTuple):
    """One line of the report. ``measure(dtype)`` yields the errors of each of its cases."""

    name: str
    dtype: str
    measure: Callable[[str], Iterator[Errors]]


def to_tensor(array: Array, dtype: str) -> Any:
    return ms.Tensor(array.astype("float32" if dtype == "bfloat16" else dtype), getattr(ms, dtype))


def to_array(tensor: Any) -> Array:
    array: Array = tensor.asnumpy()
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def random_values(seed: int, shape: tuple[int, ...], dtype: str, low: int = -100) -> Array:
    """Values from `low` to 100 or, for floats, from `low` / 64 to 100 / 64, which `dtype` holds exactly."""
    random = np.random.default_rng(seed)
    if dtype in FLOATS:
        return to_array(to_tensor(random.uniform(low, 100, shape) / 64, dtype))
    if dtype == "bool":
        return random.integers(low > 0, 2, shape).astype(np.float64)
    values = random.integers(max(low, 0) if dtype.startswith("u") else low, 100, shape).astype(np.float64)
    return values + 1j * random.integers(low, 100, shape) if dtype.startswith("complex") else values


def error_of(actual: Array, expected: Array) -> float:
    """Integers must be equal, and NaN must match NaN."""
    if actual.shape != expected.shape:
        return math.inf
    if expected.dtype.kind != "f":
        return 0.0 if (actual == expected).all() else math.inf
    is_matched = np.isnan(actual) & np.isnan(expected)
    with np.errstate(invalid="ignore"):
        return reference.elementwise_error(np.where(is_matched, 0, actual), np.where(is_matched, 0, expected))


def _error(measure: Callable[[Array, Array], float], actual: Any, expected: Array, dtype: str) -> float:
    if actual.shape != expected.shape or actual.dtype != getattr(ms, dtype):
        return math.inf
    return measure(to_array(actual), expected)


def value_error(function: Callable[..., Any], inputs: list[Array], expected: Array, dtype: str) -> float:
    actual = function(*(to_tensor(array, dtype) for array in inputs))
    return _error(reference.elementwise_error, actual, expected, dtype)


def gradient_error(
    function: Callable[..., Any], inputs: list[Array], weights: Array, expected: list[Array], dtype: str
) -> float:
    # MindSpore needs a function that has a name, which a partial lacks.
    gradients = ms.ops.GradOperation(get_all=True, sens_param=True)(lambda *tensors: function(*tensors))
    actual = gradients(*(to_tensor(array, dtype) for array in (*inputs, weights)))
    return float(np.max([_error(reference.scaled_error, *pair, dtype) for pair in zip(actual, expected)]))
