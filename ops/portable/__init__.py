"""The route of MindSpore's own primitives, for export and for devices that have no kernel here."""

from ..composite.batches import on_stacks
from ..composite.differences import pairwise
from ..composite.route import Route
from ..framework.context import Context
from .norms import condensed_norms, has_product, norms
from .verbs import PortableVerbs


def route(context: Context) -> Route:
    return Route(context, PortableVerbs(context), norms, condensed_norms, pairwise, has_product, on_stacks)
