"""The route to CANN's kernels."""

from ..composite.route import Route
from . import matrix, verbs
from .blocks import on_stacks, pairwise
from .cdist import norms, pull_of_norms
from .diagflat import diagflat
from .floor_divide import floor_divide, floor_divide_
from .pdist import condensed_norms

ROUTE = Route(
    verbs,
    norms,
    condensed_norms,
    pairwise,
    matrix.has_product,
    on_stacks,
    matrix.require_dtypes,
    pull_of_norms,
    softmin_terms=1,
    keeps_float64=False,
)

__all__ = ["ROUTE", "diagflat", "floor_divide", "floor_divide_"]
