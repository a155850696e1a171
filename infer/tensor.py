"""What inference knows about an argument, and the rules that all operators share."""

from __future__ import annotations

import math
import os
from collections.abc import Container
from itertools import zip_longest
from numbers import Integral
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np

Shape = tuple[int, ...]

UNKNOWN_SIZE = -1
UNKNOWN_RANK: Shape = (-2,)
MAX_RANK = 8
FLOATS = (ms.bfloat16, ms.float16, ms.float32, ms.float64)
COMPLEX = (ms.complex64, ms.complex128)
FLOAT_NAMES = "BFloat16, Float16, Float32 or Float64"

_INTEGERS = (ms.int8, ms.int16, ms.int32, ms.int64, ms.uint8, ms.uint16, ms.uint32, ms.uint64)
_GIB = 2**30
_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class TensorSpec(NamedTuple):
    shape: Shape
    dtype: ms.Type


class Opaque(NamedTuple):
    """An argument known only by its type: an object that no operator takes, or a graph's variable."""

    type_name: str


def type_name(argument: object) -> str:
    if isinstance(argument, TensorSpec):
        return "Tensor"
    if isinstance(argument, Opaque):
        return argument.type_name
    if isinstance(argument, np.dtype) or (isinstance(argument, type) and issubclass(argument, np.number)):
        return f"the dtype numpy.{argument.__name__ if isinstance(argument, type) else argument}"
    # Names the package too, since PyTorch also has a Tensor and a Parameter.
    package, name = type(argument).__module__.partition(".")[0], type(argument).__name__
    return name if package in ("builtins", "mindspore") else f"{package}.{name}"


def dtype_text(argument: object, allowed: Container[ms.Type]) -> str:
    """Describes a bad dtype argument. For a NumPy dtype or a string, it names MindSpore's equivalent."""
    if isinstance(argument, ms.Type):
        return str(argument)
    written = argument if isinstance(argument, str) else type_name(argument)
    name = written.rpartition(".")[2]
    return (
        f"{written}. Pass mindspore.{name} instead"
        if isinstance(dtype := getattr(ms, name, None), ms.Type) and dtype in allowed
        else written
    )


def item_size(dtype: ms.Type) -> int:
    return int(ms.common.dtype.type_size_in_bytes(dtype))


def numpy_float(dtype: Any) -> np.dtype[Any]:
    """MindSpore's own conversion logs a warning at each call."""
    return np.dtype(str(dtype).lower())


def check_tensor(operator: str, name: str, argument: object, min_rank: int = 0) -> TensorSpec:
    if not isinstance(argument, TensorSpec):
        raise TypeError(f"For '{operator}', '{name}' must be a Tensor, but got {type_name(argument)}.")
    rank = len(argument.shape)
    if argument.shape != UNKNOWN_RANK and not min_rank <= rank <= MAX_RANK:
        raise ValueError(
            f"For '{operator}', the rank of '{name}' must be in [{min_rank}, {MAX_RANK}], but got {rank}."
        )
    return argument


def check_floats(operator: str, name: str, argument: object, min_rank: int = 0) -> TensorSpec:
    tensor = check_tensor(operator, name, argument, min_rank)
    if tensor.dtype not in FLOATS:
        raise TypeError(
            f"For '{operator}', the dtype of '{name}' must be {FLOAT_NAMES}, but got {tensor.dtype}."
        )
    return tensor


def check_bool(operator: str, name: str, argument: object) -> bool:
    if not isinstance(argument, bool):
        raise TypeError(f"For '{operator}', '{name}' must be a bool, but got {type_name(argument)}.")
    return argument


def check_int(operator: str, name: str, argument: object) -> int:
    if isinstance(argument, bool) or not isinstance(argument, Integral):
        raise TypeError(f"For '{operator}', '{name}' must be an int, but got {type_name(argument)}.")
    return int(argument)


def check_integers(operator: str, name: str, argument: object) -> TensorSpec:
    tensor = check_tensor(operator, name, argument)
    if tensor.dtype not in _INTEGERS:
        raise TypeError(
            f"For '{operator}', the dtype of '{name}' must be an integer, but got {tensor.dtype}."
        )
    return tensor


def check_holds_values(operator: str, arguments: tuple[object, ...]) -> None:
    """Refuses a placeholder of dynamic shape, for a call outside a graph."""
    for argument in arguments:
        if isinstance(argument, TensorSpec) and min(argument.shape, default=0) < 0:
            raise ValueError(
                f"For '{operator}', a tensor must hold values, but got one of dynamic shape "
                f"{argument.shape}, which is only a placeholder for Cell.set_inputs or an export."
            )


def may_equal(left: int, right: int) -> bool:
    return left == right or UNKNOWN_SIZE in (left, right)


def may_be_alike(left: Shape, right: Shape) -> bool:
    return UNKNOWN_RANK in (left, right) or (len(left) == len(right) and all(map(may_equal, left, right)))


def broadcast(operator: str, subject: str, left: Shape, right: Shape) -> Shape:
    """The shape that both broadcast to. ``subject`` names them in the error."""
    if UNKNOWN_RANK in (left, right):
        return UNKNOWN_RANK
    sizes = []
    for one, other in zip_longest(reversed(left), reversed(right), fillvalue=1):
        if 1 not in (one, other) and not may_equal(one, other):
            raise ValueError(f"For '{operator}', {subject} must broadcast, but got {left} and {right}.")
        sizes.append(other if one == 1 or (one == UNKNOWN_SIZE and other != 1) else one)
    return tuple(reversed(sizes))


def check_fits_memory(operator: str, output: TensorSpec) -> None:
    """MindSpore would try to allocate a larger output, and the process would be killed."""
    size = math.prod(output.shape) * item_size(output.dtype)
    if size > _MEMORY and min(output.shape) > 0:
        raise ValueError(
            f"For '{operator}', the output must fit in this machine's {_MEMORY / _GIB:.1f} GiB of memory, "
            f"but got shape {output.shape}, which needs {size / _GIB:.1f} GiB."
        )
