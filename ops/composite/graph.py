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
from ..framework import Function, callers
from ..framework.scalar import as_float_scalar
from .common import is_static, length, widest_dtype
from .edges import edge_lengths, edge_vectors
from .lattice import shift_box
from .route import Route, Verbs
from .sizes import candidates_in_a_turn

_ZERO, _ONE = Tensor(0, ms.int64), Tensor(1, ms.int64)
_MOST_CANDIDATES = 2.0**28  # Of one centre.


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _can_raise() -> bool:
    """An exported file cannot call Python."""
    return callers.export() is None


def _checked(verbs: Verbs, dtype: Any) -> Function:
    """Builds a function of the operands and of what the box shows, which raises if they are bad."""
    zero, most = Tensor(0, ms.int32), Tensor(_MOST_CANDIDATES, dtype)

    def holds(flags: Tensor) -> Tensor:
        return verbs.count_true(ops.logical_not(flags)) == zero

    def run(x: Tensor, batch: Tensor, steps: Tensor, cells: Any, is_regular: Any, candidates: Tensor) -> None:
        if not holds(x - x == ops.cast(zero, dtype)):
            raise ValueError("For 'RadiusGraph', every position in 'x' must be finite.")
        if not holds(steps >= _ZERO):
            raise ValueError("For 'RadiusGraph', 'batch' must be sorted.")
        if cells is not None:
            if not holds(ops.logical_and(batch >= _ZERO, batch < ops.scalar_to_tensor(cells, ms.int64))):
                raise ValueError("For 'RadiusGraph', 'batch' must be in [0, G), for G cells.")
            if not holds(is_regular):
                raise ValueError("For 'RadiusGraph', 'cell' must be finite and not singular.")
        if not holds(most > candidates):
            raise ValueError(
                "For 'RadiusGraph', a centre's candidates must fit in memory. Use a smaller 'radius'."
            )

    return run


