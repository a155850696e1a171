"""Shape and type rule of nearest. It returns its routes' settings, and its output."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from numbers import Integral

import mindspore as ms

from .distance import Metric, all_pairs, check_metric, check_pair
from .filter import Scalar, check_filter
from .tensor import UNKNOWN_RANK, UNKNOWN_SIZE, Shape, TensorSpec, check_bool, type_name

RADIUS = Scalar("Nearest", "radius", "in [0, inf]", lambda radius: radius >= 0)
PADDING_HINT = "Pass radius=inf to have empty places padded."


@dataclass(frozen=True)
class Selection:
    k: int
    largest: bool = False
    exclude_self: bool = False
    has_radius: bool = False
    is_filtered: bool = False  # By any option. Then places may stay empty, and k may exceed R.


def nearest(
    x1: object,
    x2: object,
    k: object,
    p: object,
    x2_mask: object,
    squared: object,
    out_dtype: object,
    name: object = "minkowski",
    mask: object = None,
    exclude_self: object = False,
    radius: object = None,
    largest: object = False,
) -> tuple[tuple[Metric, Selection], TensorSpec]:
    """The output is the indices, which have the distances' shape and are never the smaller of the two."""
    left, right = check_pair("Nearest", x1, x2)
    metric = check_metric("Nearest", name, p, squared, left.dtype, out_dtype)
    pairs = all_pairs("Nearest", left.shape, right.shape)
    excludes_self = check_filter("Nearest", pairs, x2_mask, mask, exclude_self)
    if radius is not None:
        RADIUS.check(radius)
    is_filtered = excludes_self or any(option is not None for option in (x2_mask, mask, radius))
    count = _check_k(k, UNKNOWN_RANK if is_filtered else right.shape)
    is_largest = check_bool("Nearest", "largest", largest)
    selection = Selection(count, is_largest, excludes_self, radius is not None, is_filtered)
    return (metric, selection), TensorSpec(pairs if pairs == UNKNOWN_RANK else (*pairs[:-1], count), ms.int64)


def _check_k(k: object, x2: Shape) -> int:
    rows = UNKNOWN_SIZE if x2 == UNKNOWN_RANK else x2[-2]
    if rows == 0:
        raise ValueError(
            f"For 'Nearest', 'x2' must have at least one row, but got shape {x2}. {PADDING_HINT}"
        )
    if isinstance(k, bool) or not isinstance(k, Integral):
        raise TypeError(f"For 'Nearest', 'k' must be an int, but got {type_name(k)}.")
    count = int(k)
    if not 1 <= count <= (sys.maxsize if rows == UNKNOWN_SIZE else rows):
        limit = "2^63)" if rows == UNKNOWN_SIZE else f"{rows}], the rows of 'x2'"
        hint = f" {PADDING_HINT}" if count > rows > 0 else ""
        raise ValueError(f"For 'Nearest', 'k' must be in [1, {limit}, but got {count}.{hint}")
    return count
