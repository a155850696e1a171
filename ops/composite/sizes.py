"""Every size limit of the composite routes: when a matrix product pays, and how much is done at a time.

A term is one feature of one pair. A chunk is what one iteration of a loop handles.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

from mindspore import Tensor, ops

from ..._infer.tensor import MAX_RANK, Shape
from .common import batch_shape, is_static

MOST_TERMS = 2**25  # In a block or a chunk: 128 MiB in float32.
BLOCK_PAIRS = 2**26  # In a block of a matrix product: 256 MiB in float32.
SEARCH_BYTES = 2**30  # Of scores in a block of a search by a matrix product.
FEWEST_TERMS = 2**20  # For a matrix product. A smaller call has fewer launches without one.
_FEWEST_FEATURES, _FEWEST_ROWS = 3, 4
# For the expansion in float32, which moves about 20 times the result's bytes with one chunk of near pairs.
# Differences move 2 M + 1 times those bytes, and with few features far more pairs are near.
FEWEST_FEATURES_IN_FLOAT32 = 8
SAMPLED_ROWS = 64  # The rows of x2 from which Ascend chooses a centre.
MOST_CHUNKS = 16  # Of near pairs in an ONNX file, where the loop is unrolled.
SPARE = 8  # The candidates beyond k that a search re-ranks.

_constexpr = ops.constexpr(reuse_result=False)


def matmul_pays(x1: Tensor, x2: Tensor) -> bool:
    return is_static(x1) and is_static(x2) and _pays(x1.shape, x2.shape)


@_constexpr
def _pays(shape1: Shape, shape2: Shape) -> bool:
    rows = math.prod(shape1[:-1]) if math.prod(shape2[:-2]) == 1 else shape1[-2]
    has_reuse = shape1[-1] >= _FEWEST_FEATURES and min(rows, shape2[-2]) >= _FEWEST_ROWS
    return has_reuse and count_pairs(shape1, shape2) * shape1[-1] >= FEWEST_TERMS


@_constexpr
def expansion_pays_in_float32(features: int) -> bool:
    return features >= FEWEST_FEATURES_IN_FLOAT32


@_constexpr
def count_pairs(shape1: Shape, shape2: Shape) -> int:
    return math.prod(batch_shape(shape1, shape2)) * shape1[-2] * shape2[-2]


def _count_blocks(length: int, longest: int) -> int:
    return max(-(-length // max(longest, 1)), 1)


def _terms_per_column(shape1: Shape, shape2: Shape, terms_per_pair: int) -> int:
    """What one query and one row of x2 cost, over the whole batch."""
    return max(math.prod(batch_shape(shape1, shape2)) * terms_per_pair, 1)


@_constexpr
def count_query_blocks(shape1: Shape, shape2: Shape, uses_matmul: bool, terms_per_pair: int) -> int:
    terms = _terms_per_column(shape1, shape2, max(terms_per_pair, 1 if uses_matmul else shape1[-1]))
    height = MOST_TERMS // max(terms * shape2[-2], 1)
    return _count_blocks(shape1[-2], max(height, 2 * _FEWEST_ROWS) if uses_matmul else height)


@cache
def cut_x2(terms_per_pair: int) -> Callable[[Shape, Shape], tuple[int, int]]:
    """Builds a cut of x2 alone, into blocks that one query can afford."""

    @_constexpr
    def cut(shape1: Shape, shape2: Shape) -> tuple[int, int]:
        terms = _terms_per_column(shape1, shape2, max(terms_per_pair, shape1[-1]))
        return -1, _count_blocks(shape2[-2], MOST_TERMS // terms)

    return cut


def _cut_outermost(shape1: Shape, shape2: Shape, most_pairs: int) -> tuple[int, int]:
    """Cuts the outermost axis of [B, P, R] that needs it."""
    pairs = (shape1[0], shape1[1], shape2[1])
    if math.prod(pairs) > most_pairs:
        for axis, size in enumerate(pairs, -3):
            # Each block adds a partial gradient for each of its rows, and square blocks have the fewest rows.
            length = max(most_pairs * size // math.prod(pairs), math.isqrt(most_pairs) if axis == -2 else 1)
            if length < size:
                return axis, _count_blocks(size, length)
    return -3, 1


@_constexpr
def cut_differences(shape1: Shape, shape2: Shape) -> tuple[int, int]:
    return _cut_outermost(shape1, shape2, max(MOST_TERMS // max(shape1[2], 1), 1))


@_constexpr
def cut_matmul(shape1: Shape, shape2: Shape) -> tuple[int, int]:
    return _cut_outermost(shape1, shape2, BLOCK_PAIRS)


@_constexpr
def is_one_block(shape1: Shape, shape2: Shape) -> bool:
    """Whether all differences fit one block, and their rank is allowed."""
    terms = count_pairs(shape1, shape2) * max(shape1[-1], 1)
    return max(len(shape1), len(shape2)) < MAX_RANK and terms <= MOST_TERMS


@_constexpr
def count_search_blocks(shape1: Shape, shape2: Shape, pair_bytes: int) -> int:
    return _count_blocks(shape1[1], SEARCH_BYTES // pair_bytes // (shape2[0] * shape2[1]))


@_constexpr
def pairs_per_chunk(shape1: Shape, shape2: Shape) -> int:
    """A chunk costs the same however few near pairs it holds, so its terms are half the matrix's size."""
    (entries, rows, features), columns = shape1, shape2[1]
    wanted = max(entries * rows * columns // features // 2, entries * min(rows, columns))
    return min(wanted, -(-MOST_TERMS // features))


@_constexpr
def count_unrolled_chunks(shape1: Shape, shape2: Shape, has_dynamic_axes: bool) -> int:
    """Enough chunks even if every pair is near. Each builds a few arrays of its differences."""
    needed = _count_blocks(count_pairs(shape1, shape2) * shape1[-1], MOST_TERMS // 4)
    return MOST_CHUNKS if has_dynamic_axes else min(needed, MOST_CHUNKS)


@_constexpr
def queries_per_chunk(shape1: Shape, shape2: Shape) -> int:
    return max(min(MOST_TERMS // math.prod(shape2), shape1[1]), 1)


def candidates_per_chunk(features: int) -> int:
    """For radius_graph. A candidate takes a few arrays of its features, and with a cell of their square."""
    return _most_terms() // (4 * features + 20)


@_constexpr
def _most_terms() -> int:
    return MOST_TERMS
