"""Nearest neighbours in a set of rows that is split between the processes of a group.

A search is two AllGathers. The first exchanges a header of fixed size, so that every rank learns of a bad
call before any could wait for ever. The second exchanges each rank's ``P x k`` candidates. Both travel as the
int32 words of their bytes, because the CPU's AllGather silently narrows int64 and float64.
"""

from __future__ import annotations

import json
import math
from functools import cache
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops
from mindspore.communication import GlobalComm, get_rank
from numpy.typing import NDArray

from ._infer import nearest as infer
from ._infer.admission import Admission
from ._infer.metric import Metric, MetricOptions
from ._infer.tensor import UNKNOWN_SIZE, Opaque, Shape, TensorSpec, check_fits_memory, check_tensor, type_name
from ._ops.dispatch.operator import Operator
from ._ops.framework import Function
from ._ops.framework.compiler import not_rewritten
from ._ops.framework.scalar import to_float, unrounded
from ._ops.nearest import nearest

__all__ = ["sharded_nearest"]

_Array = NDArray[Any]

_NAME = "ShardedNearest"
_HEADER_BYTES = 2048
_LONGEST_REFUSAL = 160  # JSON spends up to 12 bytes on a character.
# A distance is held as an integer key, negated for the farthest rows. That sorts as it does, even on a
# graph's threads, which flush denormals.
_CANDIDATE = np.dtype([("distance", np.int64), ("index", np.int64)])
_CANDIDATE_WORDS = _CANDIDATE.itemsize // 4
_NO_CANDIDATE = np.array((np.iinfo(np.int64).max, -1), _CANDIDATE)  # Sorts after every real one.
_NAN_KEY = np.iinfo(np.int64).max - 1


@not_rewritten  # Not an entry_point: a refusal must reach the other ranks only once.
def sharded_nearest(
    x1: Tensor,
    x2_shard: Tensor,
    k: int = 1,
    p: float = 2.0,
    *,
    metric: str = "minkowski",
    radius: float | None = None,
    largest: bool = False,
    group: str | None = None,
) -> tuple[Tensor, Tensor]:
    """What `nearest` gives on the shards of all ranks, concatenated in rank order. It is not differentiable.

    Every rank must call it. If one has a bad argument, or if they disagree, all of them raise.

    Args:
        x1: ``[..., P, M]``, the same on every rank.
        x2_shard: ``[..., R, M]``, this rank's rows. ``R`` may differ between ranks, down to 0.
        k: From 1 to the number of rows of all shards. With ``radius`` it may be larger.
        p: In [0, inf], as for `cdist`.
        metric: As for `cdist`.
        radius: A number, as for `nearest`.
        largest: As for `nearest`.
        group: The communication group, if not that of all processes.

    Returns:
        Sorted distances and int64 indices into the concatenation, both ``[..., P, k]``.
    """
    distances, indices = _plan(x1, x2_shard, k, p, metric, radius, largest, group)(x1, x2_shard)
    return distances, indices


def _infer(
    x1: object,
    x2_shard: object,
    k: object,
    p: object,
    metric_name: object,
    radius: object,
    largest: object,
    group: object,
) -> tuple[tuple[object, ...], TensorSpec]:
    if not GlobalComm.INITED:
        raise RuntimeError(f"For '{_NAME}', mindspore.communication.init() must be called first.")
    name = group if isinstance(group, str) else GlobalComm.WORLD_COMM_GROUP
    try:
        if group not in (name, None):
            raise TypeError(f"For '{_NAME}', 'group' must be a str or None, but got {type_name(group)}.")
        queries = check_tensor(_NAME, "x1", x1, min_rank=2)
        shard = check_tensor(_NAME, "x2_shard", x2_shard, min_rank=2)
        if min(*queries.shape, *shard.shape) < 0:
            raise ValueError(f"For '{_NAME}', the shapes in a graph must be static, but got dynamic ones.")
        whole = TensorSpec((*shard.shape[:-2], UNKNOWN_SIZE, shard.shape[-1]), shard.dtype)
        if isinstance(radius, (TensorSpec, Opaque)):
            raise TypeError(
                f"For '{_NAME}', 'radius' must be a constant number, but got {type_name(radius)}."
            )
        (metric, selection), output = infer.nearest(
            queries, whole, k, largest, MetricOptions(metric_name, p), Admission(radius=radius)
        )
        check_fits_memory(_NAME, output)
    except (TypeError, ValueError) as error:
        # The other ranks are waiting for this one's header.
        ops.AllGather(name)(_header({"refusal": str(error)[:_LONGEST_REFUSAL]})).asnumpy()
        raise
    return (metric, radius, selection.largest, queries.shape, shard.shape, output.shape, name), output


