"""The periodic images that a radius needs.

An image is an atom and a whole step along each lattice vector. From a given centre, the atom first moves to
its nearest place in fractional coordinates, so a cell over twice the radius wide needs only the step 0. The
cell is not reduced, so a skewed one needs many.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ...._infer.tensor import numpy_float
from ...framework import Pair
from ..array_ops import LoopOps
from ..common import is_static, length
from .checks import MOST_IMAGES, Checks
from .rows import indices, ragged

_FARTHEST_BITS = {ms.float64: 30, ms.float32: 20}
_OVER_TWO = 2 + 2.0**-11  # Makes up for the rounding of the reciprocal vectors.
_NO_CELL = "For 'RadiusGraph', 'batch' must be in [0, G), for G cells."
_SINGULAR = "For 'RadiusGraph', 'cell' must be finite and not singular."
_TOO_MANY = (
    "For 'RadiusGraph', a centre's candidates must fit in memory. "
    "Use a smaller 'radius', or a less skewed 'cell'."
)


def _picks(*values: int) -> Tensor:
    return Tensor(values, ms.int32)


def _reciprocal_lattice(xp: LoopOps, dtype: ms.Type, working: ms.Type) -> Callable[[Tensor], Pair]:
    """Builds cells [G, 3, 3] -> their reciprocal vectors, and whether each is finite and not singular.

    A zero row has a zero reciprocal vector, and the others' lie in the span of the cell.
    """
    # Keeps a zero row's square positive. A graph would drop the addition of so small a constant.
    minus_tiny = Tensor(-np.finfo(numpy_float(dtype)).tiny, dtype)
    flattest = Tensor((1e-14 if working == ms.float64 else 5e-7) ** 2, dtype)
    own, previous, following = _picks(0, 1, 2), _picks(2, 0, 1), _picks(1, 2, 0)
    own_and_following, twice_previous = _picks(0, 1, 2, 1, 2, 0), _picks(2, 0, 1, 2, 0, 1)
    second_half = _picks(3, 4, 5)

    def reject(a: Tensor, b: Tensor) -> Pair:
        """The component of a that is perpendicular to b, and the square of b."""
        square = xp.sum(b * b, -1) - minus_tiny
        return a - b * (xp.sum(a * b, -1) / square), square

    def reciprocals_of(cells: Tensor) -> Pair:
        sides, squares = reject(xp.take(cells, own_and_following, 1), xp.take(cells, twice_previous, 1))
        heights, side_squares = reject(xp.take(sides, own, 1), xp.take(sides, second_half, 1))
        height_squares = xp.sum(heights * heights, -1) - minus_tiny
        # The squared volume of a cell with sides of length 1, once from each row.
        volumes = (
            side_squares / xp.take(squares, previous, 1) * (height_squares / xp.take(squares, following, 1))
        )
        return heights / height_squares, volumes > flattest

    return reciprocals_of


def _reach_of_own_images(xp: LoopOps, dtype: ms.Type, count: int) -> Callable[[Tensor], Tensor]:
    """Builds cells [G, 3, 3] -> a radius [G, 1] that holds `count` of an atom's own images."""
    steps = Tensor([0] + [math.ceil((count + 1) ** (1 / axes) / 2) for axes in (1, 2, 3)], dtype)
    zero = Tensor(0, dtype)

    def reach(cells: Tensor) -> Tensor:
        lengths = ops.reshape(ops.sqrt(xp.sum(cells * cells, -1)), (-1, 3))
        directions = ops.reshape(xp.sum(ops.cast(lengths > zero, ms.int32), -1), (-1,))
        return ops.expand_dims(xp.take(steps, directions, 0), 1) * xp.sum(lengths, -1)

    return reach


