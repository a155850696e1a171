"""Which pairs count."""

from __future__ import annotations

from typing import Optional

from mindspore import Tensor, ops

from ..framework import Function
from .common import is_static
from .route import Verbs

Mask = Optional[Tensor]  # None admits all.
# A mask of x2's rows [..., R], one of pairs [..., P, R], each query's own row and radius [..., P, 1].
Admission = tuple[Mask, Mask, Optional[Tensor], Optional[Tensor]]


def both(one: Mask, other: Mask) -> Mask:
    if one is None:
        return other
    return one if other is None else ops.logical_and(one, other)


def within(verbs: Verbs, distances: Tensor, radius: Tensor | None) -> Mask:
    """Not by `<=`, which ONNX export writes as `not >`."""
    if radius is None:
        return None
    distances = ops.cast(distances, radius.dtype)
    return ops.logical_or(verbs.below(distances, radius), distances == radius)


def admitted(verbs: Verbs) -> Function:
    """Builds (distances [..., P, R], x2, admission) -> Mask."""

    def run(distances: Tensor, x2: Tensor, admission: Admission) -> Mask:
        x2_mask, mask, own, radius = admission
        if x2_mask is not None and not (is_static(x2_mask) and x2_mask.ndim == 0):
            x2_mask = verbs.with_axis(x2_mask, -2)
        is_other = None if own is None else ops.not_equal(own, verbs.row_numbers(x2))
        return both(both(x2_mask, mask), both(is_other, within(verbs, distances, radius)))

    return run


def rows_pair_up(verbs: Verbs, exclude_self: bool) -> Function:
    """Builds (x1, x2) -> Mask: whether ``exclude_self`` has ``P == R``, where inference could not see it."""

    def run(x1: Tensor, x2: Tensor) -> Mask:
        if not exclude_self or (verbs.knows_sizes(x1) and verbs.knows_sizes(x2)):
            return None
        return verbs.size_of(x1, -2) == verbs.size_of(x2, -2)

    return run


def own_rows(verbs: Verbs, exclude_self: bool) -> Function:
    """Builds x1 -> that part of an Admission."""

    def run(x1: Tensor) -> Tensor | None:
        return verbs.with_axis(verbs.row_numbers(x1), -1) if exclude_self else None

    return run
