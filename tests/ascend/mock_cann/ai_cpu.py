"""Which launches an A2 or A3 sends to its AI CPU, a few scalar cores. From CANN's ops-math and ops-nn."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .log import Launch, TensorArgument

_FLOATS = {"float32", "float16", "bfloat16"}
_BYTES = {"int8", "uint8"}
_INTEGERS = _BYTES | {"int16", "int32", "int64"}

# For each operator: which tensor decides, and the dtypes that stay on the AI Core.
_ON_AI_CORE = {
    "aclnnSearchSorted": (0, set()),
    "aclnnSort": (0, _FLOATS),
    "aclnnTopk": (0, _FLOATS),
    "aclnnCumsum": (-1, _FLOATS | {"int32"}),
    "aclnnIndexAdd": (0, _FLOATS | {"int16", "int32"}),
    "aclnnNonzero": (0, _FLOATS | _BYTES | {"bool"}),
    "aclnnScatter": (0, _FLOATS | _BYTES | {"int32"}),
    "aclnnSplitTensor": (0, _FLOATS | _BYTES | {"int64"}),
    "aclnnSplitWithSize": (0, _FLOATS | _BYTES | {"int64"}),
}
_FLOOR_DIVISIONS = {"aclnnFloorDivide", "aclnnInplaceFloorDivide", "aclnnDivMod", "aclnnDivMods"}

_VECTOR_BUFFER_BYTES = 190 * 1024
_BLOCK_BYTES = 32


def runs_on_ai_cpu(launch: Launch) -> bool:
    dtypes = [tensor.dtype for tensor in launch.tensors]
    if launch.name in _ON_AI_CORE:
        deciding, supported = _ON_AI_CORE[launch.name]
        return dtypes[deciding] not in supported
    if launch.name == "aclnnGather":
        return not _gathers_on_ai_core(*launch.tensors[:2], axis=launch.scalars[0])
    if launch.name in _FLOOR_DIVISIONS:
        is_cann_8 = os.environ.get("MOCK_CANN_VERSION", "").startswith("8.")
        return dtypes[-1] in ("float64", "int16") or (dtypes[-1] == "int64" and is_cann_8)
    return "float64" in dtypes


def _gathers_on_ai_core(x: TensorArgument, index: TensorArgument, axis: int) -> bool:
    """A small gather does. A large one needs a dtype of the newer kernel, or rows that fit a core."""
    if x.dtype not in _FLOATS | _INTEGERS:
        return False
    if math.prod(x.shape) * x.item_bytes <= 3000 * 1024 or math.prod(index.shape) <= 2000:
        return True
    x_shape, index_shape = list(x.shape), list(index.shape)
    row_bytes, picks = x_shape.pop(axis) * x.item_bytes, index_shape.pop(axis)
    per_block = _BLOCK_BYTES // min(x.item_bytes, index.item_bytes)
    working_bytes = row_bytes + picks * (x.item_bytes + index.item_bytes)
    if x_shape != index_shape:
        return picks >= per_block and working_bytes < _VECTOR_BUFFER_BYTES
    if x.dtype in _FLOATS | {"int32"}:
        return True
    rows = per_block // math.gcd(picks, per_block)  # A core takes enough rows to write whole blocks.
    return rows * working_bytes < _VECTOR_BUFFER_BYTES or (
        rows == 1 and 2 * row_bytes <= _VECTOR_BUFFER_BYTES
    )
