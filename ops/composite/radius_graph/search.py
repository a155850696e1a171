"""Measures the rows of candidates, a chunk at a time, and keeps the edges."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..array_ops import LoopOps
from ..common import length
from ..route import Route
from ..sizes import candidates_per_chunk
from .rows import indices

_ZERO, _ONE = Tensor([0], ms.int32), Tensor([1], ms.int32)
_AS_NEIGHBOUR, _AS_CENTRE = Tensor([[[1]], [[0]]], ms.int32), Tensor([[[0]], [[1]]], ms.int32)


def _nearest_in_rows(xp: LoopOps, working: ms.Type, most: int) -> Callable[[Tensor, Tensor], Tensor]:
    """Builds (lengths, is_edge) -> the flags of each row's `most` shortest edges. Ties go to the first."""
    no_edge, last = Tensor(-math.inf, working), Tensor([most - 1], ms.int32)

    def nearest(lengths: Tensor, is_edge: Tensor) -> Tensor:
        scores = ops.select(is_edge, -lengths, no_edge)
        worst, place = [xp.take(each, last, 1) for each in xp.stable_topk(scores, most)]
        is_early = ops.logical_and(scores == worst, place >= xp.arange(length(scores, -1), ms.int64))
        return ops.logical_and(is_edge, ops.logical_or(scores > worst, is_early))

    return nearest


def _nearest_of_centres(xp: LoopOps, most: int) -> Callable[[Tensor, Tensor], Tensor]:
    """Builds (lengths, sorted centres) -> the indices of each centre's `most` shortest edges, likewise."""
    gap = Tensor(most, ms.int32)

    def nearest(lengths: Tensor, centres: Tensor) -> Tensor:
        by_length, places = xp.argsort(lengths), indices(xp, length(lengths, -1))
        order = xp.take(by_length, xp.argsort(ops.cast(xp.take(centres, by_length, 0), ms.float32)), 0)
        is_near = ops.logical_or(
            gap > places, xp.take(centres, ops.maximum(places - gap, _ZERO), 0) != centres
        )
        return xp.nonzero(xp.index_add(places * _ZERO, order, ops.cast(is_near, ms.int32)) > _ZERO)

    return nearest


def _chunk_search(
    route: Route, xp: LoopOps, working: ms.Type, most: int, merges_rows: bool
) -> Callable[..., Any]:
    """Builds a search of some rows, which gives their edges, lengths and any shifts."""
    row_distances = route.row_distances()
    in_rows, of_centres = _nearest_in_rows(xp, working, most), _nearest_of_centres(xp, most)

    def edges_of(
        chunk: Tensor, shared: Tensor, x: Tensor, lattice: Any, images: Any, radius: Tensor, *rows: Tensor
    ) -> Any:
        (atoms, positions, fractions, own), (centres, firsts, ends, columns) = images, rows
        centres, features = xp.take(centres, chunk, 0), length(x, -1)
        places = ops.expand_dims(xp.take(firsts, shared, 0), 1) + columns
        is_image = ops.expand_dims(xp.take(ends, shared, 0), 1) > places
        is_other = ops.expand_dims(xp.take(own, centres, 0), 1) != places
        picks, shape = ops.reshape(ops.select(is_image, places, _ZERO), (-1,)), (-1, length(columns, -1))
        others = ops.reshape(xp.take(positions, picks, 0), places.shape + (1, features))
        differences, shifts = others - ops.reshape(xp.take(x, centres, 0), (-1, 1, 1, features)), None
        if lattice is None:
            lengths = ops.sqrt(xp.sum(xp.square(differences), -1))
        else:
            cells, origins = [ops.expand_dims(xp.take(each, centres, 0), 1) for each in lattice]
            shifts = ops.floor(origins - ops.reshape(xp.take(fractions, picks, 0), shape + (3,)))
            lengths = row_distances(differences, xp.sum(ops.expand_dims(shifts, 3) * -cells, 2))
        lengths = ops.cast(ops.reshape(lengths, shape), working)
        is_edge = ops.logical_and(ops.logical_and(is_image, is_other), radius >= lengths)
        if most > 0 and length(columns, -1) > most:
            is_edge = in_rows(lengths, is_edge)
        neighbours = ops.reshape(xp.take(atoms, picks, 0), shape)
        pairs = ops.reshape(neighbours * _AS_NEIGHBOUR + ops.expand_dims(centres, 1) * _AS_CENTRE, (2, -1))
        lengths, kept = ops.reshape(lengths, (-1,)), xp.nonzero(ops.reshape(is_edge, (-1,)))
        if merges_rows and length(kept, -1) > most:
            # Counted from the chunk's first, centres are exact as float32 keys.
            keys = xp.take(ops.reshape(xp.take(pairs, _ONE, 0), (-1,)), kept, 0) - xp.take(centres, _ZERO, 0)
            kept = xp.take(kept, of_centres(xp.take(lengths, kept, 0), keys), 0)
        shifts = None if shifts is None else xp.take(ops.reshape(shifts, (-1, 3)), kept, 0)
        return xp.take(pairs, kept, 1), xp.take(lengths, kept, 0), shifts

    return edges_of


