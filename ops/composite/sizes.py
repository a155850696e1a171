"""Every size limit of the composite routes: when a matrix product pays, and how much is done at a time.

A term is one feature of one pair. A chunk is what one iteration of a loop handles.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

from mindspore import Tensor, ops

from ..._infer.tensor import MAX_RANK, Shape
from ..framework.compiler import folded
from ..framework.primitives import larger, smaller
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
MOST_IN_FLOAT32 = 2**24  # Of indices that stay exact, as sort keys or dividends.

_constexpr = ops.constexpr(reuse_result=False)


def matmul_pays(x1: Tensor, x2: Tensor) -> bool:
    return is_static(x1) and is_static(x2) and _pays(x1.shape, x2.shape)


@_constexpr
def _pays(shape1: Shape, shape2: Shape) -> bool:
    rows = math.prod(shape1[:-1]) if math.prod(shape2[:-2]) == 1 else shape1[-2]
    has_reuse = shape1[-1] >= _FEWEST_FEATURES and min(rows, shape2[-2]) >= _FEWEST_ROWS
    return has_reuse and count_pairs(shape1, shape2) * shape1[-1] >= FEWEST_TERMS


def matmul_pays_at_run_time(shape1: Shape, shape2: Shape, fewest_features: int = _FEWEST_FEATURES) -> bool:
    """The same at rank 3. It is one comparison, since a graph makes a branch of each `and`."""
    (entries, rows, features), columns = shape1, shape2[1]
    reuse = (features // fewest_features) * smaller(rows // _FEWEST_ROWS, columns // _FEWEST_ROWS)
    return smaller(reuse, entries * rows * columns * features // FEWEST_TERMS) > 0


@_constexpr
def fewest_features_in_float32() -> int:
    return larger(FEWEST_FEATURES_IN_FLOAT32, _FEWEST_FEATURES)


@_constexpr
def count_pairs(shape1: Shape, shape2: Shape) -> int:
    return math.prod(batch_shape(shape1, shape2)) * shape1[-2] * shape2[-2]


def _count_blocks(length: int, longest: int) -> int:
    return larger(length - 1, 0) // larger(longest, 1) + 1


def _terms_per_column(shape1: Shape, shape2: Shape, terms_per_pair: int) -> int:
    """What one query and one row of x2 cost, over the whole batch."""
    return max(math.prod(batch_shape(shape1, shape2)) * terms_per_pair, 1)


@_constexpr
def count_query_blocks(shape1: Shape, shape2: Shape, uses_matmul: bool, terms_per_pair: int) -> int:
    terms = _terms_per_column(shape1, shape2, max(terms_per_pair, 1 if uses_matmul else shape1[-1]))
    height = MOST_TERMS // max(terms * shape2[-2], 1)
    return _count_blocks(shape1[-2], max(height, 2 * _FEWEST_ROWS) if uses_matmul else height)


def count_query_blocks_at_run_time(queries: int, terms_per_query: int) -> int:
    """The distances cut themselves, so a block need only fit its few arrays of pairs."""
    return _count_blocks(queries, MOST_TERMS // larger(2 * terms_per_query, 1))


@cache
def cut_x2(terms_per_pair: int) -> Callable[[Shape, Shape], tuple[int, int]]:
    """Builds a cut of x2 alone, into blocks that one query can afford."""

    @_constexpr
    def cut(shape1: Shape, shape2: Shape) -> tuple[int, int]:
        terms = _terms_per_column(shape1, shape2, max(terms_per_pair, shape1[-1]))
        return -1, _count_blocks(shape2[-2], MOST_TERMS // terms)

    return cut


def _most_pairs(features: int, uses_matmul: bool) -> int:
    return BLOCK_PAIRS if uses_matmul else larger(MOST_TERMS // larger(features, 1), 1)


@cache
def cut_outermost(uses_matmul: bool) -> Callable[[Shape, Shape], tuple[int, int]]:
    """Builds a cut of the outermost axis of [B, P, R] that needs it."""

    @_constexpr
    def cut(shape1: Shape, shape2: Shape) -> tuple[int, int]:
        pairs, most = (shape1[0], shape1[1], shape2[1]), _most_pairs(shape1[2], uses_matmul)
        if math.prod(pairs) > most:
            for axis, size in enumerate(pairs, -3):
                # Each block adds a partial gradient for each of its rows, and a square has the fewest rows.
                length = max(most * size // math.prod(pairs), math.isqrt(most) if axis == -2 else 1)
                if length < size:
                    return axis, _count_blocks(size, length)
        return -3, 1

    return cut


def count_blocks_by_axis(shape1: Shape, shape2: Shape, uses_matmul: bool) -> Shape:
    """For [B, P, R] at run time. An axis is cut only if every block has one index on the axes before it."""
    (entries, rows, features), columns = shape1, shape2[1]
    most, is_filled = _most_pairs(features, uses_matmul), smaller(entries * rows * columns, 1)
    return (
        _count_blocks(entries * is_filled, most // larger(rows * columns, 1)),
        _count_blocks(rows * is_filled, most // larger(columns, 1)),
        _count_blocks(columns * is_filled, most),
    )


@_constexpr
def is_one_block(shape1: Shape, shape2: Shape) -> bool:
    """Whether all differences fit one block, and their rank is allowed."""
    terms = count_pairs(shape1, shape2) * max(shape1[-1], 1)
    return max(len(shape1), len(shape2)) < MAX_RANK and terms <= MOST_TERMS


@folded
def count_search_blocks(shape1: Shape, shape2: Shape, pair_bytes: int) -> int:
    return _count_blocks(shape1[1], SEARCH_BYTES // pair_bytes // (shape2[0] * shape2[1]))


@folded
def pairs_per_chunk(shape1: Shape, shape2: Shape) -> int:
    """A chunk costs the same however few near pairs it holds, so its terms are half the matrix's size."""
    (entries, rows, features), columns = shape1, shape2[1]
    wanted = larger(entries * rows * columns // features // 2, entries * smaller(rows, columns))
    return smaller(wanted, _count_blocks(MOST_TERMS, features))


@_constexpr
def count_unrolled_chunks(shape1: Shape, shape2: Shape, has_dynamic_axes: bool) -> int:
    """Enough chunks even if every pair is near. Each builds a few arrays of its differences."""
    needed = _count_blocks(count_pairs(shape1, shape2) * shape1[-1], MOST_TERMS // 4)
    return MOST_CHUNKS if has_dynamic_axes else min(needed, MOST_CHUNKS)


@folded
def queries_per_chunk(shape1: Shape, shape2: Shape) -> int:
    return larger(smaller(MOST_TERMS // (shape2[0] * shape2[1] * shape2[2]), shape1[1]), 1)


def candidates_per_chunk(features: int) -> int:
    """For radius_graph. A candidate takes a few arrays of its features, and with a cell of their square."""
    return _most_terms() // (4 * features + 20)


@_constexpr
def _most_terms() -> int:
    return MOST_TERMS
