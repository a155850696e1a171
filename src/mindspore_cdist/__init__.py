"""Fast, exact pairwise distances and nearest neighbours for MindSpore.

The examples in the docstrings follow ``import mindspore as ms`` and ``import mindspore_cdist as mc``.
"""

from importlib.metadata import version as _version

from . import _old_pickles, distributed, patched
from ._load import load
from ._ops.ball_query import ball_query
from ._ops.cdist import Cdist, cdist
from ._ops.diagflat import DiagFlat, diagflat
from ._ops.edge_vectors import edge_vectors
from ._ops.farthest_points import farthest_points
from ._ops.floor_divide import FloorDiv, floor_divide, floor_divide_
from ._ops.framework.context import portable
from ._ops.framework.gradient_sums import register_bfloat16_sum as _register_bfloat16_sum
from ._ops.gather import gather, segment_sum
from ._ops.nearest import nearest
from ._ops.pdist import Pdist, pdist
from ._ops.radius_graph import radius_graph
from ._ops.softmin import softmin
from ._patch import is_patched, patch, unpatch

__version__ = _version("mindspore-cdist")

_old_pickles.keep_loading()
_register_bfloat16_sum()

__all__ = [
    "Cdist",
    "DiagFlat",
    "FloorDiv",
    "Pdist",
    "ball_query",
    "cdist",
    "diagflat",
    "distributed",
    "edge_vectors",
    "farthest_points",
    "floor_divide",
    "floor_divide_",
    "gather",
    "is_patched",
    "load",
    "nearest",
    "patch",
    "patched",
    "pdist",
    "portable",
    "radius_graph",
    "segment_sum",
    "softmin",
    "unpatch",
]
