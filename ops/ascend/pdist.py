"""The p-norms' pdist on CANN. What aclnnPdist cannot do, or a product does sooner, comes from cdist."""

from __future__ import annotations

from functools import cache

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.metric import Metric
from ..composite.batches import stacked
from ..composite.route import Route, Verbs
from ..composite.triangle import above_diagonal
from ..framework import Function
from ..framework.custom import Aclnn, Signature
from . import matrix, platform
from .attach import Attach, Wanted
from .cdist import norms

PDIST = Signature("aclnnPdist", ("self",), (("p", "float"),))

_NO_X2 = Tensor([0], ms.float32)


def _pdist_gradients(verbs: Verbs, metric: Metric, _: Wanted) -> Function:
    gradients = matrix.gradients(verbs, metric, (True, True))

    def square(pairs: Tensor, places: Tensor, entries: int, side: int) -> Tensor:
        """Zeros below the diagonal, which add nothing."""
        zeros, values = mint.zeros((entries, side * side)), ops.reshape(pairs, (entries, places.shape[0]))
        return ops.reshape(mint.index_add(zeros, 1, places, values), (entries, side, side))

    def run(x: Tensor, no_x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
        rows = stacked(x, x.shape[:-2], False)
        entries, side, places = rows.shape[0], rows.shape[1], verbs.upper_places(rows)
        as_first, as_second = gradients(
            rows, rows, square(y, places, entries, side), square(dy, places, entries, side)
        )
        return ops.reshape(mint.add(as_first, as_second), x.shape), no_x2

    return run


@cache
def _kernel() -> Aclnn:
    def no_gradient(x: Tensor, p: float, y: Tensor, dy: Tensor) -> tuple[Tensor, float]:
        """As for aclnnCdist."""
        return mint.zeros_like(x), 0.0

    return Aclnn(PDIST, (ms.float32, ms.float16), no_gradient)


def condensed_norms(route: Route, metric: Metric) -> Function:
    verbs = route.verbs
    of_matrix = above_diagonal(verbs, norms(route._replace(has_gradients=False), metric))
    kernel = _kernel() if platform.has_pdist() and matrix.suits_cann(metric) else None
    attach, has_product = Attach(_pdist_gradients, route.context, metric), route.may_expand(metric)
    p = matrix.exponent(metric)

    def run(x: Tensor) -> Tensor:
        is_matrix = not ops.is_sequence_shape_unknown(x.shape) and x.ndim == 2
        if kernel is None or not is_matrix or (has_product and verbs.can_expand(x, x)):
            return attach(x, _NO_X2, of_matrix(x))
        return attach(x, _NO_X2, kernel(x, p))

    return run
