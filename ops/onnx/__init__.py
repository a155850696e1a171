"""The operators in an ONNX file, where every size is read when the file runs.

MindSpore compiles an export for the example's shapes, and writes those into any Reshape, Range or Slice.
"""

from .diagflat import diagflat
from .distance import cdist, pdist
from .nearest import nearest
from .softmin import softmin

__all__ = ["cdist", "diagflat", "nearest", "pdist", "softmin"]
