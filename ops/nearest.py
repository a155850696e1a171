"""The nearest rows of one tensor to each row of another, without the matrix of all distances."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor

from .._bprop import distance as bprop
from .._infer import distance as infer
from .._infer.tensor import UNKNOWN_SIZE, TensorSpec
from . import ascend, onnx, portable
from .cpu.distance import gradient_kernel, metric_attributes
from .cpu.kernel import Kernel
from .dispatch.operator import Operator
from .framework import Function, callers
from .framework.amp import mixed_precision
from .framework.compiler import entry_point, public

_KERNEL = Kernel(
    "Nearest", lambda forward: bprop.nearest(gradient_kernel(forward, "picked")), outputs=2, broadcasts=True
)


def _cpu(metric: infer.Metric, k: int) -> Function:
    search = _KERNEL.bind(**metric_attributes(metric), k=k)
    every_row = Tensor(True)

    def run(x1: Tensor, x2: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        distances, indices = search(x1, x2, every_row if mask is None else mask)
        return distances, indices

    return run


def _infer(x1: object, x2: object, *settings: object) -> tuple[tuple[infer.Metric, int], TensorSpec]:
    """In an ONNX file with dynamic axes, ``k`` may exceed the rows of the example."""
    if isinstance(x2, TensorSpec) and len(x2.shape) > 1 and x2.shape[-2] > 0 and callers.has_dynamic_axes():
        x2 = TensorSpec((*x2.shape[:-2], UNKNOWN_SIZE, x2.shape[-1]), x2.dtype)
    return infer.nearest(x1, x2, *settings)


_plan = Operator(
    "Nearest",
    _infer,
    cpu=_cpu,
    ascend=ascend.nearest,
    onnx=onnx.nearest,
    portable=portable.nearest,
    needs_one_dtype=True,
    saves_operands=True,
)


@entry_point
@public
def nearest(
    x1: Tensor,
    x2: Tensor,
    k: int = 1,
    p: float = 2.0,
    *,
    x2_mask: Tensor | None = None,
    squared: bool = False,
    out_dtype: ms.Type | None = None,
) -> tuple[Tensor, Tensor]:
    """For each row of ``x1``, the ``k`` nearest rows of ``x2``: a stable sort of `cdist`, with NaN last.

    Args:
        x1: ``[..., P, M]``, as for `cdist`.
        x2: ``[..., R, M]``, as for `cdist`.
        k: From 1 to ``R``.
        p: In [0, inf], as for `cdist`.
        x2_mask: Bools that broadcast to ``[..., R]``. Rows marked False are left out.
        squared: Skips the root. It needs ``p=2``.
        out_dtype: The distances' float dtype, if not the inputs'.

    Returns:
        Ascending distances and int64 indices, both ``[..., P, k]``. Places that stay empty hold inf and -1.
    """
    x1, x2 = mixed_precision(x1, x2)
    distances, indices = _plan(x1, x2, k, p, x2_mask, squared, out_dtype)(x1, x2, x2_mask)
    return distances, indices
