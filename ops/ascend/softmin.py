"""softmin on CANN: elementwise operators over parts of cdist."""

from __future__ import annotations

from ..._infer.distance import Metric
from ..framework import Function
from ..portable.softmin import in_parts
from . import matrix
from .cdist import cdist
from .primitives import ASCEND


def softmin(metric: Metric, exclude_self: bool) -> Function:
    matrix.require_dtypes("Softmin", metric)
    return in_parts(ASCEND, cdist, metric, exclude_self)
