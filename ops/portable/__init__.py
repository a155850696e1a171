"""The route of MindSpore's own primitives, for export and for devices that have no kernel here."""

from ..composite.batches import on_stacks
from ..composite.differences import pairwise
from ..composite.route import Route
from . import verbs
from .norms import condensed_norms, has_product, norms

ROUTE = Route(verbs, norms, condensed_norms, pairwise, has_product, on_stacks)
