"""The operators on CANN's kernels. Each builder takes frozen settings and returns a function of tensors."""

from .cdist import cdist
from .diagflat import diagflat
from .floor_divide import floor_divide, floor_divide_
from .nearest import nearest
from .pdist import pdist
from .softmin import softmin

__all__ = ["cdist", "diagflat", "floor_divide", "floor_divide_", "nearest", "pdist", "softmin"]
