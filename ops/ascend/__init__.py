"""The route to CANN's kernels."""

from functools import partial

from ..composite.route import Route
from ..framework.context import Context
from . import matrix
from .blocks import on_stacks, pairwise
from .cdist import norms, pull_of_norms
from .diagflat import diagflat
from .floor_divide import floor_divide, floor_divide_
from .pdist import condensed_norms
from .verbs import AscendVerbs


def route(context: Context) -> Route:
    verbs = AscendVerbs(context)
    return Route(
        context,
        verbs,
        norms,
        condensed_norms,
        pairwise,
        matrix.has_product,
        partial(on_stacks, verbs),
        matrix.require_dtypes,
        pull_of_norms,
        softmin_terms=1,
        keeps_float64=False,
    )


__all__ = ["diagflat", "floor_divide", "floor_divide_", "route"]
