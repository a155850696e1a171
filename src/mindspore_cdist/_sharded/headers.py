"""The first message. Its size is fixed, so every rank learns of a bad call instead of waiting for ever."""

from __future__ import annotations

import hashlib
import json
from functools import cache
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops
from mindspore.communication import get_rank

from .._infer.nearest import PADDING_HINT
from .._ops.framework import Binary, Ternary, pynative
from .._ops.framework.compiler import InlinedCall, is_tracing
from . import NAME, Array, InOrder

_BYTES = 2048
_LONGEST_REFUSAL = 160  # JSON spends up to 12 bytes on a character.

# An agreement is what the headers settle: the first row of this rank's shard, a number that names the search
# on every rank, and whether the backward pass sends its message.
FIRST_ROW, TICKET, SENDS = range(3)


def refuse(group: str, error: Exception) -> None:
    """Answers the other ranks, which are waiting for this one's header."""
    ops.AllGather(group)(Tensor(_words({"refusal": str(error)[:_LONGEST_REFUSAL]}))).asnumpy()


def agreement(group: str, rows: int, common: dict[str, object], wide: ms.Type) -> Binary:
    """Builds (x1, x2_shard) -> the agreement. It raises on every rank, or on none."""
    header, rank = Tensor(_words({"rows": rows, "common": common})), Tensor([get_rank(group)])
    gather = ops.AllGather(group)
    stamp, agree = _operators()

    def agreed(x1: Tensor, x2_shard: Tensor) -> Tensor:
        # A NumPy operator takes neither bfloat16 nor an empty tensor.
        queries = ops.zeros((1,), wide) if 0 in x1.shape else ops.cast(ops.stop_gradient(x1), wide)
        stamped = stamp(header, queries, _wanted(x1, x2_shard))
        return ops.stop_gradient(agree(gather(stamped), rank))

    return agreed


def _words(fields: dict[str, object]) -> Array:
    return np.frombuffer(json.dumps(fields).encode().ljust(_BYTES), np.int32)[None].copy()


def _stamp(header: Array, x1: Array, wanted: Array) -> Array:
    digest = hashlib.sha256(x1.ravel().data).hexdigest()
    return _words({**json.loads(header.tobytes()), "digest": digest, "wanted": wanted.tolist()})


def _agree(gathered: Array, own_rank: Array) -> Array:
    headers = [json.loads(words.tobytes()) for words in gathered]
    for rank, header in enumerate(headers):
        if "refusal" in header:
            raise ValueError(f"For '{NAME}', rank {rank} refused its arguments: {header['refusal']}")
    for name in headers[0]["common"]:
        values = [header["common"][name] for header in headers]
        if len(set(values)) > 1:
            got = ", ".join(f"{value} on rank {rank}" for rank, value in enumerate(values))
            raise ValueError(f"For '{NAME}', {name} must be equal on all ranks, but got {got}.")
    for rank, header in enumerate(headers):
        if header["digest"] != headers[0]["digest"]:
            raise ValueError(
                f"For '{NAME}', 'x1' must be equal on all ranks, bit for bit, "
                f"but got other values on rank {rank} than on rank 0."
            )
    k, rows = headers[0]["common"]["'k'"], [header["rows"] for header in headers]
    if k > sum(rows) and headers[0]["common"]["'radius'"] is None:
        raise ValueError(
            f"For '{NAME}', 'k' must be in [1, {sum(rows)}], the rows of all shards, but got {k}. "
            + PADDING_HINT
        )
    ticket = int(hashlib.sha256(gathered.tobytes()).hexdigest()[:7], 16)
    wanted = np.array([header["wanted"] for header in headers])
    sends = wanted[:, 0].any() and wanted.any(1).all()  # Some rank needs the sum, and all will answer.
    return np.array([sum(rows[: own_rank[0]]), ticket, sends], np.int64)


_BOTH = Tensor([1, 1], ms.int32)


def _both(x1: Tensor, x2_shard: Tensor) -> Tensor:
    return _BOTH


def _wanted_eagerly(x1: Tensor, x2_shard: Tensor) -> Tensor:
    return Tensor([int(is_tracing() or pynative.is_differentiated(x)) for x in (x1, x2_shard)], ms.int32)


# Which of the two tensors may be differentiated. A graph or a trace must assume that both are.
_wanted = InlinedCall("ShardedWanted", _both, _wanted_eagerly)


class _Agree(InOrder):
    def __init__(self) -> None:
        super().__init__(_agree, [3], ms.int64)

    def __call__(self, *inputs: Tensor) -> Any:
        # Checks in Python first, since in PyNative mode a kernel's error would surface in a later call.
        _agree(*[x.asnumpy() for x in inputs])
        return super().__call__(*inputs)


@cache
def _operators() -> tuple[Ternary, Binary]:
    return InOrder(_stamp, [1, _BYTES // 4], ms.int32), _Agree()
