"""Redoes the near pairs of a Euclidean matrix by differences."""

from __future__ import annotations

from collections.abc import Callable

import mindspore as ms
from mindspore import Tensor, ops

from ..composite.sizes import count_unrolled_chunks
from ..framework.onnx_nodes import integers, node
from .array_ops import OnnxOps
from .shapes import ANY, declared_as, nonzero, shape_of

# A pair's largest difference is scaled to roughly [_SMALL, _LARGE], where its square keeps every digit.
_SMALL, _LARGE, _UP, _DOWN, _ONE = (Tensor(2.0**bits, ms.float32) for bits in (-45, 50, 95, -85, 0))


def _pairs_below(xp: OnnxOps, squares: Tensor, limits: Tensor, is_suspect: Tensor) -> Tensor:
    """The near pairs' coordinates, [count, rank]. NonZero is slow, so it scans only the suspect rows."""
    rows = ops.transpose(nonzero(ops.squeeze(is_suspect, -1)), (1, 0))
    suspects = node("GatherND", (ANY, ANY), ms.float32, squares, rows)
    found = nonzero(suspects < node("GatherND", (ANY, 1), ms.float32, limits, rows))
    columns = xp.expand_dims(ops.gather(found, integers(1), 0), -1)
    return ops.cat((ops.gather(rows, ops.gather(found, integers(0), 0), 0), columns), 1)


def _rows_in(x: Tensor, pairs: Tensor, axis: int) -> Tensor:
    """Each pair's coordinates in `x`, whose rows run along the pairs' `axis`."""
    rank = pairs.shape[1]
    own = ops.gather(pairs, integers(tuple(range(rank - x.ndim, rank - 2)) + (rank + axis,)), 1)
    if x.ndim == 2:
        return own
    sizes = ops.gather(shape_of(x), integers(tuple(range(x.ndim - 1))), 0)
    return own * ops.cast(sizes > integers(1), ms.int64)  # A batch dimension may be broadcast.


def redo_near_pairs(
    xp: OnnxOps, squared: bool
) -> Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]:
    """Builds (x1, x2, y, squares, limits, is_suspect) -> y, redone where a square is below its limit."""

    def of_chunk(x1: Tensor, x2: Tensor, first: Tensor, second: Tensor) -> Tensor:
        """Has a single result, so that a runtime finishes each chunk before it starts the next."""
        shape = (ANY, x1.shape[-1])
        rows = node("GatherND", shape, x1.dtype, x1, first) - node("GatherND", shape, x2.dtype, x2, second)
        size = xp.max(ops.abs(rows))
        scale = ops.select(size > _LARGE, _DOWN, ops.select(size < _SMALL, _UP, _ONE))
        rows = rows * scale
        squares = xp.sum_features(rows * rows)
        return squares / scale / scale if squared else ops.sqrt(squares) / scale

    def redo(
        x1: Tensor, x2: Tensor, y: Tensor, squares: Tensor, limits: Tensor, is_suspect: Tensor
    ) -> Tensor:
        count = count_unrolled_chunks(x1.shape, x2.shape, xp.has_dynamic_axes)
        pairs = declared_as(_pairs_below(xp, squares, limits, is_suspect), (ANY * count, y.ndim))
        firsts = xp.array_split(_rows_in(x1, pairs, -2), 0, count)
        chunks = zip(firsts, xp.array_split(_rows_in(x2, pairs, -1), 0, count))
        exact = xp.concat([of_chunk(x1, x2, first, second) for first, second in chunks], 0)
        return node("ScatterND", y.shape, ms.float32, y, pairs, ops.squeeze(exact, -1))

    return redo
