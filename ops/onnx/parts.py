"""Cuts the queries of a row reduction into parts, with their masks."""

from __future__ import annotations

import math

from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from ..portable.common import batch_shape, with_axis
from ..portable.filter import Mask, admitted
from .shapes import counting_to, declared_as, pieces, size_of

# Distances, or without a product differences, in one part of the example.
PART_SIZE = 2**25


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def count_parts(shape1: Shape, shape2: Shape, has_product: bool) -> int:
    pairs = math.prod(batch_shape(shape1, shape2)) * shape1[-2] * shape2[-2]
    return max(min(-(-pairs * (1 if has_product else shape1[-1]) // PART_SIZE), shape1[-2]), 1)


def _row_numbers(x: Tensor) -> Tensor:
    return declared_as(counting_to(size_of(x, -2)), x.shape[-2:-1])


def admitted_in_parts(
    x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, exclude_self: bool, count: int
) -> list[Mask]:
    has_rows = mask is not None and mask.ndim > 1 and mask.shape[-2] > 1
    masks = pieces(mask, -2, count) if has_rows else [mask] * count
    if not exclude_self:
        return [admitted(x2_mask, part, None, None) for part in masks]
    owns, columns = pieces(with_axis(_row_numbers(x1), -1), -2, count), _row_numbers(x2)
    return [admitted(x2_mask, masks[i], owns[i], columns) for i in range(count)]