def _box_of_images(xp: LoopOps, dtype: ms.Type, require: Callable[[Checks], Tensor]) -> Callable[..., Any]:
    """Builds (x, each atom's fractions and reaches, the fractions' spread) -> (origins, images, offsets)."""
    half, one, over_two, margin = (Tensor(value, dtype) for value in (0.5, 1, _OVER_TWO, 16))
    most, longest = Tensor(MOST_IMAGES, dtype), Tensor(0.5 / np.finfo(numpy_float(dtype)).eps, dtype)
    none, axes = _picks(0), (_picks(0), _picks(1), _picks(2))

    def divide(codes: Tensor, divisors: Tensor) -> Pair:
        """``divmod``. An NPU may divide in float32, so a quotient below `longest` may be off by one."""
        quotients = xp.floor_divide(codes, divisors)
        rest = codes - quotients * divisors
        error = ops.cast(rest >= divisors, ms.int32) - ops.cast(none > rest, ms.int32)
        return quotients + error, rest - error * divisors

    def box(x: Tensor, fractions: Tensor, reaches: Tensor, spread: Tensor) -> Any:
        sides = ops.floor(reaches * over_two) + one
        a, b, c = [xp.take(sides, axis, 1) for axis in axes]
        zero = require(
            ((longest > sides, _TOO_MANY), (most > xp.sum(ops.reshape(a * b * c, (-1,)), 0), _TOO_MANY))
        )
        a, b, c = ops.cast(a, ms.int32) + zero, ops.cast(b, ms.int32), ops.cast(c, ms.int32)
        atoms, codes, ends = ragged(xp, ops.reshape(a * b * c, (-1,)))
        first, codes = divide(ops.expand_dims(codes, 1), xp.take(b * c, atoms, 0))
        digits, middles = xp.concat((first,) + divide(codes, xp.take(c, atoms, 0)), 1), (sides - one) * half
        steps = ops.cast(digits, dtype) - xp.take(ops.floor(middles), atoms, 0)
        own = ops.cast(xp.nonzero(ops.reshape(half > xp.sum(ops.abs(steps), -1), (-1,))), ms.int32)
        # Rounded to this grid, fractions subtract exactly, so no two of an atom's images get the same shift.
        grid = (sides + spread) * margin
        fractions = fractions + grid - grid
        images = atoms, xp.take(x, atoms, 0), xp.take(fractions, atoms, 0) - steps, own
        return fractions + (ops.floor(middles) - middles + half), images, xp.concat((none, ends), 0)

    return box


def image_list(
    xp: LoopOps, dtype: ms.Type, working: ms.Type, max_neighbours: int, require: Callable[[Checks], Tensor]
) -> Callable[..., Any]:
    """Builds (x, atoms, cells, cell indices, radius, other checks) -> (0, x, lattice, images, offsets).

    The 0 is that of `require`, and vectors come back with three features. The lattice is each atom's
    cell and its origin. The images are their atoms, those atoms' positions, their fractions, and
    the index of each atom's own. A candidate's shift is the floor of its centre's origin less its fractions.
    The N + 1 offsets bound each atom's images.
    """
    reciprocals_of, box = _reciprocal_lattice(xp, dtype, working), _box_of_images(xp, dtype, require)
    reach_of = _reach_of_own_images(xp, dtype, max_neighbours) if max_neighbours else None
    bits, info = _FARTHEST_BITS[dtype], np.finfo(numpy_float(dtype))
    too_far = f"For 'RadiusGraph', every position in 'x' must lie within 2^{bits} cells of the origin."
    half, farthest, huge = (Tensor(value, dtype) for value in (0.5, 2.0**bits, info.max))
    almost_half, rounding = Tensor(1 / _OVER_TWO, dtype), Tensor(32 * info.eps, dtype)
    first_cell, three = Tensor(0, ms.int64), _picks(0, 1, 2)

    def images_of(
        x: Tensor, atoms: Tensor, cells: Tensor, cell_indices: Tensor, radius: Tensor, checks: Checks
    ) -> Any:
        if not (is_static(x) and x.shape[1] == 3 and is_static(cells)):
            x, cells = xp.take(xp.pad(x, -1, 2, 0.0), three, 1), xp.pad(xp.pad(cells, -1, 2, 0.0), -2, 2, 0.0)
            cells = xp.take(xp.take(cells, three, 1), three, 2)
        last_cell = ops.scalar_to_tensor(length(cells, -3) - 1, ms.int64)
        own = ops.minimum(ops.maximum(cell_indices, first_cell), last_cell)
        reciprocals, is_regular = reciprocals_of(cells)
        terms = ops.expand_dims(x, 1) * xp.take(reciprocals, own, 0)
        fractions, spread = (
            ops.reshape(xp.sum(terms, -1), (-1, 3)),
            xp.max(ops.reshape(ops.abs(terms), (-1,))),
        )
        is_near = farthest > ops.abs(fractions)
        zero = require(
            checks + ((own == cell_indices, _NO_CELL), (is_regular, _SINGULAR), (is_near, too_far))
        )
        radius = ops.minimum(ops.cast(radius, dtype), huge if reach_of is None else reach_of(cells))
        # A reach is the radius in fractions of a lattice vector. The slack covers their rounding.
        densities = ops.reshape(ops.sqrt(xp.sum(reciprocals * reciprocals, -1)), (-1, 3))
        reaches, slack = densities * radius, spread * rounding
        if almost_half > xp.max(ops.reshape(reaches, (-1,))) + slack:
            origins, images = fractions + half, (atoms, x, fractions, atoms)
            offsets = indices(xp, length(x, -2) + 1)
        else:
            origins, images, offsets = box(
                x, fractions, xp.take(reaches + ops.sign(densities) * slack, own, 0), spread
            )
        return zero, x, (xp.take(cells, own, 0), origins), images, offsets

    return images_of
