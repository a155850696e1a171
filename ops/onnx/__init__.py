"""The route into an ONNX file, where every size is read when the file runs.

MindSpore compiles an export for the example's shapes, and writes those into any Reshape, Range or Slice.
"""

from functools import partial

from ..composite.differences import pairwise
from ..composite.route import Route
from ..framework.context import Context
from ..portable.norms import has_product
from .diagflat import diagflat
from .norms import condensed_norms, norms
from .product import guard_search
from .verbs import OnnxVerbs


def route(context: Context) -> Route:
    verbs = OnnxVerbs(context)
    return Route(
        context,
        verbs,
        norms,
        condensed_norms,
        pairwise,
        has_product,
        lambda function: function,  # Its product takes any batches as they are.
        has_loops=False,
        has_gradients=False,
        guard_search=partial(guard_search, verbs),
    )


__all__ = ["diagflat", "route"]
