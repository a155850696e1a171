"""The p-norms' cdist on CANN."""

from __future__ import annotations

from mindspore import Tensor

from ..._infer.metric import Metric
from ..composite.batches import is_one_entry, on_stacks, stacked, unstacked
from ..composite.common import is_static
from ..composite.route import Route, Verbs
from ..framework import Function
from . import matrix, platform
from .attach import Attach, Wanted
from .blocks import is_one_launch


def _cdist_gradients(verbs: Verbs, metric: Metric, wanted: Wanted, is_tame: bool = False) -> Function:
    gradients = matrix.gradients(verbs, metric, wanted, is_tame)

    def run(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor | None, ...]:
        batch, as_one = y.shape[:-2], is_one_entry(x2)
        dx1, dx2 = gradients(*[stacked(each, batch, as_one) for each in (x1, x2, y, dy)])
        return (
            None if dx1 is None else unstacked(dx1, batch, as_one, x1),
            None if dx2 is None else unstacked(dx2, batch, as_one, x2),
        )

    return run


def pull_of_norms(route: Route, metric: Metric) -> Function:
    return _cdist_gradients(route.verbs, metric, (True, True), is_tame=metric.is_euclidean)


def norms(route: Route, metric: Metric) -> Function:
    verbs = route.verbs
    distances = on_stacks(matrix.distances(verbs, metric, route.needs_exact_squares))
    attach = Attach(_cdist_gradients, route.context, metric)
    launch = matrix.one_launch(metric) if platform.has_cdist() and matrix.suits_cann(metric) else None
    has_product = matrix.suits_a_product(metric)

    def measured(x1: Tensor, x2: Tensor) -> Tensor:
        is_small = is_static(x1) and is_static(x2) and is_one_launch(x1.shape, x2.shape)
        if launch is not None and is_small and not (has_product and verbs.can_expand(x1, x2)):
            return launch(x1, x2)  # Without the copies that a change of rank costs.
        return distances(x1, x2)

    def with_gradients(x1: Tensor, x2: Tensor) -> Tensor:
        return attach(x1, x2, measured(x1, x2))

    return with_gradients if route.has_gradients else measured
