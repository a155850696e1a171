"""radius_graph by brute force, in a loop over chunks of centres.

A candidate is a *member* of the centre's system, moved to its minimum image and then by one of a box of
lattice shifts (periodic.py). Every centre meets as many candidates as the largest system and box need. The
cell is not reduced, so a skewed one needs a large box. Self-loops are kept until the end, so that no tensor
is empty. The search has no gradient: edges.py measures the edges again.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ...._infer.metric import Metric
from ...._infer.radius_graph import NAME, EdgeOptions
from ...framework import Function
from ...framework.scalar import as_float_scalar
from ..array_ops import LoopOps
from ..common import is_static, length
from ..route import Route
from ..sizes import candidates_per_chunk
from .checks import MOST_CANDIDATES, value_checks
from .edges import edge_lengths, edge_vectors, unit_of_length
from .periodic import shift_box

_ZERO, _ONE = Tensor(0, ms.int64), Tensor(1, ms.int64)


def _sums(xp: LoopOps, x: Tensor) -> Tensor:
    return ops.squeeze(xp.sum(x, -1), -1)


def _chunk_search(xp: LoopOps, dtype: ms.Type, working: ms.Type, most: int) -> Callable[..., Tensor]:
    """Builds a search of some centres, which gives a row (neighbour, centre, shift) for each edge.

    ``lattice`` is None, or the cells and their reciprocal vectors. ``images`` are the box's shifts.
    """
    with_shifts, infinity = edge_vectors(xp), Tensor(math.inf, working)
    zero, half = Tensor(0, dtype), Tensor(0.5, dtype)

    def of_centres(x: Tensor, centres: Tensor) -> Tensor:
        return ops.expand_dims(xp.take(x, centres, 0), 1)

    def are_nearest(scores: Tensor) -> Tensor:
        """Flags each row's ``most + 1`` highest scores, with the self-loop. Ties go to the first."""
        best, indices = [xp.take(x, xp.arange(1) + most, 1) for x in xp.stable_topk(scores, most + 1)]
        columns = xp.arange(length(scores, -1), ms.int64)
        return ops.logical_or(scores > best, ops.logical_and(scores == best, indices >= columns))

    def edges_of(
        centres: Tensor, x: Tensor, atoms: Any, candidates: Any, lattice: Any, radius: Tensor
    ) -> Tensor:
        (starts, sizes, cell_indices), (members, images) = atoms, candidates
        own, is_candidate = ops.expand_dims(centres, 1), of_centres(sizes, centres) > members
        neighbours = of_centres(starts, centres) + members * ops.cast(is_candidate, ms.int64)
        others = xp.take(x, ops.reshape(neighbours, (-1,)), 0)
        differences = ops.reshape(others, neighbours.shape + (length(x, -1),)) - of_centres(x, centres)
        is_own, cells = neighbours == own, None
        shifts: Any = None
        if lattice is not None:
            cells, reciprocals = [of_centres(each, xp.take(cell_indices, centres, 0)) for each in lattice]
            shifts = images - ops.floor(_sums(xp, ops.expand_dims(differences, 2) * reciprocals) + half)
            is_open = ops.cast(_sums(xp, ops.abs(reciprocals)) == zero, dtype)  # 1 where not periodic.
            is_candidate = ops.logical_and(is_candidate, _sums(xp, ops.abs(shifts) * is_open) == zero)
            is_own = ops.logical_and(is_own, _sums(xp, ops.abs(shifts)) == zero)
        vectors = with_shifts(differences, shifts, cells)
        distances = ops.cast(xp.sqrt(_sums(xp, vectors * vectors)), working)
        is_edge = ops.logical_and(is_candidate, radius >= distances)
        if most > 0 and length(distances, -1) > most + 1:
            scores = ops.select(is_edge, ops.select(is_own, infinity, -distances), -infinity)
            is_edge = ops.logical_and(is_edge, are_nearest(scores))
        columns = [ops.reshape(neighbours, (-1, 1)), ops.reshape(own + neighbours * _ZERO, (-1, 1))]
        if lattice is not None:
            columns = columns + [ops.reshape(shifts, (-1, 3))]
        indices = xp.nonzero(ops.reshape(is_edge, (-1,)))
        return xp.concat([ops.cast(xp.take(each, indices, 0), ms.int64) for each in columns], 1)

    return edges_of


