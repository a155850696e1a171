"""What the chip and the installed CANN can run."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mindspore as ms

from ..framework.device import A2, A3, ASCEND_910, ASCEND_950, ascend_chip

_INTEGERS = (ms.int64, ms.int32, ms.int16, ms.int8, ms.uint8)
REAL_DTYPES = (ms.float64, ms.float32, ms.float16, ms.bfloat16, *_INTEGERS, ms.bool_)

_NEWER_CHIPS = (A2, A3, ASCEND_950)


def _is_installed(header: str) -> bool:
    """Looks for the operator's header, since the version number in CANN's source lags behind its releases."""
    return Path(os.environ.get("ASCEND_OPP_PATH", ""), "../include/aclnnop", header).is_file()


def has_cdist() -> bool:
    return ascend_chip() in _NEWER_CHIPS and _is_installed("aclnn_cdist.h")


def has_fused_cdist() -> bool:
    """Whether aclnnCdist runs without expanding its operands to P x R x M."""
    return ascend_chip() == ASCEND_950 and has_cdist()


def longest_cdist_row() -> float:
    """The most features that aclnnCdist is sure to get right.

    On the 950, the kernel for longer rows has a race until CANN 9.1. No file tells that release from its
    betas, which have the race: their headers and the version in their source are the same.
    """
    return 256 if ascend_chip() == ASCEND_950 else math.inf


def divides_integers_exactly() -> bool:
    """Only the 950's FloorDiv is public. A public rewrite of A2's divides int32 in float32."""
    return ascend_chip() == ASCEND_950


def has_pdist() -> bool:
    return ascend_chip() in (A2, A3, ASCEND_910)


def has_diagflat() -> bool:
    return ascend_chip() != ASCEND_950


def has_float32_matmul() -> bool:
    """Older chips multiply matrices in half precision only."""
    return ascend_chip() in _NEWER_CHIPS


def require_dtype(operator: str, dtype: Any, dtypes: Sequence[Any], subject: str = "the dtype") -> None:
    chip = ascend_chip()
    supported = [each for each in dtypes if each != ms.bfloat16 or chip in _NEWER_CHIPS]
    if dtype not in supported:
        raise TypeError(
            f"For '{operator}', {subject} on Ascend ({chip}) must be one of "
            f"{', '.join(map(str, supported))}, but got {dtype}."
        )
