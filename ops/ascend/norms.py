"""The p-norms in elementwise operators, for the calls that aclnnCdist would get wrong."""

from __future__ import annotations

import math

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..composite.norm import MOST_FOR_EXACT_UNIT
from ..framework import Binary, Unary

_ONE, _TWO, _LOG2_E = (Tensor(value, ms.float32) for value in (1, 2, 1 / math.log(2)))
_MOST_BITS = 126  # Neither the unit nor its inverse is denormal.


def elementwise(p: float, squared: bool) -> tuple[Binary, Unary]:
    """Builds `Route.pairwise`'s combine and reduce, for rows that are not empty. They have no gradient."""
    has_exact_unit = p <= MOST_FOR_EXACT_UNIT

    def count(flags: Tensor) -> Tensor:
        return mint.sum(flags, 3, dtype=ms.float32)

    def manhattan(differences: Tensor) -> Tensor:
        return mint.sum(mint.abs(differences), 3)

    def euclidean(differences: Tensor) -> Tensor:
        squares = mint.sum(mint.mul(differences, differences), 3)
        return squares if squared else mint.sqrt(squares)

    def chebyshev(differences: Tensor) -> Tensor:
        return mint.amax(mint.abs(differences), 3)

    def fractional(differences: Tensor) -> Tensor:
        """Takes half the root twice, since the whole could overflow where the result does not."""
        sizes = mint.abs(differences)
        largest, terms = mint.amax(sizes, 3), mint.pow(sizes, p)
        half = mint.pow(mint.sum(terms, 3) / mint.amax(terms, 3), 0.5 / p)
        return mint.where(mint.gt(half, 1), largest * half * half, largest)

    def scaled(differences: Tensor) -> Tensor:
        """Sums in a unit near the largest size. A power of two keeps the ties of whole numbers."""
        sizes = mint.abs(differences)
        unit = largest = mint.amax(sizes, 3)
        if has_exact_unit:
            unit = mint.pow(
                _TWO, mint.clamp(mint.floor(mint.log(largest) * _LOG2_E), -_MOST_BITS, _MOST_BITS)
            )
        ratio = mint.sum(mint.pow(sizes / ops.expand_dims(unit, 3), p), 3)
        ratio = ratio / mint.pow(largest / unit, p) if has_exact_unit else ratio
        # The ratio is NaN if the largest size is 0, inf or NaN, which is then the norm.
        return largest * mint.pow(mint.where(ratio > _ONE, ratio, _ONE), 1 / p)

    if p == 0:
        return mint.ne, count
    return mint.sub, {1: manhattan, 2: euclidean, math.inf: chebyshev}.get(p, scaled if p > 1 else fractional)
