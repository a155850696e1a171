"""The checks of what CANN's public source leaves open. Each runs in PyNative mode and in a graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint

import mindspore_cdist as api

from .. import reference
from ..reference import Array
from .errors import Check, Errors, error_of
from .modes import Run, eagerly, in_dynamic_graph

# A function of tensors, its inputs, and what each of its results should be.
_Case = tuple[Callable[..., Any], Sequence[Array], Sequence[Array]]


def _matrix(x1: Array, x2: Array, p: float) -> Array:
    return reference.cdist(x1.astype(np.float64), x2.astype(np.float64), p)


def _least(matrix: Array, k: int) -> tuple[Array, Array]:
    order = np.argsort(matrix, kind="stable")[:, :k]
    return np.take_along_axis(matrix, order, -1), order


def _large_integers(dtype: str) -> _Case:
    """Of every size, and so past the 24 and 53 bits of the floats in which a kernel may compute."""
    info, random = np.iinfo(dtype), np.random.default_rng(0)
    spread = random.integers(info.min, info.max, 200) >> random.integers(info.bits - 2, size=200)
    a = np.array([info.min, info.min + 1, -1, 3, info.max - 1, info.max, *spread], dtype)
    b = a[a != 0, None]

    def quotients(a: Tensor, b: Tensor) -> Any:
        return api.floor_divide(a, b), api.floor_divide(a, -3)

    with np.errstate(over="ignore"):  # MIN // -1 wraps.
        return quotients, (a, b), (a // b, a // -3)


def _large_indices(dtype: str) -> _Case:
    """The operators on which the composite algorithms build indices, since a call this large is slow."""
    flags, indices = np.zeros(2**24 + 8, bool), np.array([3, 2**24 + 1, 2**24 + 5], dtype)
    flags[indices] = True

    def steps(flags: Tensor, indices: Tensor) -> Any:
        found = ms.ops.reshape(mint.nonzero(flags), (-1,))
        sums = mint.cumsum(ms.ops.cast(indices, ms.int32), 0, ms.int32)
        return found, mint.index_select(flags, 0, indices), sums, indices * 3 + 2, indices == indices - 1

    wanted = indices, flags[indices], indices.cumsum(dtype=np.int32), indices * 3 + 2, np.zeros(3, bool)
    return steps, (flags, indices), wanted


def _ties_in_a_sort(dtype: str) -> _Case:
    """A sort may change its algorithm with the length of a row."""
    x = np.random.default_rng(0).integers(4, size=(20_000, 2)).astype(dtype)

    def searches(queries: Tensor, short: Tensor, long: Tensor) -> Any:
        return api.nearest(queries, short, 20)[1], api.nearest(queries, long, 20)[1]

    return searches, (x[:3], x[:99], x), [_least(_matrix(x[:3], rows, 2), 20)[1] for rows in (x[:99], x)]


def _ties_in_an_argmax(dtype: str) -> _Case:
    """Each step has thousands of equal candidates, which span a device's cores."""
    x = np.random.default_rng(0).integers(3, size=(20_000, 2)).astype(dtype)
    picks = [0]
    while len(picks) < 9:
        picks.append(int(_matrix(x[picks], x, 2).min(0).argmax()))

    def sample(x: Tensor) -> Any:
        return (api.farthest_points(x, 9),)

    return sample, (x,), (np.array(picks),)


def _not_finite(dtype: str) -> tuple[Array, Array]:
    x1 = np.array([[0, 0], [3, 4]], dtype)
    return x1, np.array([[math.nan, 0], [math.inf, 1], [3, 0], [-math.inf, 0], [0, 12]], dtype)


def _inf_and_nan(dtype: str) -> _Case:
    """Rows of NaN come last, and a ball that is not full ends in -1."""
    x1, x2 = _not_finite(dtype)
    matrix = _matrix(x1, x2, 2)

    def distances(x1: Tensor, x2: Tensor) -> Any:
        return api.cdist(x1, x2), api.nearest(x1, x2, 5)[1], api.ball_query(x1, x2, 5.0, 2)[1]

    return distances, (x1, x2), (matrix, _least(matrix, 5)[1], np.array([[2, -1], [2, -1]]))


def _norms_of_inf_and_nan(dtype: str) -> _Case:
    """Equal infinities count as equal at p=0, and a maximum keeps NaN."""
    x = _not_finite(dtype)[1]

    def distances(x: Tensor) -> Any:
        return api.cdist(x, x, 0), api.cdist(x, x, math.inf)

    return distances, (x,), (_matrix(x, x, 0), _matrix(x, x, math.inf))


def _large_p(dtype: str) -> _Case:
    """The powers of pixel values overflow float32, and those of small values underflow."""
    random = np.random.default_rng(0)
    pixels, small = (
        x.astype(dtype) for x in (random.integers(256, size=(19, 37)), random.random((19, 37)) / 1e5)
    )

    def distances(pixels: Tensor, small: Tensor) -> Any:
        return api.cdist(pixels, pixels, 20), api.pdist(small, 8)

    return (
        distances,
        (pixels, small),
        (_matrix(pixels, pixels, 20), _matrix(small, small, 8)[np.triu_indices(19, 1)]),
    )


def _long_rows(dtype: str) -> _Case:
    """Past 256 features the 950 has another kernel, whose race in CANN 9.0 needs several tiles on a core."""
    x1, x2 = (np.random.default_rng(rows).normal(size=(rows, 300)).astype(dtype) for rows in (67, 131))

    def distances(x1: Tensor, x2: Tensor) -> Any:
        return api.cdist(x1, x2, 1), api.cdist(x1, x2, compute_mode="donot_use_mm_for_euclid_dist")

    return distances, (x1, x2), (_matrix(x1, x2, 1), _matrix(x1, x2, 2))


def _compare(case: Callable[[str], _Case], run: Run, dtype: str) -> Iterator[Errors]:
    function, inputs, expected = case(dtype)
    yield from ((error_of(got, want),) for got, want in zip(run(function, *inputs), expected))


def _quotient(a: Tensor, b: Tensor) -> Any:
    return (api.floor_divide(a, b),)


def _zero_divisor(run: Run, dtype: str) -> Iterator[Errors]:
    try:
        run(_quotient, np.array([7, 7], dtype), np.array([2, 0], dtype))
    except (ZeroDivisionError, RuntimeError) as error:
        # Under portable(), the error is that of a Gather.
        if not any(reason in str(error) for reason in ("division by zero", "Gather")):
            raise
        yield (0.0,)
    else:
        yield (math.inf,)


def _in_both_modes(name: str, dtype: str, measure: Any) -> Iterator[Check]:
    yield Check(name, dtype, partial(measure, eagerly))
    yield Check(f"{name}, dynamic graph", dtype, partial(measure, in_dynamic_graph))


def assumptions(device: str) -> Iterator[Check]:
    for dtype in "int32", "int64":
        yield from _in_both_modes("large integers", dtype, partial(_compare, _large_integers))
    if device == "Ascend":
        yield Check("large indices", "int64", partial(_compare, _large_indices, eagerly))
    for name, case in {
        "ties in a sort": _ties_in_a_sort,
        "ties in an argmax": _ties_in_an_argmax,
        "inf and NaN": _inf_and_nan,
        "p=0 and p=inf of inf": _norms_of_inf_and_nan,
        "large p": _large_p,
        "long rows": _long_rows,
    }.items():
        yield from _in_both_modes(name, "float32", partial(_compare, case))
    yield from _in_both_modes("zero divisor", "int32", _zero_divisor)
