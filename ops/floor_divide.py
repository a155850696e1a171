"""Python's ``//``, element by element."""

from __future__ import annotations

import ctypes
from functools import partial
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .._bprop import zeros as bprop
from .._infer import floor_divide as infer
from .ascend import floor_divide as ascend
from .composite import floor_divide as composite
from .cpu.kernel import Kernel
from .cpu.library import exported
from .dispatch.operator import Builder, Operator, OperatorObject
from .framework import Binary
from .framework.compiler import entry_point, public
from .framework.overwrite import overwrite
from .framework.scalar import as_tensor
from .routes import on_each_route

_KERNEL = Kernel("FloorDiv", lambda _: bprop.floor_divide, broadcasts=range(2))


def _cpu(division: infer.Division, in_place: bool = False) -> Binary:
    divide: Binary = _KERNEL.bind(
        compute_dtype=str(division.compute_dtype),
        result_dtype=str(division.result_dtype),
        y_dtype=str(division.out_dtype),
        in_place=in_place,
    )

    has_rank_0, may_meet_zero = division.has_rank_0, division.may_meet_zero

    def quotient(a: Tensor, b: Tensor) -> Tensor:
        if may_meet_zero and ops.isconstant(b):
            _refuse_zero(b)
        if has_rank_0:  # A graph takes a Custom's output of rank 0 for a Python scalar.
            return ops.reshape(divide(ops.reshape(a, (1,)), b), ())
        return divide(a, b)

    return quotient


@ops.constexpr(reuse_result=False)
def _refuse_zero(divisor: Tensor) -> None:
    """The kernel checks too, but in PyNative mode its error would surface in a later call."""
    values = divisor.asnumpy()
    holds_zero = exported("HoldsZero", ctypes.c_bool, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    if holds_zero(values.ctypes.data, values.size, values.itemsize):
        raise ZeroDivisionError(infer.DIVISION_BY_ZERO)


def _flags_on_host(dtype: ms.Type) -> Binary:
    """Divides bools on the CPU, in a graph for another device."""
    return _KERNEL.bind(
        compute_dtype="Bool", result_dtype="Bool", y_dtype=str(dtype), in_place=False, primitive_target="CPU"
    )


def _in_place(builder: Builder, *settings: Any) -> Binary:
    """Divides first and writes afterwards, so that neither an error nor an overlap can corrupt the input."""
    divide = builder(*settings)

    def divide_in_place(input: Tensor, other: Tensor) -> Tensor:
        # Autodiff would save the operands, and later object that one of them has changed.
        return overwrite(input, divide(ops.stop_gradient(input), ops.stop_gradient(other)))

    return divide_in_place


_plan: Operator[Binary] = Operator(
    "FloorDiv",
    infer.floor_divide,
    cpu=_cpu,
    composite=on_each_route(composite.floor_divide, ascend=partial(ascend.floor_divide, _flags_on_host)),
)
_plan_in_place: Operator[Binary] = Operator(
    "FloorDiv",
    infer.floor_divide_,
    cpu=partial(_in_place, partial(_cpu, in_place=True)),
    composite=on_each_route(
        partial(_in_place, composite.floor_divide), ascend=partial(ascend.floor_divide_, _flags_on_host)
    ),
    is_in_place=True,
)


@entry_point
@public
def floor_divide(
    input: Tensor | complex, other: Tensor | complex, *, out_dtype: ms.Type | None = None
) -> Tensor:
    """The floor of the exact quotient, as Python's ``//``. For complex numbers, that of its real part.

    Args:
        input: A tensor of rank 0 to 8 in any dtype, or a Python scalar, which keeps its full precision.
        other: The divisor, likewise. Shapes broadcast, and dtypes promote as in PyTorch.
        out_dtype: Converts the result.

    Raises:
        ZeroDivisionError: If integers or bools are divided by zero.

    Example:
        >>> print(mc.floor_divide(ms.Tensor([7, -7]), 2))
        [ 3 -4]
    """
    return _plan(input, other, out_dtype)(as_tensor(input), as_tensor(other))


@entry_point
@public
def floor_divide_(input: Tensor, other: Tensor | complex) -> Tensor:
    """Writes ``floor_divide(input, other)`` into ``input``, and returns it. After an error it is unchanged.

    Args:
        input: A tensor, a view or a Parameter.
        other: It must neither enlarge ``input`` nor make the result of a higher kind, such as float for int.

    Example:
        >>> counts = ms.Tensor([9, 5])
        >>> _ = mc.floor_divide_(counts, 2)
        >>> print(counts)
        [4 2]
    """
    return _plan_in_place(input, other)(input, as_tensor(other))


class FloorDiv(OperatorObject):
    """`floor_divide` as an operator object: ``FloorDiv()(input, other)``.

    Example:
        >>> print(mc.FloorDiv()(ms.Tensor([7]), ms.Tensor([-2])))
        [-4]
    """

    __module__ = "mindspore_cdist"  # Pickles hold this name.

    def __init__(self) -> None:
        super().__init__(floor_divide)
