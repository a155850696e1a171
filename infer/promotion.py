"""The dtypes, and PyTorch's rules for combining them. A tensor's rank plays no part."""

from __future__ import annotations

from enum import IntEnum

import mindspore as ms

from .tensor import FLOATS, dtype_text, item_size


class Kind(IntEnum):
    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


SIGNED = (ms.int8, ms.int16, ms.int32, ms.int64)
_WIDE_UNSIGNED = (ms.uint16, ms.uint32, ms.uint64)

KINDS = {
    ms.bool_: Kind.BOOL,
    **dict.fromkeys((*SIGNED, ms.uint8, *_WIDE_UNSIGNED), Kind.INTEGER),
    **dict.fromkeys(FLOATS, Kind.FLOAT),
    **dict.fromkeys((ms.complex64, ms.complex128), Kind.COMPLEX),
}
DEFAULTS = {Kind.BOOL: ms.bool_, Kind.INTEGER: ms.int64, Kind.FLOAT: ms.float32, Kind.COMPLEX: ms.complex64}

# The pairs of dtypes whose promotion is neither of the two.
_WIDENED = {
    frozenset((ms.int8, ms.uint8)): ms.int16,
    frozenset((ms.float16, ms.bfloat16)): ms.float32,
    frozenset((ms.float64, ms.complex64)): ms.complex128,
}


def check_dtype(operator: str, subject: str, dtype: object) -> ms.Type:
    if not isinstance(dtype, ms.Type) or dtype not in KINDS:
        got = dtype_text(dtype, KINDS)
        raise TypeError(
            f"For '{operator}', {subject} must be a bool, integer, float or complex dtype, but got {got}."
        )
    return dtype


def promote(operator: str, left: ms.Type, right: ms.Type) -> ms.Type:
    """The dtype that two tensors give."""
    if left != right and (left in _WIDE_UNSIGNED or right in _WIDE_UNSIGNED):
        raise TypeError(
            f"For '{operator}', UInt16, UInt32 and UInt64 combine only with themselves, "
            f"but got {left} and {right}."
        )
    wider = max(left, right, key=lambda dtype: (KINDS[dtype], item_size(dtype)))
    return _WIDENED.get(frozenset((left, right)), wider)


def promote_with_scalar(operator: str, dtype: ms.Type, scalar: Kind) -> ms.Type:
    """The dtype that a tensor and a Python scalar give. Only a scalar of a higher kind changes it."""
    if scalar <= KINDS[dtype]:
        return dtype
    return promote(operator, dtype, DEFAULTS[scalar]) if dtype in FLOATS else DEFAULTS[scalar]
