"""Inference for nearest and ball_query."""

from __future__ import annotations

import sys
from dataclasses import dataclass

import mindspore as ms

from .distance import check_pair
from .filter import FilterOptions, check_filter
from .metric import Metric, MetricOptions
from .tensor import UNKNOWN_RANK, UNKNOWN_SIZE, Shape, TensorSpec, check_bool, check_int, check_tensor

PADDING_HINT = "Pass radius=inf to have empty places padded."


@dataclass(frozen=True)
class Selection:
    k: int
    largest: bool = False
    exclude_self: bool = False
    has_radius: bool = False
    is_filtered: bool = False  # By any option. Then places may stay empty, and k may exceed R.
    is_ball: bool = False  # A ball query: the first rows by index, and a count of all.
    pads_with_first: bool = False


def nearest(
    x1: object, x2: object, k: object, largest: object, options: MetricOptions, filtering: FilterOptions
) -> tuple[tuple[Metric, Selection], TensorSpec]:
    """Describes the indices: they have the distances' shape, and take at least as much memory."""
    metric, pairs = check_pair("Nearest", x1, x2, options)
    excludes_self = check_filter(filtering, pairs, metric)
    has_radius = filtering.radius is not None
    is_filtered = excludes_self or has_radius or filtering.x2_mask is not None or filtering.mask is not None
    shape = check_tensor("Nearest", "x2", x2).shape
    rows = UNKNOWN_SIZE if is_filtered or shape == UNKNOWN_RANK else shape[-2]
    if rows == 0:
        raise ValueError(
            f"For 'Nearest', 'x2' must have at least one row, but got shape {shape}. {PADDING_HINT}"
        )
    count = check_k("Nearest", k, rows, "x2", PADDING_HINT)
    is_largest = check_bool("Nearest", "largest", largest)
    selection = Selection(count, is_largest, excludes_self, has_radius, is_filtered)
    return (metric, selection), _indices(pairs, count)


def ball_query(
    x1: object,
    x2: object,
    k: object,
    pad_with_first: object,
    options: MetricOptions,
    filtering: FilterOptions,
) -> tuple[tuple[Metric, Selection], TensorSpec]:
    metric, pairs = check_pair("BallQuery", x1, x2, options)
    excludes_self = check_filter(filtering, pairs, metric)
    if filtering.radius is None:
        raise TypeError("For 'BallQuery', 'radius' must be a number or a Tensor, but got NoneType.")
    selection = Selection(
        check_k("BallQuery", k),
        exclude_self=excludes_self,
        has_radius=True,
        is_filtered=True,
        is_ball=True,
        pads_with_first=check_bool("BallQuery", "pad_with_first", pad_with_first),
    )
    return (metric, selection), _indices(pairs, selection.k)


def check_k(
    operator: str, k: object, rows: int = UNKNOWN_SIZE, of: str = "", hint: str = "", name: str = "k"
) -> int:
    """k may not exceed ``rows``, if that is known. ``of`` names the argument that has those rows."""
    count = check_int(operator, name, k)
    if not 1 <= count <= (sys.maxsize if rows == UNKNOWN_SIZE else rows):
        limit = "2^63)" if rows == UNKNOWN_SIZE else f"{rows}], the rows of '{of}'"
        advice = f" {hint}" if count > rows >= 0 else ""
        raise ValueError(f"For '{operator}', '{name}' must be in [1, {limit}, but got {count}.{advice}")
    return count


def _indices(pairs: Shape, k: int) -> TensorSpec:
    return TensorSpec(pairs if pairs == UNKNOWN_RANK else (*pairs[:-1], k), ms.int64)
