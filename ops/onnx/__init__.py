"""The route into an ONNX file, where every size is read when the file runs.

MindSpore compiles an export for the example's shapes, and writes those into any Reshape, Range or Slice.
"""

from ..composite.differences import pairwise
from ..composite.route import Route
from ..portable.norms import has_product
from . import verbs
from .diagflat import diagflat
from .norms import condensed_norms, norms
from .product import guard_search

# Its product takes any batches as they are.
ROUTE = Route(
    verbs,
    norms,
    condensed_norms,
    pairwise,
    has_product,
    lambda function: function,
    has_loops=False,
    has_gradients=False,
    guard_search=guard_search,
)

__all__ = ["ROUTE", "diagflat"]
