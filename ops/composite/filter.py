"""The filter: which pairs count."""

from __future__ import annotations

from collections.abc import Callable
from typing import Optional

from mindspore import Tensor, ops

from .array_ops import ArrayOps
from .common import is_static

Mask = Optional[Tensor]  # None keeps everything.
# (x2_mask [..., R], mask [..., P, R], own_row [..., P, 1], radius [..., P, 1]). own_row is the row of x2 that
# each query must skip. It is a plain tuple, since a NamedTuple breaks vmap in a graph.
Filter = tuple[Mask, Mask, Optional[Tensor], Optional[Tensor]]
# (x1, x2, filter) -> (distances, indices), and for a ball query the counts. An empty place has the index -1.
Search = Callable[[Tensor, Tensor, Filter], tuple[Tensor, ...]]


def both(one: Mask, other: Mask) -> Mask:
    if one is None:
        return other
    return one if other is None else ops.logical_and(one, other)


def within(xp: ArrayOps, distances: Tensor, radius: Tensor | None) -> Mask:
    return None if radius is None else xp.less_equal(ops.cast(distances, radius.dtype), radius)


def passes(xp: ArrayOps, distances: Tensor, x2: Tensor, pair_filter: Filter) -> Mask:
    """Which of the pairs [..., P, R] pass the filter."""
    x2_mask, mask, own_row, radius = pair_filter
    if x2_mask is not None and not (is_static(x2_mask) and x2_mask.ndim == 0):
        x2_mask = xp.expand_dims(x2_mask, -2)
    is_other = None if own_row is None else ops.not_equal(own_row, xp.row_indices(x2))
    return both(both(x2_mask, mask), both(is_other, within(xp, distances, radius)))


def has_equal_rows(xp: ArrayOps, x1: Tensor, x2: Tensor) -> Mask:
    """Whether P == R, as ``exclude_self`` needs. None if inference has already checked that."""
    if xp.has_static_shape(x1) and xp.has_static_shape(x2):
        return None
    return xp.size(x1, -2) == xp.size(x2, -2)


def own_rows(xp: ArrayOps, x1: Tensor) -> Tensor:
    """A Filter's own_row under ``exclude_self``."""
    return xp.expand_dims(xp.row_indices(x1), -1)