def edge_search(
    route: Route, xp: LoopOps, working: ms.Type, most: int, has_batch: bool
) -> Callable[..., Any]:
    """Builds (x, lattice, images, radius, *rows) -> int32 edges, their lengths, and float shifts or None."""
    merges_rows, is_eager = has_batch and most > 0, route.context.is_eager
    edges_of = _chunk_search(route, xp, working, most, merges_rows)

    def joined(*chunks: Any) -> Any:
        shifts = None if chunks[0][2] is None else xp.concat([each[2] for each in chunks], 0)
        return xp.concat([each[0] for each in chunks], 1), xp.concat([each[1] for each in chunks], 0), shifts

    def end_of_chunk(done: int, height: int, centres: Tensor) -> int:
        """Cuts the remaining rows evenly, except that rows which are merged stay in one chunk.

        It avoids a minimum, since a loaded MindIR file loses a number that a branch returns.
        """
        left = length(centres, -1) - done
        stop = done + left // ((left - 1) // height + 1)
        if merges_rows:
            last = xp.take(centres, ops.reshape(ops.scalar_to_tensor(stop - 1, ms.int32), (1,)), 0)
            return length(xp.nonzero(last >= centres), -1)
        return stop

    def search(x: Tensor, lattice: Any, images: Any, radius: Tensor, *rows: Tensor) -> Any:
        (centres, firsts, ends), columns = rows[:3], indices(xp, rows[3])
        height = candidates_per_chunk(length(x, -1)) // length(columns, -1) + 1
        # Not one tuple: a graph would stack vectors of one dtype as it passes them, and fail.
        operands = x, lattice, images, radius, centres, firsts, ends, columns
        # The centres of a single system share one row of images, which is broadcast.
        done, shares = end_of_chunk(0, height, centres), length(firsts, -1)
        (edges, lengths, shifts), later = (
            edges_of(indices(xp, done), indices(xp, (done - 1) % shares + 1), *operands),
            [],
        )
        while done < length(centres, -1):
            stop = end_of_chunk(done, height, centres)
            chunk = indices(xp, stop - done) + ops.scalar_to_tensor(done, ms.int32)
            shared = indices(xp, (stop - done - 1) % shares + 1) + ops.scalar_to_tensor(
                done % shares, ms.int32
            )
            found, done = edges_of(chunk, shared, *operands), stop
            if is_eager:
                later.append(found)
            else:  # A graph's loop cannot grow a list.
                edges, lengths, shifts = joined((edges, lengths, shifts), found)
        if is_eager:
            edges, lengths, shifts = joined((edges, lengths, shifts), *later)
        return edges, lengths, shifts

    return search
