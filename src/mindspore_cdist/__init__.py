"""Fast, exact pairwise distances and nearest neighbours for MindSpore."""

from . import distributed
from ._ops.cdist import Cdist, cdist
from ._ops.nearest import nearest
from ._ops.pdist import Pdist, pdist
from ._ops.route import portable
from ._patch import is_patched, patch, unpatch

__all__ = [
    "Cdist",
    "Pdist",
    "cdist",
    "distributed",
    "is_patched",
    "nearest",
    "patch",
    "pdist",
    "portable",
    "unpatch",
]
