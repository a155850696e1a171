"""The operators from MindSpore's own primitives, for export and for devices that have no kernel here.

Each builder takes frozen settings and returns a function of tensors. Their constants are tensors, since a
Python float is narrowed to float32.
"""

from .diagflat import diagflat
from .distance import cdist, cdist_by_differences, pdist
from .floor_divide import floor_divide
from .nearest import nearest
from .softmin import softmin

__all__ = ["cdist", "cdist_by_differences", "diagflat", "floor_divide", "nearest", "pdist", "softmin"]
