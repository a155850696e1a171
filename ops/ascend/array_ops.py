"""The verbs of portable/verbs.py, spelled so that each is an aclnn operator and none a legacy one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..composite.common import is_static, length
from ..composite.sizes import SAMPLED_ROWS, expansion_pays_in_float32, product_pays
from ..framework.context import Context
from ..framework.custom import Aclnn, Signature
from ..framework.primitives import contiguous, split_into_copies
from ..framework.rules import WithRule
from ..portable.verbs import SelectingVerbs

# infer/aclnn.cc pins its cubeMathType, which MindSpore's own product takes from a global setting.
BATCH_MAT_MUL = Signature("aclnnBatchMatMul", ("self", "mat2"))


class AscendVerbs(SelectingVerbs):
    DTYPE, INDEX_KEY = ms.float32, ms.int64
    SMALLEST_SQUARE = 2.0**-80  # A larger sum has lost nothing that matters to underflow.

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.gathers_by_rule = context.can_have_rule and not context.is_eager

    def total(self, x: Tensor, axis: int) -> Tensor:
        return mint.sum(x, axis, True)

    def largest(self, x: Tensor) -> Tensor:
        return mint.amax(x if is_static(x) else self.padded(x, -1, 1, -math.inf), -1, True)

    def smallest(self, x: Tensor) -> Tensor:
        return mint.amin(x if is_static(x) else self.padded(x, -1, 1, math.inf), -1, True)

    def pieces(self, x: Tensor, axis: int, count: int) -> Sequence[Tensor]:
        if count == 1:
            return (x,)
        # A graph would add up the zero gradients of a mask's pieces, which it cannot do in bool.
        whole = ops.stop_gradient(x) if x.dtype == ms.bool_ else x
        return split_into_copies(whole, -(-x.shape[axis] // count), axis)  # type: ignore[no-any-return]

    def joined(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return mint.cat(parts, axis) if len(parts) > 1 else parts[0]

    def padded(self, x: Tensor, axis: int, count: int, value: float) -> Tensor:
        """With dynamic shapes, the gradient of a concatenation is a legacy operator."""
        return mint.nn.functional.pad(x, (0, count) if axis == -1 else (0, 0, 0, count), value=value)

    def stable_top(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """CANN's TopK does not promise the order of ties."""
        if self.sorts_in_half_precision:
            return self.top_by_maxima(scores, k)
        scores, places = mint.sort(scores, dim=-1, descending=True, stable=True)
        first = self.counting(k)
        return self.taken(scores, first, -1), self.taken(places, first, -1)

    def taken(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return mint.index_select(x, axis, indices)

    def along(self, x: Tensor, indices: Tensor) -> Tensor:
        if x.dtype == ms.bool_:  # Which only the AI CPU gathers.
            return ops.cast(mint.gather(ops.cast(x, ms.uint8), -1, indices), ms.bool_)
        return mint.gather(x, -1, indices)

    def upper_places(self, x: Tensor) -> Tensor:
        """Each row's pairs skip one more place than the last's. Sums in int64 would run on the AI CPU."""
        side = length(x, -2)
        dtype = ms.int64 if ops.isconstant(side) and side >= 2**16 else ms.int32
        place_dtype = ms.int32 if ops.isconstant(side) and side * side < 2**31 else ms.int64
        rows, count = self.counting(side - 2 if side > 2 else 0, dtype), side * (side - 1) // 2
        starts = mint.cumsum((side - 1) - rows, 0, dtype)
        skipped = mint.cumsum(
            mint.index_add(mint.zeros((count,), dtype=dtype), 0, starts, rows + 2), 0, dtype
        )
        return ops.stop_gradient(mint.add(mint.arange(1, count + 1, dtype=place_dtype), skipped))

    def can_multiply(self, x1: Tensor, x2: Tensor) -> bool:
        return self.can_branch and product_pays(x1, x2)

    def can_expand(self, x1: Tensor, x2: Tensor) -> bool:
        return self.can_multiply(x1, x2) and expansion_pays_in_float32(x1.shape[-1])

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        return _product(a, b)

    def counting(self, count: int, dtype: Any = ms.int32) -> Tensor:
        return mint.arange(count, dtype=dtype)

    def last(self, x: Tensor, axis: int) -> Tensor:
        """By index_select, since vmap refuses the view that narrow makes."""
        return self.taken(x, mint.arange(x.shape[axis] - 1, x.shape[axis], dtype=ms.int32), axis)

    def near_share(self, features: int) -> Any:
        """CANN promises no order of summing. In any, the usual error grows as the root of the terms."""
        return _near_share(features)

    def shrink(self, features: int) -> Any:
        """This one holds for the worst case, since a search relies on it to leave rows out."""
        return _shrink(features)

    def sample(self, rows: Tensor) -> Tensor:
        count = rows.shape[1]
        return self.taken(rows, mint.arange(0, count, -(-count // SAMPLED_ROWS), dtype=ms.int32), 1)

    def centre(self, rows: Tensor) -> Tensor:
        return mint.mean(rows, 1, True)

    def root(self, squares: Tensor) -> Tensor:
        return mint.sqrt(squares)

    def count_true(self, flags: Tensor) -> Tensor:
        return mint.sum(ops.reshape(flags, (-1,)), 0, True, dtype=ms.int32)

    def can_loop(self, count: Tensor) -> bool:
        """Autodiff never enters the loop, since attach.py gives the gradient."""
        return True

    def would_list(self, count: Tensor, a_lengths: Tensor, b_lengths: Tensor) -> Tensor:
        """Up to a quarter of the pairs: a listed one moves about four times as much as in aclnnCdist."""
        return mint.lt(count, ops.size(a_lengths) * b_lengths.shape[1] // 4 + 1)

    def most_false_in_a_row(self, flags: Tensor) -> Tensor:
        return mint.amax(mint.sum(mint.logical_not(flags), 1, dtype=ms.int32), 0, True)

    def places_of_true(self, flags: Tensor, ranks: Tensor) -> Tensor:
        """SearchSorted would run on the AI CPU."""
        return ops.stop_gradient(self.taken(self.true_places(flags), ranks, 0))

    def quotient(self, integers: Tensor, divisor: int) -> Tensor:
        return mint.div(integers, divisor, rounding_mode="floor")

    def rows_at(self, matrix: Tensor, indices: Tensor) -> Tensor:
        """A graph's own gradient of it adds in place, and so has no derivative."""
        if not (self.gathers_by_rule and is_static(matrix) and is_static(indices)):
            return self.taken(matrix, indices, 0)
        return _rows_with_rule(matrix, None, indices, None, None, None)

    def added_at(self, matrix: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
        return mint.index_add(matrix, 0, indices, rows)

    def replaced(self, column: Tensor, places: Tensor, values: Tensor, is_used: Tensor) -> Tensor:
        """A place that repeats gets the same value again."""
        flat = mint.scatter(ops.reshape(column, (-1,)), 0, places, ops.reshape(values, (-1,)))
        return ops.reshape(flat, (-1, 1))

    def top(self, scores: Tensor, count: int) -> Any:
        return mint.topk(scores, count)

    def counting_to(self, count: Tensor) -> Tensor:
        return mint.arange(ops.reshape(count, ()), dtype=ms.int64)

    def floor_quotient(self, counts: Tensor, divisor: Tensor) -> Tensor:
        return mint.div(counts, divisor, rounding_mode="floor")

    def some_of(self, x: Tensor, places: Tensor) -> Tensor:
        return self.taken(x, places, 0)

    def true_places(self, flags: Tensor) -> Tensor:
        return ops.reshape(mint.nonzero(flags), (-1,))

    def running_count(self, flags: Tensor) -> Tensor:
        return mint.cumsum(ops.cast(flags, ms.int32), 0, ms.int32)

    def first_highest(self, scores: Tensor) -> Tensor:
        return mint.argmax(scores, -1, True)

    def rows_along(self, x: Tensor, places: Tensor) -> Tensor:
        return mint.gather(x, 1, places)

    def stable_order(self, keys: Tensor) -> Tensor:
        return mint.sort(keys, dim=-1, stable=True)[1]


@ops.constexpr  # type: ignore[untyped-decorator]
def _near_share(features: int) -> float:
    return min(max(math.sqrt(features) / 128, 1 / 8), 1 / 2)


@ops.constexpr  # type: ignore[untyped-decorator]
def _shrink(features: int) -> float:
    return 1 - (features + 8) * 2.0**-22


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
@cache
def _product_kernel() -> Aclnn:
    def rule(a: Tensor, b: Tensor, c: Tensor, dc: Tensor) -> tuple[Tensor, Tensor]:
        return _product(dc, ops.transpose(b, (0, 2, 1))), _product(ops.transpose(a, (0, 2, 1)), dc)

    return Aclnn(BATCH_MAT_MUL, [ms.float32], rule)


def _product(a: Tensor, b: Tensor) -> Tensor:
    return _product_kernel()(contiguous(a), contiguous(b))


def _rows_at(matrix: Tensor, _: None, indices: Tensor, *unused: None) -> Tensor:
    return mint.index_select(matrix, 0, indices)


def _gradient_of_rows(matrix: Tensor, _: None, indices: Tensor, *rest: Any) -> tuple[Tensor | None, ...]:
    return (mint.index_add(mint.zeros(matrix.shape, dtype=ms.float32), 0, indices, rest[-1]),) + (None,) * 5


_rows_with_rule = WithRule(_rows_at, _gradient_of_rows, "Ascend")
