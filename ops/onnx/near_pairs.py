"""Measures the near pairs of a Euclidean matrix again, by their differences."""

# ruff: noqa: RUF005 (a graph cannot unpack a shape)
from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..composite.sizes import count_turns_without_loop
from ..framework import Function
from ..framework.onnx_nodes import integers, node
from .shapes import ANY, declared_as, shape_of, where_true
from .verbs import OnnxVerbs

# A pair's largest difference is scaled to about between the first two, where its square keeps every digit.
_SMALL, _LARGE, _UP, _DOWN, _ONE = (Tensor(2.0**bits, ms.float32) for bits in (-45, 50, 95, -85, 0))


def _pairs_below(verbs: OnnxVerbs, squares: Tensor, limits: Tensor, is_suspect: Tensor) -> Tensor:
    """Their coordinates, [count, rank]. NonZero is slow, so it sees only the suspect rows."""
    rows = ops.transpose(where_true(ops.squeeze(is_suspect, -1)), (1, 0))
    suspects = node("GatherND", (ANY, ANY), ms.float32, squares, rows)
    found = where_true(suspects < node("GatherND", (ANY, 1), ms.float32, limits, rows))
    columns = verbs.with_axis(ops.gather(found, integers(1), 0), -1)
    return ops.cat((ops.gather(rows, ops.gather(found, integers(0), 0), 0), columns), 1)


def _rows_in(x: Tensor, pairs: Tensor, axis: int) -> Tensor:
    """The coordinates of the rows of `x` in these pairs, where its rows are on `axis`."""
    rank = pairs.shape[1]
    own = ops.gather(pairs, integers(tuple(range(rank - x.ndim, rank - 2)) + (rank + axis,)), 1)
    if x.ndim == 2:
        return own
    sizes = ops.gather(shape_of(x), integers(tuple(range(x.ndim - 1))), 0)
    return own * ops.cast(sizes > integers(1), ms.int64)  # A batch dimension may be broadcast.


def mended(verbs: OnnxVerbs, squared: bool) -> Function:
    """Builds (x1, x2, y, squares, limits, is_suspect) -> y, anew where a square is below its row's limit."""

    def measured(x1: Tensor, x2: Tensor, first: Tensor, second: Tensor) -> Tensor:
        """With one result, so that a runtime ends each turn before it starts the next."""
        shape = (ANY, x1.shape[-1])
        rows = node("GatherND", shape, x1.dtype, x1, first) - node("GatherND", shape, x2.dtype, x2, second)
        size = verbs.largest(ops.abs(rows))
        scale = ops.select(size > _LARGE, _DOWN, ops.select(size < _SMALL, _UP, _ONE))
        rows = rows * scale
        squares = verbs.total_of_features(rows * rows)
        return squares / scale / scale if squared else ops.sqrt(squares) / scale

    def run(x1: Tensor, x2: Tensor, y: Tensor, squares: Tensor, limits: Tensor, is_suspect: Tensor) -> Tensor:
        count = count_turns_without_loop(x1.shape, x2.shape, verbs.has_dynamic_axes)
        pairs = declared_as(_pairs_below(verbs, squares, limits, is_suspect), (ANY * count, y.ndim))
        turns = zip(
            verbs.pieces(_rows_in(x1, pairs, -2), 0, count), verbs.pieces(_rows_in(x2, pairs, -1), 0, count)
        )
        exact = verbs.joined([measured(x1, x2, first, second) for first, second in turns], 0)
        return node("ScatterND", y.shape, ms.float32, y, pairs, ops.squeeze(exact, -1))

    return run
