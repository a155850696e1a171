"""Controls how the graph compiler, and MindSpore's other readers of Python, treat our functions."""

from __future__ import annotations

from functools import update_wrapper
from itertools import count
from numbers import Number
from types import FunctionType
from typing import Any, TypeVar, cast

import mindspore as ms
from mindspore import nn, ops
from mindspore._c_expression import typing as graph_types
from mindspore.ops.primitive import _primexpr
from mindspore.rewrite.parsers.assign_parser import AssignParser

from ..._infer.constants import Rounded, looks_rounded
from ..._infer.tensor import Opaque, TensorSpec, type_name
from . import Function
from .version import bytecode_lists, tracing

_CONSTANTS = (int, float, str, type(None), ms.Type, Number)
_numbers = count()  # MindSpore tells primitives apart by their names and attributes.

Node = dict[str, Any]  # What a graph knows of a value.
_Function = TypeVar("_Function")


def is_tracing() -> bool:
    """Whether capture_mode="trace" is recording the primitives that run."""
    return bool(tracing.jit_context())


class _PhasesWithoutExports(set[str]):
    """The set of a Cell's compiled graphs, which pretends to hold no export."""

    def __contains__(self, phase: object) -> bool:
        return not str(phase).startswith("export.") and super().__contains__(phase)

    def __reduce__(self) -> tuple[Any, ...]:
        return set, (list(self),)  # A pickle of the Cell must not name this class.


def never_reuse_exports(cell: nn.Cell) -> None:
    """Stops MindSpore from writing the Cell's next export from this graph, whatever its route and axes."""
    cell._compile_cache = _PhasesWithoutExports(cell.compile_cache)


def public(function: _Function) -> _Function:
    """A copy of the function that pickles as ``mindspore_cdist.<name>``.

    The graph compiler finds globals through ``__module__``, but follows ``__wrapped__`` to the original
    first.
    """
    original = cast(FunctionType, function)
    copy = FunctionType(
        original.__code__, original.__globals__, None, original.__defaults__, original.__closure__
    )
    copy.__kwdefaults__ = original.__kwdefaults__
    update_wrapper(copy, original).__module__ = "mindspore_cdist"
    return cast(_Function, copy)


def entry_point(function: _Function) -> _Function:
    """For a function that users' networks call. Applies the next three decorators."""
    return not_split_by_bytecode_capture(not_rewritten(compiled_at_each_call(function)))


def not_split_by_bytecode_capture(function: _Function) -> _Function:
    """Stops capture_mode="bytecode" from breaking its graph at an `Operator`.

    If the call raises an error, that mode runs it a second time.
    """
    bytecode_lists._func_map[bytecode_lists.function_id(function)] = bytecode_lists.FUNC_KEY_PSJIT_CODE
    return function


def not_rewritten(function: _Function) -> _Function:
    """Stops mixed precision at level O1 from copying the source to a module that lacks its globals."""
    AssignParser._function_parse_black_list.append(function)
    return function


def compiled_at_each_call(function: _Function) -> _Function:
    """Stops a graph from reusing one call's result for another whose floats differ by under 1.2e-7."""
    setattr(function, "__function_forbid_reuse__", True)  # noqa: B010
    return function


def folded(function: _Function) -> _Function:
    """If every argument is constant, a graph runs the function in Python, which is quicker."""
    return cast(_Function, _primexpr(function, reuse_result=False))


class CompileTimeCall(ops.PrimitiveWithInfer):
    """A graph replaces a call with what `in_graph` returns. Unlike a constexpr, it sees shapes."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.add_prim_attr("constexpr_prim", True)
        self.add_prim_attr("forbid_reuse_result", True)

    def in_graph(self, *nodes: Node) -> object:
        raise NotImplementedError

    def __infer__(self, *nodes: Node) -> dict[str, Any]:
        result = self.in_graph(*nodes)

        # Returned as "fn". A "value" leaves the call in the graph, once any graph has written to a view.
        def constant(*arguments: object) -> object:
            return result

        return {"dtype": None, "shape": None, "value": None, "fn": (constant,)}


class InlinedCall(ops.PrimitiveWithInfer):
    """A graph compiles ``function`` in place of the call. PyNative mode runs ``eagerly``, if given."""

    def __init__(self, name: str, function: Function, eagerly: Function | None = None) -> None:
        super().__init__(name)
        self.add_prim_attr("constexpr_prim", True)
        self._function, self._eagerly = function, eagerly or function

    def __call__(self, *tensors: Any, **named: Any) -> Any:
        return self._eagerly(*tensors, **named)

    def __infer__(self, *_: object) -> dict[str, Any]:
        return {"dtype": None, "shape": None, "value": None, "fn": (self._function,)}


def parsed_if_called(function: _Function) -> _Function:
    """MindSpore parses every function that a bprop can reach, even in a branch that is never taken."""
    return cast(_Function, InlinedCall(f"Deferred{next(_numbers)}", cast(Function, function)))


def describe(argument: object) -> object:
    """What inference may know of an argument."""
    if isinstance(argument, ms.Tensor):
        if argument.has_init:
            argument.init_data()  # A kernel would read memory that was never written.
        return TensorSpec(argument.shape, argument.dtype)
    return argument if isinstance(argument, _CONSTANTS) else Opaque(type_name(argument))


def members_of(node: Node) -> list[Node]:
    """The members of a tuple's node."""
    members = zip(node["dtype"], node["shape"], node["value"])
    return [{"dtype": dtype, "shape": shape, "value": value} for dtype, shape, value in members]


def describe_node(node: Node) -> object:
    kind = node["dtype"]
    if isinstance(kind, graph_types.TensorType):
        return TensorSpec(tuple(node["shape"]), kind.element_type())
    if node["value"] is None and kind not in (None, graph_types.TypeNone()):
        return Opaque(f"a variable {kind}")
    value = node["value"]
    return Rounded(value) if isinstance(value, float) and looks_rounded(value) else describe(value)