def radius_graph(route: Route, metric: Metric, graphs: Graphs) -> Function:
    if not route.has_loops:
        raise NotImplementedError(
            f"For '{NAME}', ONNX export is not available, since MindSpore cannot write its loop. "
            "Build the graph outside the network, and pass the edges in."
        )
    route.check(metric)
    verbs, working, out_dtype, most = route.verbs, metric.working_dtype, metric.out_dtype, graphs.most
    dtype = widest_dtype(working)
    moved, lengths, box_of, check = (
        edge_vectors(verbs),
        edge_lengths(verbs, dtype, out_dtype),
        shift_box(verbs, dtype),
        _checked(verbs, dtype),
    )
    infinity, half = Tensor(math.inf, working), Tensor(0.5, dtype)

    def at(x: Tensor, indices: Tensor) -> Tensor:
        return verbs.taken(x, indices, 0)

    def first(x: Tensor) -> Tensor:
        return at(x, ops.reshape(_ZERO, (1,)))

    def bounds(steps: Tensor, atoms: Tensor) -> tuple[Tensor, Tensor]:
        """Of each atom's graph: its first atom, and its size."""
        is_first = ops.logical_or(steps != _ZERO, atoms == _ZERO)
        starts = verbs.true_places(is_first)
        ends = verbs.true_places(verbs.joined((ops.logical_and(is_first, atoms > _ZERO), first(is_first)), 0))
        owners = ops.cast(verbs.running_count(is_first), ms.int64) - _ONE
        return at(starts, owners), at(ends - starts, owners)

    def nearest(scores: Tensor, columns: Tensor) -> Tensor:
        """Flags the highest few of each row, with ties in order."""
        best, places = verbs.stable_top(scores, most + 1)
        best, places = [verbs.taken(each, verbs.counting(1) + most, 1) for each in (best, places)]
        return ops.logical_or(scores > best, ops.logical_and(scores == best, places >= columns))

    def of_turn(centres: Tensor, x: Tensor, graph: Any, columns: Any, box: Any, radius: Tensor) -> Tensor:
        """Rows of a neighbour, a centre and a shift."""
        (starts, sizes, numbers), (members, images) = graph, columns
        own, count = ops.expand_dims(centres, 1), ops.expand_dims(at(sizes, centres), 1)
        neighbours = ops.expand_dims(at(starts, centres), 1) + members * ops.cast(count > members, ms.int64)
        others = ops.reshape(at(x, ops.reshape(neighbours, (-1,))), neighbours.shape + (length(x, -1),))
        differences, cells, shifts = others - ops.expand_dims(at(x, centres), 1), None, None
        is_own, is_candidate = neighbours == own, count > members
        if box is not None:
            cells, duals = [ops.expand_dims(at(each, at(numbers, centres)), 1) for each in box]
            coordinates = ops.squeeze(verbs.total(ops.expand_dims(differences, 2) * duals, -1), -1)
            shifts = images - ops.floor(coordinates + half)
            repeats = ops.squeeze(verbs.total(ops.abs(duals), -1), -1) > half - half
            strays = ops.squeeze(
                verbs.total(ops.abs(shifts) * ops.cast(ops.logical_not(repeats), dtype), -1), -1
            )
            is_candidate = ops.logical_and(is_candidate, half > strays)
            is_own = ops.logical_and(is_own, half > ops.squeeze(verbs.total(ops.abs(shifts), -1), -1))
        v = moved(differences, shifts, cells)
        distances = ops.cast(ops.squeeze(verbs.root(verbs.total(v * v, -1)), -1), working)
        is_edge = ops.logical_and(is_candidate, radius >= distances)
        if most > 0 and length(distances, -1) > most + 1:
            scores = ops.select(is_edge, ops.select(is_own, infinity, -distances), -infinity)
            is_edge = ops.logical_and(is_edge, nearest(scores, verbs.counting(length(scores, -1), ms.int64)))
        places = verbs.true_places(ops.reshape(is_edge, (-1,)))
        ends = [
            ops.reshape(at(ops.reshape(each, (-1,)), places), (-1, 1))
            for each in (neighbours, own + neighbours * _ZERO)
        ]
        if box is None:
            return verbs.joined(ends, 1)
        return verbs.joined(ends + [ops.cast(at(ops.reshape(shifts, (-1, 3)), places), ms.int64)], 1)

    def search(x: Tensor, cell: Any, batch: Tensor, numbers: Tensor, radius: Tensor) -> Tensor:
        atoms = verbs.row_numbers(x)
        steps = batch - at(batch, atoms - ops.cast(atoms > _ZERO, ms.int64))
        starts, sizes = bounds(steps, atoms)
        widest = verbs.largest(ops.cast(sizes, dtype))
        box, sides, is_regular = (None, None, None) if cell is None else box_of(cell, ops.cast(radius, dtype))
        candidates = widest if cell is None else widest * sides[0] * sides[1] * sides[2]
        if _can_raise():
            check(x, numbers, steps, None if cell is None else length(cell, -3), is_regular, candidates)
        width = ops.cast(candidates, ms.int64)
        members, images = verbs.counting_to(width), None
        if cell is not None:
            digits = []
            for side in [ops.cast(each, ms.int64) for each in sides[::-1]]:
                higher = verbs.floor_quotient(members, side)
                digits, members = (
                    [ops.cast(members + members - (higher + higher + _ONE) * side + _ONE, dtype) * half]
                    + digits,
                    higher,
                )
            images = verbs.joined([ops.expand_dims(digit, 1) for digit in digits], 1)
            x = verbs.taken(verbs.padded(x, -1, 2, 0.0), verbs.counting(3), 1)
        count, height = (
            ops.scalar_to_tensor(length(x, -2), ms.int64),
            verbs.floor_quotient(candidates_in_a_turn(length(x, -1)), width) + _ONE,
        )
        operands = x, (starts, sizes, numbers), (members, images), box, radius
        found, done = of_turn(verbs.counting_to(ops.minimum(height, count)), *operands), height
        while count > done:
            found = verbs.joined(
                (found, of_turn(verbs.counting_to(ops.minimum(height, count - done)) + done, *operands)), 0
            )
            done = done + height
        return found

    def run(x: Tensor, cell: Tensor | None, batch: Tensor | None, radius: Any) -> Any:
        features = length(x, -1)
        if is_static(x) and x.shape[0] == 0:
            no_shifts = None if cell is None else ops.zeros((0, features), ms.int32)
            return ops.zeros((2, 0), ms.int64), ops.zeros((0,), out_dtype), no_shifts
        batch = verbs.row_numbers(x) * _ZERO if batch is None else batch
        cells = (
            None
            if cell is None
            else ops.stop_gradient(ops.reshape(ops.cast(cell, dtype), (-1, features, features)))
        )
        numbers = (
            batch
            if cell is None
            else batch * ops.cast(ops.scalar_to_tensor(cell.ndim, ms.int64) > _ONE + _ONE, ms.int64)
        )
        found = ops.stop_gradient(
            search(
                ops.stop_gradient(ops.cast(x, dtype)),
                cells,
                batch,
                numbers,
                ops.stop_gradient(as_float_scalar(radius, working)),
            )
        )
        neighbours, centres = [
            ops.reshape(verbs.taken(found, verbs.counting(1) + i, 1), (-1,)) for i in (0, 1)
        ]
        is_kept, shifts = neighbours != centres, None
        if cell is not None:
            shifts = ops.cast(verbs.taken(found, verbs.counting(features) + 2, 1), ms.int32)
            is_kept = ops.logical_or(
                is_kept, ops.reshape(verbs.total(ops.abs(ops.cast(shifts, dtype)), 1), (-1,)) > half
            )
        kept = ops.stop_gradient(verbs.true_places(is_kept))
        edges = verbs.taken(
            verbs.joined((ops.expand_dims(neighbours, 0), ops.expand_dims(centres, 0)), 0), kept, 1
        )
        y = lengths(
            x,
            cell,
            (
                neighbours,
                centres,
                at(numbers, centres),
                None if cell is None else ops.cast(shifts, dtype),
                kept,
            ),
        )
        return ops.stop_gradient(edges), y, None if cell is None else ops.stop_gradient(at(shifts, kept))

    return run
