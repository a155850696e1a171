"""Shape and type rules of cdist, pdist and nearest. Each returns its routes' settings, and its output."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, replace
from numbers import Integral, Real

import mindspore as ms

from .tensor import (
    FLOATS,
    UNKNOWN_RANK,
    UNKNOWN_SIZE,
    Shape,
    TensorSpec,
    broadcast,
    check_tensor,
    may_equal,
    type_name,
)

COMPUTE_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)

_FLOAT_NAMES = "BFloat16, Float16, Float32 or Float64"


@dataclass(frozen=True)
class Metric:
    p: float
    squared: bool
    dtype: ms.Type
    out_dtype: ms.Type
    may_use_product: bool = True  # The CPU kernels ignore it: their result is the same either way.


def cdist(
    x1: object, x2: object, p: object, compute_mode: object, squared: object, out_dtype: object
) -> tuple[tuple[Metric], TensorSpec]:
    if not isinstance(compute_mode, str):
        raise TypeError(f"For 'Cdist', 'compute_mode' must be a str, but got {type_name(compute_mode)}.")
    if compute_mode not in COMPUTE_MODES:
        raise ValueError(f"For 'Cdist', 'compute_mode' must be in {COMPUTE_MODES}, but got {compute_mode!r}.")
    left, right = _check_pair("Cdist", x1, x2)
    metric = _metric("Cdist", p, squared, left.dtype, out_dtype)
    metric = replace(metric, may_use_product=compute_mode != "donot_use_mm_for_euclid_dist")
    return (metric,), TensorSpec(_all_pairs("Cdist", left.shape, right.shape), metric.out_dtype)


def pdist(input: object, p: object) -> tuple[tuple[Metric], TensorSpec]:
    shape, dtype = _check_rows("Pdist", "input", input)
    if shape != UNKNOWN_RANK:
        rows = shape[-2]
        shape = (*shape[:-2], UNKNOWN_SIZE if rows == UNKNOWN_SIZE else rows * (rows - 1) // 2)
        if shape[-1] > sys.maxsize:
            raise ValueError(f"For 'Pdist', the number of pairs must fit in int64, but got {rows} rows.")
    return (_metric("Pdist", p, False, dtype, None),), TensorSpec(shape, dtype)


def nearest(
    x1: object, x2: object, k: object, p: object, x2_mask: object, squared: object, out_dtype: object
) -> tuple[tuple[Metric, int], TensorSpec]:
    """The output is the indices, which have the distances' shape and are never the smaller of the two."""
    left, right = _check_pair("Nearest", x1, x2)
    metric = _metric("Nearest", p, squared, left.dtype, out_dtype)
    pairs = _all_pairs("Nearest", left.shape, right.shape)
    if right.shape != UNKNOWN_RANK and right.shape[-2] == 0:
        raise ValueError(f"For 'Nearest', 'x2' must have at least one row, but got shape {right.shape}.")
    count = _check_k(k, UNKNOWN_SIZE if right.shape == UNKNOWN_RANK else right.shape[-2])
    if x2_mask is not None:
        _check_mask(x2_mask, pairs)
    return (metric, count), TensorSpec(pairs if pairs == UNKNOWN_RANK else (*pairs[:-1], count), ms.int64)


def check_p(operator: str, p: object) -> float:
    if isinstance(p, bool) or not isinstance(p, Real):
        raise TypeError(f"For '{operator}', 'p' must be an int or a float, but got {type_name(p)}.")
    if p < 0 or p != p:
        raise ValueError(f"For '{operator}', 'p' must be in [0, inf], but got {p}.")
    return abs(float(p)) if p <= sys.float_info.max else math.inf


def _metric(operator: str, p: object, squared: object, dtype: ms.Type, out_dtype: object) -> Metric:
    order = check_p(operator, p)
    if not isinstance(squared, bool):
        raise TypeError(f"For '{operator}', 'squared' must be a bool, but got {type_name(squared)}.")
    if squared and order != 2:
        raise ValueError(f"For '{operator}', 'p' must be 2 when 'squared' is True, but got {p}.")
    if out_dtype is None:
        out_dtype = dtype
    elif not isinstance(out_dtype, ms.Type) or out_dtype not in FLOATS:
        got = out_dtype if isinstance(out_dtype, ms.Type) else type_name(out_dtype)
        raise TypeError(f"For '{operator}', 'out_dtype' must be {_FLOAT_NAMES}, but got {got}.")
    return Metric(order, squared, dtype, out_dtype)


def _check_rows(operator: str, name: str, argument: object) -> TensorSpec:
    rows = check_tensor(operator, name, argument, min_rank=2)
    if rows.dtype not in FLOATS:
        raise TypeError(
            f"For '{operator}', the dtype of '{name}' must be {_FLOAT_NAMES}, but got {rows.dtype}."
        )
    return rows


def _check_pair(operator: str, x1: object, x2: object) -> tuple[TensorSpec, TensorSpec]:
    left, right = _check_rows(operator, "x1", x1), _check_rows(operator, "x2", x2)
    if left.dtype != right.dtype:
        raise TypeError(
            f"For '{operator}', the dtypes of 'x1' and 'x2' must be equal, "
            f"but got {left.dtype} and {right.dtype}."
        )
    return left, right


def _all_pairs(operator: str, x1: Shape, x2: Shape) -> Shape:
    if UNKNOWN_RANK in (x1, x2):
        return UNKNOWN_RANK
    if not may_equal(x1[-1], x2[-1]):
        raise ValueError(
            f"For '{operator}', the last dimensions of 'x1' and 'x2' must be equal, "
            f"but got {x1[-1]} and {x2[-1]}."
        )
    return (*broadcast(operator, "the batch dimensions of 'x1' and 'x2'", x1[:-2], x2[:-2]), x1[-2], x2[-2])


def _check_k(k: object, rows: int) -> int:
    if isinstance(k, bool) or not isinstance(k, Integral):
        raise TypeError(f"For 'Nearest', 'k' must be an int, but got {type_name(k)}.")
    count = int(k)
    if not 1 <= count <= (sys.maxsize if rows == UNKNOWN_SIZE else rows):
        limit = "R" if rows == UNKNOWN_SIZE else rows
        raise ValueError(f"For 'Nearest', 'k' must be in [1, {limit}], the rows of 'x2', but got {count}.")
    return count


def _check_mask(x2_mask: object, pairs: Shape) -> None:
    shape, dtype = check_tensor("Nearest", "x2_mask", x2_mask)
    if dtype != ms.bool_:
        raise TypeError(f"For 'Nearest', the dtype of 'x2_mask' must be Bool, but got {dtype}.")
    if UNKNOWN_RANK in (shape, pairs):
        return
    target = (*pairs[:-2], pairs[-1])
    sizes = zip(reversed(shape), reversed(target))
    if len(shape) > len(target) or not all(size == 1 or may_equal(size, full) for size, full in sizes):
        raise ValueError(f"For 'Nearest', 'x2_mask' must broadcast to {target}, but got {shape}.")
