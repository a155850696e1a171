"""Work on each query's distances, on a part of the queries at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mindspore import Tensor

from ..framework import Function
from .admission import Admission, admitted
from .common import is_static
from .metrics.measure import Measure
from .route import Verbs
from .sizes import count_parts


def parts(verbs: Verbs, measure: Measure, terms_per_pair: int) -> tuple[Function, Function]:
    """Builds two functions. A pair costs its user as much memory as ``terms_per_pair`` differences.

    (x1, x2, admission, tensors [..., P, n]) gives for each part its queries, its admission and its tensors.
    (queries, x2, admission) gives their distances and a mask.
    """
    matrix, multiplies, is_admitted = measure.matrix, measure.multiplies, admitted(verbs)

    def counts(x1: Tensor, x2: Tensor) -> Any:
        is_known = is_static(x1) and is_static(x2)
        return count_parts(x1.shape, x2.shape, multiplies(x1, x2), terms_per_pair) if is_known else (1, 1)

    def of_queries(x: Tensor | None, count: int) -> Sequence[Tensor | None]:
        is_shared = x is None or count == 1 or x.ndim < 2 or x.shape[-2] == 1
        return (x,) * count if is_shared else verbs.pieces(x, -2, count)

    def cut(x1: Tensor, x2: Tensor, admission: Admission, tensors: tuple[Tensor, ...]) -> list[Any]:
        (x2_mask, mask, own, radius), count = admission, counts(x1, x2)[0]
        queries, masks, owns = of_queries(x1, count), of_queries(mask, count), of_queries(own, count)
        radii, others = of_queries(radius, count), [of_queries(x, count) for x in tensors]
        return [
            (queries[i], (x2_mask, masks[i], owns[i], radii[i]), [each[i] for each in others])
            for i in range(len(queries))
        ]

    def measured(queries: Tensor, x2: Tensor, admission: Admission) -> tuple[Tensor, Tensor | None]:
        columns: list[Tensor] = []
        for rows in verbs.pieces(x2, -2, counts(queries, x2)[1]):
            columns.append(matrix(verbs.after(queries, columns[-1]) if columns else queries, rows))
        y = verbs.joined(columns, -1)
        return y, is_admitted(y, x2, admission)

    return cut, measured


def in_parts(verbs: Verbs, measure: Measure, reduce: Function, terms_per_pair: int = 1) -> Function:
    """Builds (x1, x2, admission, operands) -> ``reduce(distances, mask, *operands)``, for all queries.

    That is a tuple of tensors [..., P, n].
    """
    cut, measured = parts(verbs, measure, terms_per_pair)

    def run(x1: Tensor, x2: Tensor, admission: Admission, operands: tuple[Any, ...] = ()) -> Any:
        results: list[Any] = []
        for part in cut(x1, x2, admission, ()):
            queries = verbs.after(part[0], results[-1]) if results else part[0]
            results.append(reduce(*measured(queries, x2, part[1]), *operands))
        return tuple([verbs.joined([each[i] for each in results], -2) for i in range(len(results[0]))])

    return run
