"""radius_graph, in a loop over a few centres at a time.

Each centre meets as many candidates as any needs: the atoms of the largest graph, times a box of shifts round
each one's nearest image. Until the end every centre is its own neighbour, so that no tensor is empty.
"""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.graph import NAME, Graphs
from ..._infer.metric import Metric
from ..framework import Function
from ..framework.scalar import as_float_scalar
from .common import is_static, length
from .edges import edge_lengths, edge_vectors, unit_of_length
from .graph_checks import MOST_CANDIDATES, graph_check
from .lattice import shift_box
from .route import Route, Verbs
from .sizes import candidates_in_a_turn

_ZERO, _ONE = Tensor(0, ms.int64), Tensor(1, ms.int64)


def _at(verbs: Verbs, x: Tensor, indices: Tensor) -> Tensor:
    return verbs.taken(x, indices, 0)


def _sums(verbs: Verbs, x: Tensor) -> Tensor:
    return ops.squeeze(verbs.total(x, -1), -1)


def _turn(verbs: Verbs, dtype: Any, working: Any, most: int) -> Function:
    """Builds a function of some centres, which gives a row for each edge: its neighbour, centre and shift.

    A candidate is a ``member`` of the centre's graph, moved by one of the ``images``.
    """
    moved, infinity = edge_vectors(verbs), Tensor(math.inf, working)
    zero, half = Tensor(0, dtype), Tensor(0.5, dtype)

    def of_centres(x: Tensor, centres: Tensor) -> Tensor:
        return ops.expand_dims(_at(verbs, x, centres), 1)

    def are_nearest(scores: Tensor) -> Tensor:
        """Flags the highest few of each row, with ties in order."""
        best, places = [
            verbs.taken(x, verbs.counting(1) + most, 1) for x in verbs.stable_top(scores, most + 1)
        ]
        columns = verbs.counting(length(scores, -1), ms.int64)
        return ops.logical_or(scores > best, ops.logical_and(scores == best, places >= columns))

    def run(centres: Tensor, x: Tensor, graphs: Any, candidates: Any, box: Any, radius: Tensor) -> Tensor:
        (starts, sizes, numbers), (members, images) = graphs, candidates
        own, is_candidate = ops.expand_dims(centres, 1), of_centres(sizes, centres) > members
        neighbours = of_centres(starts, centres) + members * ops.cast(is_candidate, ms.int64)
        others = _at(verbs, x, ops.reshape(neighbours, (-1,)))
        differences = ops.reshape(others, neighbours.shape + (length(x, -1),)) - of_centres(x, centres)
        is_own, cells, shifts = neighbours == own, None, None
        if box is not None:
            cells, duals = [of_centres(each, _at(verbs, numbers, centres)) for each in box]
            shifts = images - ops.floor(_sums(verbs, ops.expand_dims(differences, 2) * duals) + half)
            is_open = ops.cast(_sums(verbs, ops.abs(duals)) == zero, dtype)  # It does not repeat.
            is_candidate = ops.logical_and(is_candidate, _sums(verbs, ops.abs(shifts) * is_open) == zero)
            is_own = ops.logical_and(is_own, _sums(verbs, ops.abs(shifts)) == zero)
        vectors = moved(differences, shifts, cells)
        distances = ops.cast(verbs.root(_sums(verbs, vectors * vectors)), working)
        is_edge = ops.logical_and(is_candidate, radius >= distances)
        if most > 0 and length(distances, -1) > most + 1:
            scores = ops.select(is_edge, ops.select(is_own, infinity, -distances), -infinity)
            is_edge = ops.logical_and(is_edge, are_nearest(scores))
        columns = [ops.reshape(neighbours, (-1, 1)), ops.reshape(own + neighbours * _ZERO, (-1, 1))]
        if box is not None:
            columns = columns + [ops.reshape(shifts, (-1, 3))]
        places = verbs.true_places(ops.reshape(is_edge, (-1,)))
        return verbs.joined([ops.cast(_at(verbs, each, places), ms.int64) for each in columns], 1)

    return run


