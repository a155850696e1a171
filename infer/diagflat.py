"""Inference for diagflat."""

from __future__ import annotations

import math

import mindspore as ms

from .promotion import check_dtype
from .tensor import UNKNOWN_SIZE, TensorSpec, check_int, check_tensor

_INT64_MAX = 2**63 - 1


def diagflat(input: object, offset: object) -> tuple[tuple[int, ms.Type], TensorSpec]:
    shape, dtype = check_tensor("DiagFlat", "input", input)
    check_dtype("DiagFlat", "the dtype of 'input'", dtype)
    diagonal = check_offset("offset", offset)
    side = UNKNOWN_SIZE
    if all(size >= 0 for size in shape):
        count = math.prod(shape)
        side = count + abs(diagonal)
        if side**2 > _INT64_MAX:
            raise ValueError(
                "For 'DiagFlat', the size of the output must fit in int64, "
                f"but got {count} values and offset {diagonal}."
            )
    return (diagonal, dtype), TensorSpec((side, side), dtype)


def check_offset(name: str, offset: object) -> int:
    value = check_int("DiagFlat", name, offset)
    if abs(value) > _INT64_MAX:
        raise ValueError(f"For 'DiagFlat', '{name}' must be in (-2^63, 2^63), but got {offset}.")
    return value
