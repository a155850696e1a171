"""The p-norms of all pairs with a VJP of our own, so that both passes run in blocks.

Ascend takes this for every call, and portable() for dynamic shapes.
"""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..._bprop.pairs import pair_gradients
from ..framework import Binary, Pair
from ..framework.branches import truth
from ..framework.custom_vjp import Wanted
from .array_ops import LoopOps
from .blocks import in_blocks, vjp_in_blocks
from .expansion import matrix as expansion
from .formulas import Vjp


def with_expansion(xp: LoopOps, squared: bool, by_differences: Binary, of_pairs: Binary) -> Binary:
    """Builds Euclidean distances at rank 3, by the expansion where it pays and else ``by_differences``."""
    dtype = xp.MATMUL_DTYPE

    def of_all_pairs(x1: Tensor, x2: Tensor) -> Tensor:
        return ops.cast(by_differences(ops.cast(x1, ms.float32), ops.cast(x2, ms.float32)), dtype)

    expanded = expansion.distances(xp, squared, of_all_pairs, of_pairs)

    def of_block(x1: Tensor, x2: Tensor) -> Tensor:
        return ops.cast(expanded(ops.cast(x1, dtype), ops.cast(x2, dtype)), ms.float32)

    blocked = in_blocks(xp, of_block, ms.float32, uses_matmul=True)

    def by_either(x1: Tensor, x2: Tensor) -> Tensor:
        return blocked(x1, x2) if truth(xp.can_expand(x1, x2)) else by_differences(x1, x2)

    return by_either


def vjp_of_differences(xp: LoopOps, p: float, squared: bool, dtype: ms.Type, wanted: Wanted) -> Vjp:
    """Builds the VJP of one block, at rank 3."""
    wide, (wants_x1, wants_x2) = xp.widest_dtype(dtype), wanted
    terms_of = pair_gradients(p, squared, wide)

    def summed(terms: Tensor, axis: int) -> Tensor:
        return ops.cast(ops.squeeze(xp.sum(terms, axis), axis), dtype)

    def of_block(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Any, Any]:
        differences = ops.cast(ops.expand_dims(x1, 2) - ops.expand_dims(x2, 1), wide)
        terms = terms_of(
            differences, ops.expand_dims(ops.cast(y, wide), 3), ops.expand_dims(ops.cast(dy, wide), 3)
        )
        return summed(terms, 2) if wants_x1 else None, -summed(terms, 1) if wants_x2 else None

    return of_block


def vjp_with_expansion(
    xp: LoopOps, squared: bool, wanted: Wanted, by_differences: Vjp, is_sanitised: bool = False
) -> Vjp:
    """Builds the VJP likewise. ``is_sanitised`` is as for the expansion's own VJP."""

    def converted(vjp: Vjp, inner: ms.Type, outer: ms.Type) -> Vjp:
        def in_dtype(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> Any:
            x1, x2 = ops.cast(x1, inner), ops.cast(x2, inner)
            found = vjp(x1, x2, ops.cast(y, inner), ops.cast(dy, inner))
            return ops.cast(found[0], outer), ops.cast(found[1], outer)

        return vjp if inner == outer else in_dtype

    of_all_pairs = converted(by_differences, ms.float32, xp.MATMUL_DTYPE)
    expanded = expansion.vjp(xp, squared, wanted, of_all_pairs, is_sanitised)
    blocked = vjp_in_blocks(xp, converted(expanded, xp.MATMUL_DTYPE, ms.float32), uses_matmul=True)

    def by_either(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> Pair:
        return blocked(x1, x2, y, dy) if truth(xp.can_expand(x1, x2)) else by_differences(x1, x2, y, dy)

    return by_either
