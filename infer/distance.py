"""Shape and type rules of cdist and pdist. Each returns its routes' settings, and its output."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, replace
from numbers import Real

import mindspore as ms

from .tensor import (
    FLOAT_NAMES,
    FLOATS,
    UNKNOWN_RANK,
    UNKNOWN_SIZE,
    Shape,
    TensorSpec,
    broadcast,
    check_bool,
    check_floats,
    may_equal,
    type_name,
)

COMPUTE_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)

METRICS = ("minkowski", "cosine")


@dataclass(frozen=True)
class Metric:
    p: float
    squared: bool
    dtype: ms.Type
    out_dtype: ms.Type
    may_use_product: bool = True  # The CPU kernels ignore it: their result is the same either way.
    is_cosine: bool = False  # Then it is half the squared distance of unit rows, and `squared` is True.

    @property
    def working_dtype(self) -> ms.Type:
        """The float type to compute in."""
        return ms.float64 if ms.float64 in (self.dtype, self.out_dtype) else ms.float32

    def unrounded(self) -> Metric:
        """The same distances, from and to the working dtype."""
        return replace(self, dtype=self.working_dtype, out_dtype=self.working_dtype)


def cdist(
    x1: object,
    x2: object,
    p: object,
    compute_mode: object,
    squared: object,
    out_dtype: object,
    name: object = "minkowski",
) -> tuple[tuple[Metric], TensorSpec]:
    if not isinstance(compute_mode, str):
        raise TypeError(f"For 'Cdist', 'compute_mode' must be a str, but got {type_name(compute_mode)}.")
    if compute_mode not in COMPUTE_MODES:
        raise ValueError(f"For 'Cdist', 'compute_mode' must be in {COMPUTE_MODES}, but got {compute_mode!r}.")
    left, right = check_pair("Cdist", x1, x2)
    metric = check_metric("Cdist", name, p, squared, left.dtype, out_dtype)
    metric = replace(metric, may_use_product=compute_mode != "donot_use_mm_for_euclid_dist")
    return (metric,), TensorSpec(all_pairs("Cdist", left.shape, right.shape), metric.out_dtype)


def pdist(
    input: object, p: object, squared: object = False, out_dtype: object = None, name: object = "minkowski"
) -> tuple[tuple[Metric], TensorSpec]:
    shape, dtype = check_floats("Pdist", "input", input, min_rank=2)
    if shape != UNKNOWN_RANK:
        rows = shape[-2]
        shape = (*shape[:-2], UNKNOWN_SIZE if rows == UNKNOWN_SIZE else rows * (rows - 1) // 2)
        if shape[-1] > sys.maxsize:
            raise ValueError(f"For 'Pdist', the number of pairs must fit in int64, but got {rows} rows.")
    metric = check_metric("Pdist", name, p, squared, dtype, out_dtype)
    return (metric,), TensorSpec(shape, metric.out_dtype)


def check_p(operator: str, p: object) -> float:
    if isinstance(p, bool) or not isinstance(p, Real):
        raise TypeError(f"For '{operator}', 'p' must be an int or a float, but got {type_name(p)}.")
    if p < 0 or p != p:
        raise ValueError(f"For '{operator}', 'p' must be in [0, inf], but got {p}.")
    return abs(float(p)) if p <= sys.float_info.max else math.inf


def check_metric(
    operator: str, name: object, p: object, squared: object, dtype: ms.Type, out_dtype: object
) -> Metric:
    if not isinstance(name, str):
        raise TypeError(f"For '{operator}', 'metric' must be a str, but got {type_name(name)}.")
    if name not in METRICS:
        raise ValueError(f"For '{operator}', 'metric' must be in {METRICS}, but got {name!r}.")
    order, squared, is_cosine = (
        check_p(operator, p),
        check_bool(operator, "squared", squared),
        name == "cosine",
    )
    if is_cosine and order != 2:
        raise ValueError(f"For '{operator}', 'p' must be 2 when 'metric' is 'cosine', but got {p}.")
    if is_cosine and squared:
        raise ValueError(
            f"For '{operator}', 'squared' must be False when 'metric' is 'cosine', but got True."
        )
    if squared and order != 2:
        raise ValueError(f"For '{operator}', 'p' must be 2 when 'squared' is True, but got {p}.")
    if out_dtype is None:
        out_dtype = dtype
    elif not isinstance(out_dtype, ms.Type) or out_dtype not in FLOATS:
        got = out_dtype if isinstance(out_dtype, ms.Type) else type_name(out_dtype)
        raise TypeError(f"For '{operator}', 'out_dtype' must be {FLOAT_NAMES}, but got {got}.")
    return Metric(order, squared or is_cosine, dtype, out_dtype, is_cosine=is_cosine)


def check_pair(operator: str, x1: object, x2: object) -> tuple[TensorSpec, TensorSpec]:
    left, right = check_floats(operator, "x1", x1, min_rank=2), check_floats(operator, "x2", x2, min_rank=2)
    if left.dtype != right.dtype:
        raise TypeError(
            f"For '{operator}', the dtypes of 'x1' and 'x2' must be equal, "
            f"but got {left.dtype} and {right.dtype}."
        )
    return left, right


def all_pairs(operator: str, x1: Shape, x2: Shape) -> Shape:
    if UNKNOWN_RANK in (x1, x2):
        return UNKNOWN_RANK
    if not may_equal(x1[-1], x2[-1]):
        raise ValueError(
            f"For '{operator}', the last dimensions of 'x1' and 'x2' must be equal, "
            f"but got {x1[-1]} and {x2[-1]}."
        )
    return (*broadcast(operator, "the batch dimensions of 'x1' and 'x2'", x1[:-2], x2[:-2]), x1[-2], x2[-2])