def _search(
    xp: LoopOps, dtype: ms.Type, working: ms.Type, most: int, is_exported: bool
) -> Callable[..., Tensor]:
    """Builds (x, cells [G, M, M], batch, each atom's cell index, radius) -> the rows of all chunks."""
    search_chunk, box_of = _chunk_search(xp, dtype, working, most), shift_box(xp, dtype, working, most)
    check, half = value_checks(xp, dtype, is_exported), Tensor(0.5, dtype)

    def bounds(batch_steps: Tensor, atoms: Tensor) -> tuple[Tensor, Tensor]:
        """For each atom, the first atom and the size of its system."""
        is_first = ops.logical_or(batch_steps != _ZERO, atoms == _ZERO)
        follows_one = ops.logical_and(is_first, atoms > _ZERO), xp.take(is_first, xp.arange(1), 0)
        starts, ends = xp.nonzero(is_first), xp.nonzero(xp.concat(follows_one, 0))
        owners = ops.cast(xp.cumsum(is_first), ms.int64) - _ONE
        return xp.take(starts, owners, 0), xp.take(ends - starts, owners, 0)

    def with_images(codes: Tensor, sides: Any) -> tuple[Tensor, Tensor]:
        """Decodes each candidate's number into a member, and three shifts that are centred on 0."""
        digits: list[Tensor] = []
        for side in [ops.cast(each, ms.int64) for each in sides[::-1]]:
            higher = xp.floor_divide(codes, side)
            digit = ops.cast(codes - higher * side, dtype) - ops.cast(side - _ONE, dtype) * half
            digits, codes = [ops.expand_dims(digit, 1)] + digits, higher
        return codes, xp.concat(digits, 1)

    def edge_rows(
        x: Tensor, cells: Tensor | None, batch: Tensor, cell_indices: Tensor, radius: Tensor
    ) -> Tensor:
        atoms = xp.row_indices(x)
        batch_steps = batch - xp.take(batch, atoms - ops.cast(atoms > _ZERO, ms.int64), 0)
        starts, sizes = bounds(batch_steps, atoms)
        width, lattice, sides, is_regular = xp.max(ops.cast(sizes, dtype)), None, None, None
        if cells is not None:
            lattice, sides, is_regular = box_of(cells, ops.cast(radius, dtype))
            width = width * sides[0] * sides[1] * sides[2]
            x = xp.take(xp.pad(x, -1, 2, 0.0), xp.arange(3), 1)
        width = check(x, cell_indices, batch_steps, lattice, is_regular, radius, width)
        candidates: Any = xp.arange(width, ms.int64), None
        if cells is not None:
            candidates = with_images(candidates[0], sides)
        count = ops.scalar_to_tensor(length(x, -2), ms.int64)
        height = xp.floor_divide(candidates_per_chunk(length(x, -1)), width) + _ONE
        operands = x, (starts, sizes, cell_indices), candidates, lattice, radius
        found, done = search_chunk(xp.arange(ops.minimum(height, count), ms.int64), *operands), height
        while count > done:
            centres = xp.arange(ops.minimum(height, count - done), ms.int64) + done
            found, done = xp.concat((found, search_chunk(centres, *operands)), 0), done + height
        return found

    return edge_rows


def radius_graph(route: Route, metric: Metric, options: EdgeOptions) -> Function:
    xp = route.require_loops(NAME, "Build the graph outside the network, and pass the edges in.")
    route.check(metric)
    working, out_dtype, dtype = metric.working_dtype, metric.out_dtype, xp.widest_dtype(metric.working_dtype)
    search = _search(
        xp, dtype, working, min(options.max_neighbours, MOST_CANDIDATES), bool(route.context.export)
    )
    lengths = edge_lengths(route.context, xp, dtype, metric)
    zero, one, two = Tensor(0, dtype), Tensor([1], dtype), Tensor(2, ms.int64)
    # Positions need rescaling only if there is no wider dtype, which would hold any square.
    unit_of = unit_of_length(xp, dtype) if dtype == working else None

    def column(found: Tensor, index: int) -> Tensor:
        return ops.reshape(xp.take(found, xp.arange(1) + index, 1), (-1,))

    def edge_list(x: Tensor, cell: Tensor | None, batch: Tensor | None, radius: Any) -> Any:
        features = length(x, -1)
        if is_static(x) and x.shape[0] == 0:
            no_shifts = None if cell is None else ops.zeros((0, features), ms.int32)
            return ops.zeros((2, 0), ms.int64), ops.zeros((0,), out_dtype), no_shifts
        if is_static(x) and features == 0:
            x = ops.zeros((x.shape[0], 1), x.dtype)
        batch = xp.row_indices(x) * _ZERO if batch is None else batch
        cells, cell_indices = None, batch
        if cell is not None:
            cells = ops.stop_gradient(ops.reshape(ops.cast(cell, dtype), (-1, features, features)))
            # A select, since MindSpore never finishes simplifying a product of constant products.
            cell_indices = ops.select(ops.scalar_to_tensor(cell.ndim, ms.int64) > two, batch, _ZERO)
        positions = ops.stop_gradient(ops.cast(x, dtype))
        limit = ops.stop_gradient(as_float_scalar(radius, working))
        unit = one if unit_of is None else ops.stop_gradient(unit_of(positions, cells, limit))
        if unit_of is not None:
            positions, cells, limit = positions / unit, None if cells is None else cells / unit, limit / unit
        found = ops.stop_gradient(search(positions, cells, batch, cell_indices, limit))
        neighbours, centres = column(found, 0), column(found, 1)
        is_kept, shifts = neighbours != centres, None
        if cell is not None:
            shifts = ops.cast(xp.take(found, xp.arange(features) + 2, 1), dtype)
            is_kept = ops.logical_or(is_kept, _sums(xp, ops.abs(shifts)) > zero)
        kept = ops.stop_gradient(xp.nonzero(is_kept))
        edges = xp.take(xp.concat((ops.expand_dims(neighbours, 0), ops.expand_dims(centres, 0)), 0), kept, 1)
        y = lengths(x, cell, neighbours, centres, xp.take(cell_indices, centres, 0), shifts, kept, unit)
        shifts = None if shifts is None else ops.stop_gradient(xp.take(ops.cast(shifts, ms.int32), kept, 0))
        return ops.stop_gradient(edges), y, shifts

    return edge_list
