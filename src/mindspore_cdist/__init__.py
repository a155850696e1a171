"""Fast, exact pairwise distances and nearest neighbours for MindSpore."""

from . import distributed, patched
from ._ops.cdist import Cdist, cdist
from ._ops.diagflat import DiagFlat, diagflat
from ._ops.floor_divide import FloorDiv, floor_divide, floor_divide_
from ._ops.nearest import nearest
from ._ops.pdist import Pdist, pdist
from ._ops.route import portable
from ._patch import is_patched, patch, unpatch

__all__ = [
    "Cdist",
    "DiagFlat",
    "FloorDiv",
    "Pdist",
    "cdist",
    "diagflat",
    "distributed",
    "floor_divide",
    "floor_divide_",
    "is_patched",
    "nearest",
    "patch",
    "patched",
    "pdist",
    "portable",
    "unpatch",
]
