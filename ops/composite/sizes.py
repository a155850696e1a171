"""When a product pays, and how much is done at a time."""

from __future__ import annotations

import math

import numpy as np
from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from ..framework import callers
from ..framework.compiler import is_tracing

# Differences. A smaller call has fewer launches without the product.
FEWEST_TERMS = 2**20
# Differences in one turn of a loop: 128 MiB in float32.
TURN_TERMS = 2**25
# Pairs in one matrix of a search: 1 GiB in float32.
SEARCH_PAIRS = 2**28
# Candidates beyond k.
SPARE = 8

_FEWEST_FEATURES, _FEWEST_ROWS = 3, 4


def product_may_serve(x1: Tensor, x2: Tensor) -> bool:
    is_static = not (ops.is_sequence_value_unknown(x1.shape) or ops.is_sequence_value_unknown(x2.shape))
    return is_static and _pays(x1.shape, x2.shape) and _can_branch()


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _can_branch() -> bool:
    """A trace would repeat its first call's branches, and PyNative mode cannot differentiate one twice."""
    return not (is_tracing() or callers.is_second_derivative())


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _pays(shape1: Shape, shape2: Shape) -> bool:
    entries, features = math.prod(np.broadcast_shapes(shape1[:-2], shape2[:-2])), shape1[-1]
    rows = shape1[-2] * (entries if math.prod(shape2[:-2]) == 1 else 1)
    has_reuse = features >= _FEWEST_FEATURES and min(rows, shape2[-2]) >= _FEWEST_ROWS
    return has_reuse and entries * shape1[-2] * shape2[-2] * features >= FEWEST_TERMS


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def pairs_in_a_turn(shape1: Shape, shape2: Shape) -> int:
    """A turn costs the same however few of its places are used, so it is about as large as the matrix."""
    (entries, rows, features), columns = shape1, shape2[1]
    return min(
        max(entries * rows * columns // features, entries * min(rows, columns)), -(-TURN_TERMS // features)
    )


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def queries_in_a_turn(shape1: Shape, shape2: Shape) -> int:
    return max(min(TURN_TERMS // math.prod(shape2), shape1[1]), 1)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def queries_in_a_matrix(shape1: Shape, shape2: Shape, pair_bytes: int) -> int:
    return max(min(SEARCH_PAIRS * 4 // pair_bytes // (shape2[0] * shape2[1]), shape1[1]), 1)
