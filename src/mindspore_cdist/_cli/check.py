"""Check every operator on this machine's device against a float64 reference."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import mindspore as ms
import numpy as np

import mindspore_cdist as api

from . import machine, reference
from .reference import Array
from .table import tabulate

# A half type is a float32 result, rounded once.
_TOLERANCES = {"bfloat16": 2.0**-8 + 1e-5, "float16": 2.0**-11 + 1e-5, "float32": 1e-5, "float64": 1e-12}
# A gradient starts from rounded distances, raises them to a power, and is rounded again.
_GRADIENT_SLACK = 4
_FLOATS = tuple(_TOLERANCES)
_INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_DTYPES = ("bool", *_INTEGERS, *_FLOATS, "complex64", "complex128")
_NORMS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, math.inf)

# The error of the values, and that of the gradients where the dtype has any.
Errors = tuple[float, ...]


def _tensor(array: Array, dtype: str) -> Any:
    return ms.Tensor(array.astype("float32" if dtype == "bfloat16" else dtype), getattr(ms, dtype))


def _array(tensor: Any) -> Array:
    array: Array = tensor.asnumpy()
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _random(seed: int, shape: tuple[int, ...], dtype: str, low: int = -100) -> Array:
    """Values from `low` to 100 or, for floats, from `low` / 64 to 100 / 64, which `dtype` holds exactly."""
    random = np.random.default_rng(seed)
    if dtype in _FLOATS:
        return _array(_tensor(random.uniform(low, 100, shape) / 64, dtype))
    if dtype == "bool":
        return random.integers(low > 0, 2, shape).astype(np.float64)
    values = random.integers(max(low, 0) if dtype.startswith("u") else low, 100, shape).astype(np.float64)
    return values + 1j * random.integers(low, 100, shape) if dtype.startswith("complex") else values


def _error(measure: Callable[[Array, Array], float], actual: Any, expected: Array, dtype: str) -> float:
    if actual.shape != expected.shape or actual.dtype != getattr(ms, dtype):
        return math.inf
    return measure(_array(actual), expected)


def _value_error(function: Callable[..., Any], inputs: list[Array], expected: Array, dtype: str) -> float:
    actual = function(*(_tensor(array, dtype) for array in inputs))
    return _error(reference.elementwise_error, actual, expected, dtype)


def _gradient_error(
    function: Callable[..., Any], inputs: list[Array], weights: Array, expected: list[Array], dtype: str
) -> float:
    # MindSpore needs a function that has a name, which a partial lacks.
    gradients = ms.ops.GradOperation(get_all=True, sens_param=True)(lambda *tensors: function(*tensors))
    actual = gradients(*(_tensor(array, dtype) for array in (*inputs, weights)))
    return float(np.max([_error(reference.scaled_error, *pair, dtype) for pair in zip(actual, expected)]))


def _hard_sets(dtype: str) -> Iterator[tuple[Array, Array]]:
    """Large enough for a matrix product, on which they would cancel: offset, clustered, and all but equal."""
    if dtype != "float32":
        return
    random = np.random.default_rng(0)
    noise, centres = random.normal(size=(281, 65)), 50 * random.normal(size=(9, 65))
    for rows in (
        noise + 1000,
        centres[random.integers(9, size=281)] + noise / 1000,
        centres[0] + (noise > 3),
    ):
        rows[140:150] = rows[:10]
        stored = _array(_tensor(rows, dtype))
        yield stored[:130], stored[130:]


def _cases(dtype: str, x1: Array, x2: Array) -> Iterator[tuple[float, Array, Array]]:
    yield from ((p, x1, x2) for p in _NORMS)
    yield from ((2.0, *pair) for pair in _hard_sets(dtype))


# Odd sizes reach both the body and the tail of a vector loop.
def _cdist(dtype: str) -> Iterator[Errors]:
    for p, x1, x2 in _cases(dtype, _random(0, (2, 19, 37), dtype), _random(1, (71, 37), dtype)):
        weights = _random(2, (*x1.shape[:-1], len(x2)), dtype)
        function = partial(api.cdist, p=p)
        first, second = reference.cdist_gradients(x1, x2, weights, p)
        yield (
            _value_error(function, [x1, x2], reference.cdist(x1, x2, p), dtype),
            _gradient_error(
                function, [x1, x2], weights, [first, second.reshape(-1, *x2.shape).sum(0)], dtype
            ),
        )


def _pdist(dtype: str) -> Iterator[Errors]:
    for p, x, _ in _cases(dtype, *[_random(0, (41, 37), dtype)] * 2):
        pairs = np.triu_indices(len(x), 1)
        weights = np.triu(_random(1, (len(x), len(x)), dtype), 1)
        function = partial(api.pdist, p=p)
        first, second = reference.cdist_gradients(x, x, weights, p)
        yield (
            _value_error(function, [x], reference.cdist(x, x, p)[pairs], dtype),
            _gradient_error(function, [x], weights[pairs], [first + second], dtype),
        )


def _nearest(dtype: str) -> Iterator[Errors]:
    k = 3
    for p, x1, x2 in _cases(dtype, _random(0, (19, 37), dtype), _random(1, (71, 37), dtype)):
        weights = _random(2, (len(x1), k), dtype)
        function = partial(lambda a, b, p: api.nearest(a, b, k, p)[0], p=p)
        matrix = reference.cdist(x1, x2, p)
        smallest = np.sort(matrix)[:, :k]
        # Rounding may reorder near ties, so the indices are judged by the distances that they lead to.
        indices = api.nearest(_tensor(x1, dtype), _tensor(x2, dtype), k, p)[1].asnumpy()
        index_error = reference.elementwise_error(np.take_along_axis(matrix, indices, -1), smallest)
        spread = np.zeros_like(matrix)
        np.put_along_axis(spread, indices, weights, -1)
        gradients = list(reference.cdist_gradients(x1, x2, spread, p))
        yield (
            float(np.maximum(_value_error(function, [x1, x2], smallest, dtype), index_error)),
            _gradient_error(function, [x1, x2], weights, gradients, dtype),
        )


def _diagflat(dtype: str) -> Iterator[Errors]:
    x = _random(0, (5, 7), dtype)
    for offset in (-2, 0, 3):
        function = partial(api.diagflat, offset=offset)
        expected = np.diagflat(x, offset)
        errors: Errors = (_value_error(function, [x], expected, dtype),)
        if dtype in _FLOATS:
            weights = _random(1, expected.shape, dtype)
            gradient = np.diagonal(weights, offset).reshape(x.shape)
            errors += (_gradient_error(function, [x], weights, [gradient], dtype),)
        yield errors


def _floor_divide(dtype: str) -> Iterator[Errors]:
    a, b = _random(0, (19, 71), dtype), _random(1, (71,), dtype, low=1)
    expected = (a * b.conj()).real // (b * b.conj()).real if np.iscomplexobj(a) else a // b

    def in_place(input: Any, other: Any) -> Any:
        api.floor_divide_(input, other)
        return input

    errors: Errors = (
        float(np.max([_value_error(f, [a, b], expected, dtype) for f in (api.floor_divide, in_place)])),
    )
    if dtype in _FLOATS:
        errors += (_gradient_error(api.floor_divide, [a, b], a, [np.zeros_like(a), np.zeros_like(b)], dtype),)
    yield errors


_DISTANCES = {"cdist": _cdist, "pdist": _pdist, "nearest": _nearest}
_EXACT = {"diagflat": _diagflat, "floor_divide": _floor_divide}
_NOT_IN_CANN = {
    **dict.fromkeys(_DISTANCES, ("float64",)),
    "diagflat": ("uint16", "uint32", "uint64", "complex128"),
    "floor_divide": ("uint16", "uint32", "uint64", "complex64", "complex128"),
}


def _verdict(name: str, dtype: str) -> tuple[Errors, str]:
    tolerance = _TOLERANCES[dtype] if name in _DISTANCES else 0
    try:
        # NumPy's max keeps a NaN, which then fails the comparison.
        errors = tuple(np.max(list({**_DISTANCES, **_EXACT}[name](dtype)), axis=0))
    except Exception as error:
        print(f"{name} in {dtype} raised {type(error).__name__}: {error}", file=sys.stderr)
        return (), "FAILED"
    within = all(error <= limit for error, limit in zip(errors, (tolerance, tolerance * _GRADIENT_SLACK)))
    return errors, "ok" if within else "WRONG"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=("CPU", "Ascend", "GPU"), help="where to compute (default: MindSpore's choice)"
    )


def execute(arguments: argparse.Namespace) -> int:
    device = arguments.device or ms.get_context("device_target")
    if not machine.use_device(device):
        return 2
    print(tabulate(list({**machine.describe(), "device": device}.items()), "<<"), end="\n\n", flush=True)

    lines = [("operator", "dtype", "error", "gradient error", "")]
    for name in (*_DISTANCES, *_EXACT):
        for dtype in _FLOATS if name in _DISTANCES else _DTYPES:
            if device != "Ascend" or dtype not in _NOT_IN_CANN[name]:
                errors, verdict = _verdict(name, dtype)
                value, gradient, *_ = (*(f"{error:.1e}" for error in errors), "", "")
                lines.append((name, dtype, value, gradient, verdict))
    total = len(lines) - 1
    passed = sum(line[-1] == "ok" for line in lines)
    print(tabulate(lines, "<<>><"), f"{passed} of {total} checks passed on {device}.", sep="\n\n")
    return 0 if passed == total else 1
