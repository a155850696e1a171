"""The second message: each rank's ``P x k`` candidates, of which every rank keeps the best."""

from __future__ import annotations

import math
import sys
from functools import cache

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from .._infer.tensor import Shape
from .._ops.framework import Function
from . import Array, InOrder
from .headers import FIRST_ROW

# A distance is held as an integer key, negated for the farthest rows. Keys sort as the distances do, even on
# a graph's threads, which flush denormals.
_CANDIDATE = np.dtype([("distance", np.int64), ("index", np.int64)])
_CANDIDATE_WORDS = _CANDIDATE.itemsize // 4
_NO_CANDIDATE = np.array((np.iinfo(np.int64).max, -1), _CANDIDATE)  # Sorts after every real one.
_NAN_KEY = np.iinfo(np.int64).max - 1


def merger(group: str, rows: int, shape: Shape, largest: bool) -> Function:
    """Builds (this rank's distances, indices, agreement) -> the best distances and indices, and the picks.

    The picks are those indices within this rank's shard, and -1 for the rows of other ranks.
    """
    gather, (pack, merge, unpack_distances, unpack_indices) = ops.AllGather(group), _operators()
    filled, own_rows = Tensor(np.arange(shape[-1]) < rows), Tensor([rows])
    everyone, all_rows = Tensor([0, 0, 0]), Tensor([sys.maxsize])
    direction = Tensor([-1 if largest else 1])

    def merged(distances: Tensor, indices: Tensor, agreed: Tensor) -> tuple[Tensor, ...]:
        gathered = gather(pack(distances, indices, agreed, filled, direction))
        best = merge(gathered)
        results = (
            unpack_distances(best, distances, direction),
            unpack_indices(best, everyone, all_rows),
            unpack_indices(best, agreed, own_rows),
        )
        return tuple([ops.stop_gradient(ops.reshape(each, shape)) for each in results])

    return merged


def _flip_negative(bits: Array) -> Array:
    """Maps the bits of floats to integers that sort as the floats do. It is its own inverse."""
    return np.where(bits < 0, bits.dtype.type(np.iinfo(bits.dtype).min) - bits, bits)


def _pack(distances: Array, indices: Array, agreed: Array, filled: Array, direction: Array) -> Array:
    """This rank's candidates, as ``[1, queries, k, words]``."""
    found = filled.sum()
    candidates = np.full((*distances.shape[:-1], len(filled)), _NO_CANDIDATE)
    keys = _flip_negative(distances.view(f"i{distances.itemsize}")).astype(np.int64) * direction
    keys = np.where(np.isnan(distances), _NAN_KEY, keys)
    candidates["distance"][..., :found] = keys[..., :found]
    candidates["index"][..., :found] = indices[..., :found] + agreed[FIRST_ROW]
    candidates[..., :found][indices[..., :found] < 0] = _NO_CANDIDATE
    return candidates.view(np.int32).reshape(1, -1, len(filled), _CANDIDATE_WORDS)


def _merge(gathered: Array) -> Array:
    """The best candidates of all ranks, as ``[queries, k, words]``."""
    candidates = np.hstack(tuple(gathered.view(_CANDIDATE)[..., 0]))
    order = np.argsort(candidates["distance"], kind="stable")  # Ties stay in the order of their indices.
    return np.take_along_axis(candidates, order[:, : gathered.shape[2]], -1)[..., None].view(np.int32)


def _distances(words: Array, like: Array, direction: Array) -> Array:
    best = words.view(_CANDIDATE)[..., 0]
    distances = _flip_negative((best["distance"] * direction).astype(f"i{like.itemsize}")).view(like.dtype)
    distances[best["distance"] == _NAN_KEY] = np.nan
    distances[best["index"] < 0] = np.inf * direction
    return distances


def _indices(words: Array, agreed: Array, rows: Array) -> Array:
    """Indices relative to the agreed first row, and -1 outside that many rows."""
    indices = words.view(_CANDIDATE)[..., 0]["index"] - agreed[FIRST_ROW]
    return np.where((indices >= 0) & (indices < rows), indices, -1)


@cache
def _operators() -> tuple[ops.Custom, ...]:
    """Each operator has one output: a NumPy operator with several fails if a graph resizes it."""
    return (
        InOrder(
            _pack, lambda y, _, __, filled, *rest: [1, math.prod(y[:-1]), *filled, _CANDIDATE_WORDS], ms.int32
        ),
        InOrder(_merge, lambda gathered, *_: gathered[1:], ms.int32),
        ops.Custom(_distances, lambda words, *_: words[:2], lambda _, like, direction: like, "pyfunc"),
        ops.Custom(_indices, lambda words, *_: words[:2], ms.int64, "pyfunc"),
    )
