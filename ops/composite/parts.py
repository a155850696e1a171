"""A reduction over each query's distances, on a part of the queries at a time."""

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


def in_parts(verbs: Verbs, measure: Measure, reduce: Function, terms_per_pair: int = 1) -> Function:
    """Builds (x1, x2, admission, operands) -> ``reduce(distances, mask, *operands)``, for all queries.

    That is a tuple of tensors [..., P, n]. A pair costs it as much memory as ``terms_per_pair`` differences.
    """
    matrix, has_product, is_admitted = measure.matrix, measure.has_product, admitted(verbs)

    def of_queries(x: Tensor | None, count: int) -> Sequence[Tensor | None]:
        is_shared = x is None or x.ndim < 2 or x.shape[-2] == 1
        return (x,) * count if is_shared else verbs.pieces(x, -2, count)

    def of_part(x1: Tensor, x2: Tensor, blocks: int, admission: Admission, operands: tuple[Any, ...]) -> Any:
        columns: list[Tensor] = []
        for rows in verbs.pieces(x2, -2, blocks):
            columns.append(matrix(verbs.after(x1, columns[-1]) if columns else x1, rows))
        y = verbs.joined(columns, -1)
        return reduce(y, is_admitted(y, x2, admission), *operands)

    def run(x1: Tensor, x2: Tensor, admission: Admission, operands: tuple[Any, ...] = ()) -> Any:
        count, blocks = 1, 1
        if is_static(x1) and is_static(x2):
            count, blocks = count_parts(
                x1.shape, x2.shape, has_product and verbs.can_multiply(x1, x2), terms_per_pair
            )
        if count == 1:
            return of_part(x1, x2, blocks, admission, operands)
        x2_mask, mask, own, radius = admission
        queries, masks, owns = verbs.pieces(x1, -2, count), of_queries(mask, count), of_queries(own, count)
        parts: list[Any] = []
        for i in range(count):
            part = verbs.after(queries[i], parts[-1][0]) if parts else queries[i]
            parts.append(of_part(part, x2, blocks, (x2_mask, masks[i], owns[i], radius), operands))
        return tuple([verbs.joined([part[i] for part in parts], -2) for i in range(len(parts[0]))])

    return run