def _search(route: Route, dtype: Any, working: Any, most: int) -> Function:
    """Builds (x, cells [G, M, M], batch, each atom's cell, radius) -> the rows of every turn."""
    verbs = route.verbs
    turn, box_of = _turn(verbs, dtype, working, most), shift_box(verbs, dtype, working, most)
    check, half = graph_check(route, dtype), Tensor(0.5, dtype)

    def bounds(steps: Tensor, atoms: Tensor) -> tuple[Tensor, Tensor]:
        """Of each atom's graph: its first atom, and its size."""
        is_first = ops.logical_or(steps != _ZERO, atoms == _ZERO)
        follows_one = ops.logical_and(is_first, atoms > _ZERO), _at(verbs, is_first, verbs.counting(1))
        starts, ends = verbs.true_places(is_first), verbs.true_places(verbs.joined(follows_one, 0))
        owners = ops.cast(verbs.running_count(is_first), ms.int64) - _ONE
        return _at(verbs, starts, owners), _at(verbs, ends - starts, owners)

    def with_images(numbers: Tensor, sides: Any) -> tuple[Tensor, Tensor]:
        """Reads each number as a member and three digits, which are centred on 0."""
        digits: list[Tensor] = []
        for side in [ops.cast(each, ms.int64) for each in sides[::-1]]:
            higher = verbs.floor_quotient(numbers, side)
            digit = ops.cast(numbers - higher * side, dtype) - ops.cast(side - _ONE, dtype) * half
            digits, numbers = [ops.expand_dims(digit, 1)] + digits, higher
        return numbers, verbs.joined(digits, 1)

    def run(x: Tensor, cells: Tensor | None, batch: Tensor, numbers: Tensor, radius: Tensor) -> Tensor:
        atoms = verbs.row_numbers(x)
        steps = batch - _at(verbs, batch, atoms - ops.cast(atoms > _ZERO, ms.int64))
        starts, sizes = bounds(steps, atoms)
        width, box, sides, is_regular = verbs.largest(ops.cast(sizes, dtype)), None, None, None
        if cells is not None:
            box, sides, is_regular = box_of(cells, ops.cast(radius, dtype))
            width = width * sides[0] * sides[1] * sides[2]
            x = verbs.taken(verbs.padded(x, -1, 2, 0.0), verbs.counting(3), 1)
        width = check(x, numbers, steps, box, is_regular, radius, width)
        candidates: Any = verbs.counting_to(width), None
        if cells is not None:
            candidates = with_images(candidates[0], sides)
        count = ops.scalar_to_tensor(length(x, -2), ms.int64)
        height = verbs.floor_quotient(candidates_in_a_turn(length(x, -1)), width) + _ONE
        operands = x, (starts, sizes, numbers), candidates, box, radius
        found, done = turn(verbs.counting_to(ops.minimum(height, count)), *operands), height
        while count > done:
            centres = verbs.counting_to(ops.minimum(height, count - done)) + done
            found, done = verbs.joined((found, turn(centres, *operands)), 0), done + height
        return found

    return run


def radius_graph(route: Route, metric: Metric, graphs: Graphs) -> Function:
    if not route.has_loops:
        raise NotImplementedError(
            f"For '{NAME}', ONNX export is not available, since MindSpore cannot write its loop. "
            "Build the graph outside the network, and pass the edges in."
        )
    route.check(metric)
    verbs, working, out_dtype = route.verbs, metric.working_dtype, metric.out_dtype
    dtype = verbs.widest_dtype(working)
    search, lengths = (
        _search(route, dtype, working, min(graphs.most, MOST_CANDIDATES)),
        edge_lengths(route, dtype, working, out_dtype),
    )
    zero, one, two = Tensor(0, dtype), Tensor([1], dtype), Tensor(2, ms.int64)
    # A wider dtype has room for any square.
    unit_of = unit_of_length(verbs, dtype) if dtype == working else None

    def column(found: Tensor, place: int) -> Tensor:
        return ops.reshape(verbs.taken(found, verbs.counting(1) + place, 1), (-1,))

    def run(x: Tensor, cell: Tensor | None, batch: Tensor | None, radius: Any) -> Any:
        features = length(x, -1)
        if is_static(x) and x.shape[0] == 0:
            no_shifts = None if cell is None else ops.zeros((0, features), ms.int32)
            return ops.zeros((2, 0), ms.int64), ops.zeros((0,), out_dtype), no_shifts
        if is_static(x) and features == 0:
            x = ops.zeros((x.shape[0], 1), x.dtype)
        batch = verbs.row_numbers(x) * _ZERO if batch is None else batch
        cells, numbers = None, batch
        if cell is not None:
            cells = ops.stop_gradient(ops.reshape(ops.cast(cell, dtype), (-1, features, features)))
            # Not a product: if the batch is a constant product too, MindSpore simplifies them for ever.
            numbers = ops.select(ops.scalar_to_tensor(cell.ndim, ms.int64) > two, batch, _ZERO)
        positions, limit = (
            ops.stop_gradient(ops.cast(x, dtype)),
            ops.stop_gradient(as_float_scalar(radius, working)),
        )
        unit = one if unit_of is None else ops.stop_gradient(unit_of(positions, cells, limit))
        if unit_of is not None:
            positions, cells, limit = positions / unit, None if cells is None else cells / unit, limit / unit
        found = ops.stop_gradient(search(positions, cells, batch, numbers, limit))
        neighbours, centres = column(found, 0), column(found, 1)
        is_kept, shifts = neighbours != centres, None
        if cell is not None:
            shifts = ops.cast(verbs.taken(found, verbs.counting(features) + 2, 1), dtype)
            is_kept = ops.logical_or(is_kept, _sums(verbs, ops.abs(shifts)) > zero)
        kept = ops.stop_gradient(verbs.true_places(is_kept))
        edges = verbs.taken(
            verbs.joined((ops.expand_dims(neighbours, 0), ops.expand_dims(centres, 0)), 0), kept, 1
        )
        y = lengths(x, cell, neighbours, centres, _at(verbs, numbers, centres), shifts, kept, unit)
        shifts = None if cell is None else ops.stop_gradient(_at(verbs, ops.cast(shifts, ms.int32), kept))
        return ops.stop_gradient(edges), y, shifts

    return run
