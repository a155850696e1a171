"""Which launches an A2 or A3 sends to its AI CPU, a few scalar cores. From CANN's ops-math and ops-nn."""

from __future__ import annotations

_FLOATS = {"float32", "float16", "bfloat16"}
_INTEGERS = {"int8", "uint8", "int16", "int32", "int64"}

# For each operator: which tensor decides, and the dtypes that stay on the AI Core.
_ON_AI_CORE = {
    "aclnnSearchSorted": (0, set()),
    "aclnnSort": (0, _FLOATS),
    "aclnnTopk": (0, _FLOATS),
    "aclnnCumsum": (-1, _FLOATS | {"int32"}),
    "aclnnGather": (0, _FLOATS | _INTEGERS),
    "aclnnIndexAdd": (0, _FLOATS | {"int16", "int32"}),
    "aclnnNonzero": (0, _FLOATS | {"bool", "int8", "uint8"}),
    "aclnnScatter": (0, _FLOATS | {"int8", "uint8", "int32"}),
}


def runs_on_ai_cpu(name: str, dtypes: list[str]) -> bool:
    if name in _ON_AI_CORE:
        deciding, supported = _ON_AI_CORE[name]
        return dtypes[deciding] not in supported
    return "float64" in dtypes
