"""What the chip and the installed CANN can run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..framework import Function
from ..framework.device import ASCEND_910, ASCEND_950, ascend_chip

A2, A3 = "ascend910b", "ascend910_93"
ASCEND_310P = "ascend310p"

REAL_DTYPES = (
    ms.float64,
    ms.float32,
    ms.float16,
    ms.bfloat16,
    ms.int64,
    ms.int32,
    ms.int16,
    ms.int8,
    ms.uint8,
    ms.bool_,
)

_NEWER_CHIPS = (A2, A3, ASCEND_950)


def _is_installed(header: str) -> bool:
    """Asked of the operator itself, because the version in CANN's source lags behind its releases."""
    return Path(os.environ.get("ASCEND_OPP_PATH", ""), "../include/aclnnop", header).is_file()


def has_cdist() -> bool:
    return ascend_chip() in _NEWER_CHIPS and _is_installed("aclnn_cdist.h")


def cdist_expands_operands() -> bool:
    return ascend_chip() != ASCEND_950


def has_pdist() -> bool:
    return ascend_chip() in (A2, A3, ASCEND_910)


def has_diagflat() -> bool:
    return ascend_chip() != ASCEND_950


def has_float32_product() -> bool:
    """The others multiply in half precision only."""
    return ascend_chip() in _NEWER_CHIPS


def refusal_of_cdist(operator: str) -> Function:
    """Stands in for aclnnCdist, and raises if it is called."""
    chip = ascend_chip()
    missing = "CANN 9.0 or later" if chip in _NEWER_CHIPS else f"one of {', '.join(_NEWER_CHIPS)}"

    @ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
    def refuse() -> None:
        raise RuntimeError(
            f"For '{operator}', a 'p' other than 2 needs {missing}, but this {chip} has no aclnnCdist. "
            "Inside 'with mindspore_cdist.portable():' it is built from MindSpore's own operators."
        )

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        return refuse()

    return run


def require_dtype(operator: str, dtype: Any, dtypes: Sequence[Any], subject: str = "the dtype") -> None:
    chip = ascend_chip()
    supported = [each for each in dtypes if each != ms.bfloat16 or chip in _NEWER_CHIPS]
    if dtype not in supported:
        raise TypeError(
            f"For '{operator}', {subject} on Ascend ({chip}) must be one of "
            f"{', '.join(map(str, supported))}, but got {dtype}."
        )
