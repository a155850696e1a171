"""Every size limit of the composite routes: when a product pays, and how much is done at a time."""

from __future__ import annotations

import math

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from .common import batch_shape, is_static

# Differences at a time, in a part, a block or a turn of a loop: 128 MiB in float32.
MOST_TERMS = 2**25
# Pairs in a block of the product route: 256 MiB in float32.
BLOCK_PAIRS = 2**26
# Of the scores of a search by a product, at a time.
SEARCH_BYTES = 2**30
# Differences. A smaller call has fewer launches without the product.
FEWEST_TERMS = 2**20
_FEWEST_FEATURES, _FEWEST_ROWS = 3, 4
# In float32, a matrix by the product and one turn of near pairs move about 20 times the result. The
# differences move 2 M + 1 times it, and with few features far more pairs are near.
FEWEST_FEATURES_IN_FLOAT32 = 8
# Of x2, from which a centre is chosen.
SAMPLED_ROWS = 64
# Over the near pairs in an ONNX file, which has no loop.
MOST_TURNS = 16
# Candidates beyond k.
SPARE = 8


def product_pays(x1: Tensor, x2: Tensor) -> bool:
    return is_static(x1) and is_static(x2) and _pays(x1.shape, x2.shape)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def expansion_pays_in_float32(features: int) -> bool:
    return features >= FEWEST_FEATURES_IN_FLOAT32


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def count_pairs(shape1: Shape, shape2: Shape) -> int:
    return math.prod(batch_shape(shape1, shape2)) * shape1[-2] * shape2[-2]


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _pays(shape1: Shape, shape2: Shape) -> bool:
    rows = math.prod(shape1[:-1]) if math.prod(shape2[:-2]) == 1 else shape1[-2]
    has_reuse = shape1[-1] >= _FEWEST_FEATURES and min(rows, shape2[-2]) >= _FEWEST_ROWS
    return has_reuse and count_pairs(shape1, shape2) * shape1[-1] >= FEWEST_TERMS


def count_pieces(length: int, longest: int) -> int:
    """The fewest of at most that length, and of at least 1."""
    return max(-(-length // max(longest, 1)), 1)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def count_parts(shape1: Shape, shape2: Shape, has_product: bool, terms_per_pair: int) -> tuple[int, int]:
    """Of the queries, and of x2 if one query has too many differences. A pair counts as at least so many."""
    per_row = math.prod(batch_shape(shape1, shape2)) * max(terms_per_pair, 1 if has_product else shape1[-1])
    height = MOST_TERMS // max(per_row * shape2[-2], 1)
    if has_product:
        return count_pieces(shape1[-2], max(height, 2 * _FEWEST_ROWS)), 1
    return count_pieces(shape1[-2], height), count_pieces(shape2[-2], MOST_TERMS // max(per_row, 1))


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def pairs_in_a_turn(shape1: Shape, shape2: Shape) -> int:
    """A turn costs the same however few of its places are used, so it is half as large as the matrix."""
    (entries, rows, features), columns = shape1, shape2[1]
    return min(
        max(entries * rows * columns // features // 2, entries * min(rows, columns)),
        -(-MOST_TERMS // features),
    )


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def count_turns_without_loop(shape1: Shape, shape2: Shape, has_dynamic_axes: bool) -> int:
    """Enough even if every pair is near. A turn builds a few arrays of its differences."""
    needed = count_pieces(count_pairs(shape1, shape2) * shape1[-1], MOST_TERMS // 4)
    return MOST_TURNS if has_dynamic_axes else min(needed, MOST_TURNS)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def queries_in_a_turn(shape1: Shape, shape2: Shape) -> int:
    return max(min(MOST_TERMS // math.prod(shape2), shape1[1]), 1)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def count_bands(shape1: Shape, shape2: Shape, pair_bytes: int) -> int:
    """Of queries, in a search by a product."""
    return count_pieces(shape1[1], SEARCH_BYTES // pair_bytes // (shape2[0] * shape2[1]))


def candidates_in_a_turn(features: int) -> Tensor:
    """Of a radius graph. Each takes a few arrays of its features, and with a cell of their square."""
    return ops.scalar_to_tensor(_most_terms() // (4 * features + 20), ms.int64)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _most_terms() -> int:
    return MOST_TERMS