def _build(
    metric: Metric, radius: Any, largest: bool, x1_shape: Shape, shard_shape: Shape, shape: Shape, group: str
) -> Function:
    *batch, rows, features = shard_shape
    k, p, dtype = shape[-1], metric.p, metric.dtype
    name = metric.kind.name
    radius = None if radius is None else to_float(radius)
    common = {
        "'k'": k,
        "'p'": p,
        "'metric'": name,
        "'radius'": radius,
        "'largest'": largest,
        "the dtype": str(dtype),
        "the shape of 'x1'": str(x1_shape),
        "the batch dimensions of 'x2_shard'": str(tuple(batch)),
    }
    header, rank = _header({"rows": rows, "common": common}), Tensor([get_rank(group)])
    gather_headers, gather_candidates = ops.AllGather(group), ops.AllGather(group)
    agree, pack, merge = _host_operators()

    def search_nothing(x1: Tensor, x2_shard: Tensor) -> tuple[Tensor, Tensor]:
        agreed = agree(gather_headers(header), rank)
        return ops.depend(ops.zeros(shape, dtype), agreed), ops.depend(ops.zeros(shape, ms.int64), agreed)

    if math.prod(shape) == 0:
        return search_nothing

    # Half types are merged unrounded: rounding would make ties of their own.
    wide = ms.float64 if dtype == ms.float64 else ms.float32
    # An empty shard searches one row that fills no place.
    one_row, local_k, filled = (*batch, 1, features), min(k, max(rows, 1)), Tensor(np.arange(k) < rows)
    limit: Any = None if radius is None else unrounded(radius)
    direction = Tensor([-1 if largest else 1])

    def search(x1: Tensor, x2_shard: Tensor) -> tuple[Tensor, Tensor]:
        first_row = agree(gather_headers(header), rank)
        shard = ops.stop_gradient(x2_shard) if rows > 0 else ops.zeros(one_row, dtype)
        distances, indices = nearest(
            ops.stop_gradient(x1),
            shard,
            local_k,
            p,
            metric=name,
            radius=limit,
            largest=largest,
            out_dtype=wide,
        )
        distances, indices = merge(
            gather_candidates(pack(distances, indices, first_row, filled, direction)), distances, direction
        )
        return ops.cast(distances.reshape(shape), dtype), indices.reshape(shape)

    return search


_plan = Operator(_NAME, _infer, cpu=_build, composite=lambda _, *settings: _build(*settings))


def _header(fields: dict[str, object]) -> Tensor:
    return Tensor(np.frombuffer(json.dumps(fields).encode().ljust(_HEADER_BYTES), np.int32)[None].copy())


def _first_row(gathered: _Array, own_rank: _Array) -> _Array:
    """Where this rank's shard starts in the concatenation. It raises on every rank, or on none."""
    headers = [json.loads(words.tobytes()) for words in gathered]
    for rank, header in enumerate(headers):
        if "refusal" in header:
            raise ValueError(f"For '{_NAME}', rank {rank} refused its arguments: {header['refusal']}")
    for name in headers[0]["common"]:
        values = [header["common"][name] for header in headers]
        if len(set(values)) > 1:
            got = ", ".join(f"{value} on rank {rank}" for rank, value in enumerate(values))
            raise ValueError(f"For '{_NAME}', {name} must be equal on all ranks, but got {got}.")
    k, rows = headers[0]["common"]["'k'"], [header["rows"] for header in headers]
    if k > sum(rows) and headers[0]["common"]["'radius'"] is None:
        raise ValueError(
            f"For '{_NAME}', 'k' must be in [1, {sum(rows)}], the rows of all shards, but got {k}. "
            + infer.PADDING_HINT
        )
    return np.array([sum(rows[: own_rank[0]])], np.int64)


def _flip_negative(bits: _Array) -> _Array:
    """From the bits of floats to integers that sort as they do, and back."""
    return np.where(bits < 0, bits.dtype.type(np.iinfo(bits.dtype).min) - bits, bits)


def _pack(distances: _Array, indices: _Array, first_row: _Array, filled: _Array, direction: _Array) -> _Array:
    """This rank's candidates, as ``[1, queries, k, words]``."""
    found = filled.sum()
    candidates = np.full((*distances.shape[:-1], len(filled)), _NO_CANDIDATE)
    keys = np.where(
        np.isnan(distances),
        _NAN_KEY,
        _flip_negative(distances.view(f"i{distances.itemsize}")).astype(np.int64) * direction,
    )
    candidates["distance"][..., :found] = keys[..., :found]
    candidates["index"][..., :found] = indices[..., :found] + first_row
    candidates[..., :found][indices[..., :found] < 0] = _NO_CANDIDATE
    return candidates.view(np.int32).reshape(1, -1, len(filled), _CANDIDATE_WORDS)


def _merge(gathered: _Array, like: _Array, direction: _Array) -> tuple[_Array, _Array]:
    """The best candidates of all ranks, as ``[queries, k]``, with distances in the dtype of ``like``."""
    candidates = np.hstack(tuple(gathered.view(_CANDIDATE)[..., 0]))
    order = np.argsort(candidates["distance"], kind="stable")  # Ties stay in the order of their indices.
    best = np.take_along_axis(candidates, order[:, : gathered.shape[2]], -1)
    distances = _flip_negative((best["distance"] * direction).astype(f"i{like.itemsize}")).view(like.dtype)
    distances[best["distance"] == _NAN_KEY] = np.nan
    distances[best["index"] < 0] = np.inf * direction
    return distances, best["index"].copy()


class _Agree(ops.Custom):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(_first_row, [1], ms.int64, "pyfunc")

    def __call__(self, gathered: Tensor, rank: Tensor) -> Tensor:
        # In PyNative mode a kernel's error would surface late, in some other call.
        _first_row(gathered.asnumpy(), rank.asnumpy())
        return super().__call__(gathered, rank)


@cache
def _host_operators() -> tuple[ops.Custom, ops.Custom, ops.Custom]:
    """The three NumPy steps as operators, so that a graph can hold them."""
    pack = ops.Custom(
        _pack,
        lambda distances, indices, first_row, filled, direction: [
            1,
            math.prod(distances[:-1]),
            *filled,
            _CANDIDATE_WORDS,
        ],
        ms.int32,
        "pyfunc",
    )
    merge = ops.Custom(
        _merge,
        lambda gathered, like, direction: (gathered[1:3],) * 2,
        lambda gathered, like, direction: (like, ms.int64),
        "pyfunc",
    )
    return _Agree(), pack, merge
