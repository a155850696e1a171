"""Makes the operators follow ``mindspore.amp`` as MindSpore's own do."""

from __future__ import annotations

from functools import update_wrapper
from types import FunctionType
from typing import Any, TypeVar, cast

import mindspore as ms
from mindspore import Tensor, ops
from mindspore._c_expression.amp import get_curr_amp_strategy
from mindspore.graph._pijit import pijit_func_white_list as bytecode
from mindspore.ops.composite.multitype_ops.add_impl import _add_backward
from mindspore.rewrite.parsers.assign_parser import AssignParser

from .._infer.tensor import FLOATS

_HALF = Tensor([0], ms.float16)

_Function = TypeVar("_Function")


def public(function: _Function) -> _Function:
    """A copy that pickles as ``mindspore_cdist.<name>``.

    The graph compiler looks a function's globals up in its ``__module__``, but follows ``__wrapped__`` first.
    """
    original = cast(FunctionType, function)
    copy = FunctionType(
        original.__code__, original.__globals__, None, original.__defaults__, original.__closure__
    )
    copy.__kwdefaults__ = original.__kwdefaults__
    update_wrapper(copy, original).__module__ = "mindspore_cdist"
    return cast(_Function, copy)


def not_rewritten(function: _Function) -> _Function:
    """For public functions. Level O1 would copy their source into a module where its names are undefined."""
    AssignParser._function_parse_black_list.append(function)
    return function


def compiled_whole(function: _Function) -> _Function:
    """Also keeps capture_mode="bytecode" from breaking its graph there. A call that fails then runs twice."""
    bytecode._func_map[bytecode.function_id(function)] = bytecode.FUNC_KEY_PSJIT_CODE
    return not_rewritten(compiled_at_each_call(function))


def compiled_at_each_call(function: _Function) -> _Function:
    """A graph would reuse one call's result for the next, if their floats differed by under 1.2e-7."""
    setattr(function, "__function_forbid_reuse__", True)  # noqa: B010
    return function


class _MixedPrecision(ops.PrimitiveWithInfer):  # type: ignore[misc]
    """Casts two operands to float32 under level "auto", which knows only MindSpore's cdist by name."""

    def __init__(self) -> None:
        super().__init__("MixedPrecisionOperands")
        self.add_prim_attr("constexpr_prim", True)

    def __call__(self, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
        if get_curr_amp_strategy() is not None:
            return _in_float32(x1), _in_float32(x2)
        return x1, x2

    def __infer__(self, *_: object) -> dict[str, Any]:
        return {"dtype": None, "shape": None, "value": None, "fn": (_in_a_graph,)}


def _in_a_graph(x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    # Exp is on the same list as cdist. Only its dtype is used, so it never runs.
    if ops.exp(_HALF).dtype == ms.float32:
        return _in_float32(x1), _in_float32(x2)
    return x1, x2


def _in_float32(x: Tensor) -> Tensor:
    return ops.cast(x, ms.float32) if isinstance(x, Tensor) and x.dtype in FLOATS else x


mixed_precision = _MixedPrecision()


@_add_backward.register("Tensor[BFloat16]", "Tensor[BFloat16]")  # type: ignore[untyped-decorator]
def _add_bfloat16_gradients(one: Tensor, other: Tensor) -> Tensor:
    """A graph adds the gradients of a tensor that is used twice by AddN, which the CPU lacks for bfloat16."""
    if _is_on_cpu():
        return ops.cast(ops.cast(one, ms.float32) + ops.cast(other, ms.float32), ms.bfloat16)
    return ops.addn((one, other))


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _is_on_cpu() -> bool:
    return bool(ms.get_context("device_target") == "CPU")
