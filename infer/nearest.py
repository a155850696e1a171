"""Shape and type rule of nearest. It returns its routes' settings, and its output."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from numbers import Integral

import mindspore as ms

from .admission import Admission, check_admission
from .distance import all_pairs, check_pair
from .metric import Metric, MetricOptions, check_metric
from .tensor import UNKNOWN_RANK, UNKNOWN_SIZE, Shape, TensorSpec, check_bool, type_name

PADDING_HINT = "Pass radius=inf to have empty places padded."


@dataclass(frozen=True)
class Selection:
    k: int
    largest: bool = False
    exclude_self: bool = False
    has_radius: bool = False
    is_filtered: bool = False  # By any option. Then places may stay empty, and k may exceed R.


def nearest(
    x1: object, x2: object, k: object, largest: object, options: MetricOptions, admission: Admission
) -> tuple[tuple[Metric, Selection], TensorSpec]:
    """The output is the indices, which have the distances' shape and are never the smaller of the two."""
    left, right = check_pair("Nearest", x1, x2)
    metric = check_metric("Nearest", options, left.dtype)
    pairs = all_pairs("Nearest", left.shape, right.shape)
    excludes_self = check_admission("Nearest", admission, pairs, metric.kind)
    has_radius = admission.radius is not None
    is_filtered = excludes_self or has_radius or admission.x2_mask is not None or admission.mask is not None
    count = _check_k(k, UNKNOWN_RANK if is_filtered else right.shape)
    is_largest = check_bool("Nearest", "largest", largest)
    selection = Selection(count, is_largest, excludes_self, has_radius, is_filtered)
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
