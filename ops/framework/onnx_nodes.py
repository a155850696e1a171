"""Standard ONNX nodes that MindSpore's exporter has no primitive for, or would write with fixed sizes.

The exporter writes a Custom as the node that ``reg_op_name`` names. The node never runs in MindSpore, and its
declared shape is only that of the export's example.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..._infer.tensor import Shape


@ops.constexpr
def integers(values: int | tuple[int, ...]) -> Tensor:
    return Tensor(np.array(values, np.int64))


def node(kind: str, shape: Shape, dtype: Any, *inputs: Tensor) -> Tensor:
    return _primitive(kind, shape, dtype, len(inputs))(*inputs)


@ops.constexpr(reuse_result=False)
def _primitive(kind: str, shape: Shape, dtype: Any, count: int) -> Callable[..., Tensor]:
    custom = ops.Custom(f"onnx.so:{kind}", lambda *_: list(shape), lambda *_: dtype, "aot")
    custom.add_prim_attr("reg_op_name", kind)
    custom.add_prim_attr("input_names", [f"input{i}" for i in range(count)])
    custom.add_prim_attr("declared", f"{shape} {dtype}")  # MindSpore tells primitives apart by attributes.
    return custom
