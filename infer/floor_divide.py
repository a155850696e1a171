"""Inference for floor_divide."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from numbers import Complex, Integral, Real
from typing import Any, NamedTuple, Union

import mindspore as ms

from .constants import check_unrounded
from .promotion import DEFAULTS, KINDS, SIGNED, Kind, check_dtype, promote, promote_with_scalar
from .tensor import UNKNOWN_RANK, Opaque, TensorSpec, broadcast, check_tensor, item_size, may_equal, type_name

DIVISION_BY_ZERO = "For 'FloorDiv', 'other' must not hold an integer zero: division by zero."

_CONSTANT_KINDS = {bool: Kind.BOOL, Integral: Kind.INTEGER, Real: Kind.FLOAT, Complex: Kind.COMPLEX}
_VARIABLE_KINDS = {Opaque(f"a variable {dtype}"): kind for dtype, kind in KINDS.items()}

# An upper bound on the significant bits of each dtype that fits float32.
_DIGITS = {
    **dict.fromkeys((ms.bool_, ms.int8, ms.uint8, ms.bfloat16), 8),
    **dict.fromkeys((ms.int16, ms.uint16, ms.float16), 16),
    **dict.fromkeys((ms.float32, ms.complex64), 24),
}
_DOUBLE_DIGITS = 53


@dataclass(frozen=True)
class Division:
    compute_dtype: ms.Type  # Holds the values of both operands.
    result_dtype: ms.Type  # The promoted dtype. The floor is rounded or wrapped to it, and then converted.
    out_dtype: ms.Type
    has_rank_0: bool = False
    may_meet_zero: bool = False  # Integers are divided by a value that inference could not see.


class _Scalar(NamedTuple):
    kind: Kind
    value: Any  # None for a graph's variable.
    shape: tuple[()] = ()


_Operand = Union[TensorSpec, _Scalar]


def floor_divide(input: object, other: object, out_dtype: object) -> tuple[tuple[Division], TensorSpec]:
    a, b = _check_operand("input", input), _check_operand("other", other)
    shape = broadcast("FloorDiv", "'input' and 'other'", a.shape, b.shape)
    dtype = _result_dtype(a, b)
    converted = dtype if out_dtype is None else check_dtype("FloorDiv", "'out_dtype'", out_dtype)
    _check_fits("input", a, dtype)
    _check_fits("other", b, dtype)
    divisor = b.value if isinstance(b, _Scalar) else None
    divides_integers = KINDS[dtype] <= Kind.INTEGER and 0 not in shape
    if divides_integers and divisor == 0:
        raise ZeroDivisionError(DIVISION_BY_ZERO)
    may_meet_zero = divides_integers and divisor is None
    division = Division(_compute_dtype(a, b, dtype), dtype, converted, shape == (), may_meet_zero)
    return (division,), TensorSpec(shape, converted)


def floor_divide_(input: object, other: object) -> tuple[tuple[Division], TensorSpec]:
    target, source = check_tensor("FloorDiv", "input", input), _check_operand("other", other)
    (division,), (shape, _) = floor_divide(input, other, target.dtype)
    if KINDS[division.result_dtype] > KINDS[target.dtype]:
        raise TypeError(
            "For 'FloorDiv', a result in place must not be of a higher kind than 'input', "
            f"but got {division.result_dtype} for {target.dtype}."
        )
    if shape != UNKNOWN_RANK and (
        len(shape) > len(target.shape) or not all(map(may_equal, shape, target.shape))
    ):
        raise ValueError(
            f"For 'FloorDiv', 'other' must broadcast to the shape of 'input', {target.shape}, "
            f"but got {source.shape}."
        )
    return (division,), target


def _check_operand(name: str, argument: object) -> _Operand:
    if isinstance(argument, TensorSpec):
        check_dtype("FloorDiv", f"the dtype of '{name}'", argument.dtype)
        return check_tensor("FloorDiv", name, argument)
    if isinstance(argument, Opaque) and argument in _VARIABLE_KINDS:
        return _Scalar(_VARIABLE_KINDS[argument], None)
    check_unrounded("FloorDiv", name, argument)
    for number, kind in _CONSTANT_KINDS.items():
        if isinstance(argument, number):
            return _Scalar(kind, argument)
    raise TypeError(f"For 'FloorDiv', '{name}' must be a Tensor or a number, but got {type_name(argument)}.")


def _result_dtype(a: _Operand, b: _Operand) -> ms.Type:
    if isinstance(a, _Scalar):
        return promote_with_scalar(
            "FloorDiv", DEFAULTS[b.kind] if isinstance(b, _Scalar) else b.dtype, a.kind
        )
    if isinstance(b, _Scalar):
        return promote_with_scalar("FloorDiv", a.dtype, b.kind)
    return promote("FloorDiv", a.dtype, b.dtype)


def _check_fits(name: str, operand: _Operand, dtype: ms.Type) -> None:
    if isinstance(operand, TensorSpec) or operand.kind != Kind.INTEGER or operand.value is None:
        return
    value, bits = int(operand.value), 8 * item_size(dtype)
    if abs(value) > sys.float_info.max:
        raise ValueError(f"For 'FloorDiv', '{name}' must fit in Float64, but got {value.bit_length()} bits.")
    lowest = -(2 ** (bits - 1)) if dtype in SIGNED else 0
    if KINDS[dtype] == Kind.INTEGER and not lowest <= value < lowest + 2**bits:
        raise ValueError(f"For 'FloorDiv', '{name}' must fit in {dtype}, but got {value}.")


def _compute_dtype(a: _Operand, b: _Operand, result: ms.Type) -> ms.Type:
    """The result's dtype, or a wider one if that would round an operand."""
    foreign = [x for x in (a, b) if isinstance(x, _Scalar) or x.dtype != result]
    if KINDS[result] <= Kind.INTEGER or result not in _DIGITS or not foreign:
        return result
    single, double = (ms.complex64, ms.complex128) if result == ms.complex64 else (ms.float32, ms.float64)
    # float32 rounds some floors before bfloat16 does. Only operands of few bits rule out double rounding.
    room = _DIGITS[result if result == ms.bfloat16 else single]
    return single if max(map(_digits, foreign)) <= room else double


def _digits(operand: _Operand) -> int:
    if isinstance(operand, TensorSpec):
        return _DIGITS.get(operand.dtype, _DOUBLE_DIGITS)
    if (
        operand.value is None
        or operand.kind == Kind.COMPLEX
        or not 2.0**-126 <= abs(float(operand.value)) <= 2.0**127
    ):
        return _DOUBLE_DIGITS
    numerator, _ = float(operand.value).as_integer_ratio()
    return len(f"{abs(numerator):b}".rstrip("0"))
