"""`Operator` checks and routes a call. `OperatorObject` is the base of `Cdist` and its siblings."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, Generic, TypeVar

from mindspore import Tensor, ops

from ..._infer.tensor import UNKNOWN_SIZE, TensorSpec, check_fits_memory, check_holds_values
from ..framework import Function, callers, copies
from ..framework.compiler import CompileTimeCall, InlinedCall, Node, describe, describe_node, members_of
from ..framework.context import Context, of_eager_call, of_graph
from ..framework.device import require_infinities
from ..framework.gradient_sums import register_ascend_sums
from . import eager

Builder = Callable[..., Function]
_Function = TypeVar("_Function")

_CACHE_SIZE = 512


class Operator(CompileTimeCall, Generic[_Function]):
    """Given the user's arguments, returns the function to run on the tensors.

    ``infer`` checks the arguments, and returns the settings and the output's description. A builder turns the
    settings into the function: ``cpu`` for the kernels, and ``composite``, which takes the `Context` first,
    for the other routes. In a graph all this happens at compile time, as for ``ops.constexpr``.

    The last arguments may be groups of options. Callers pass plain tuples, since a NamedTuple breaks ``vmap``
    in a graph, and ``infer`` receives the types in ``records``.
    """

    def __init__(
        self,
        name: str,
        infer: Callable[..., tuple[tuple[Any, ...], TensorSpec]],
        *,
        cpu: Builder,
        composite: Builder,
        records: Sequence[type[Any]] = (),
        needs_one_dtype: bool = False,  # The first two arguments must have equal dtypes.
        searches_x2: bool = False,  # With dynamic axes, `k` may exceed the rows of the export's example.
        saves_operands: bool = False,  # The backward pass reads the operands, so writes must not reach them.
        is_in_place: bool = False,  # The first operand is written and returned.
        needs_graph_for_second_order: bool = True,  # Autodiff differentiates the composite's primitives.
        needs_infinities: bool = False,  # The composite marks or finds rows by inf and NaN.
        waits_for_kernel: bool = False,  # The call waits for the kernel, which checks the values.
        second_order_warning: str = "",  # Given once, at PyNative mode's first second derivative on the CPU.
    ) -> None:
        super().__init__(f"Plan{name}")

        def on_cpu(context: Context, settings: tuple[Any, ...]) -> Function:
            function = cpu(*settings)
            return eager.with_value_errors(function) if context.is_eager and waits_for_kernel else function

        def of_primitives(context: Context, settings: tuple[Any, ...]) -> Function:
            if needs_infinities and context.device == "Ascend" and context.route != "onnx":
                require_infinities(name)
            if context.route == "ascend":
                register_ascend_sums()
            if not context.is_eager:
                return composite(context, *settings)
            if context.is_second_derivative and needs_graph_for_second_order:
                for_graph = composite(context._replace(is_eager=False), *settings)
                return eager.as_one_operator(eager.compiled(for_graph))
            return eager.as_one_operator(composite(context, *settings))

        @lru_cache(_CACHE_SIZE)
        def build(context: Context, settings: tuple[Any, ...]) -> Function:
            if (
                second_order_warning
                and context.is_eager
                and context.is_second_derivative
                and context.device == "CPU"
            ):
                _warn_once(second_order_warning)
            function = (on_cpu if context.route == "cpu" else of_primitives)(context, settings)
            if context.is_eager and context.is_recording and not is_in_place:
                function = eager.with_constant_integers(function)
            if not (saves_operands and context.is_recording):
                return function
            protect = copies.in_eager_call if context.is_eager else copies.in_compiled_block
            return protect(function, context.device)

        @lru_cache(_CACHE_SIZE, typed=True)
        def plan(context: Context, *arguments: object) -> Any:
            if context.is_eager:
                check_holds_values(name, arguments)
            if searches_x2 and context.has_dynamic_axes:
                arguments = arguments[0], _with_any_rows(arguments[1]), *arguments[2:]
            settings, output = infer(*_unflatten(arguments, records))
            if context.route == "cpu":
                check_fits_memory(name, output)
            return build(context, settings)

        self._plan: Callable[..., _Function] = plan
        self._name, self._needs_one_dtype, self._record_count = name, needs_one_dtype, len(records)

    def __call__(self, *arguments: object) -> _Function:
        described = list(map(describe, self._flatten(arguments, tuple)))
        if self._needs_one_dtype and _have_unequal_dtypes(*described[:2]):
            # Inside Cell.to_float, as under amp levels O2 and O3, any primitive casts both to one dtype.
            described[:2] = [describe(ops.stop_gradient(x)) for x in arguments[:2]]
        return self._plan(self._checked(of_eager_call()), *described)

    def in_graph(self, *nodes: Node) -> _Function:
        return self._plan(self._checked(of_graph()), *map(describe_node, self._flatten(nodes, members_of)))

    def _flatten(self, arguments: tuple[Any, ...], members: Function) -> list[Any]:
        """Replaces each record with its members, since the cache tells 1 from True only at the top level."""
        first = len(arguments) - self._record_count
        return [*arguments[:first], *[member for record in arguments[first:] for member in members(record)]]

    def _checked(self, context: Context) -> Context:
        if context.is_tracing and callers.is_derivative_inside_trace():
            raise RuntimeError(
                f"For '{self._name}', derivatives must be taken outside a function that is compiled with "
                "capture_mode='trace', which would return those of its first call for ever."
            )
        return context


class OperatorObject(InlinedCall):
    """A primitive that a graph replaces with ``function``.

    ``arguments`` are the constructor's. They become attributes, and are all that a copy or a pickle holds.
    """

    def __init__(self, function: Function, **arguments: object) -> None:
        # MindSpore would take a primitive named "Cdist" for its own.
        super().__init__(f"{type(self).__name__}Object", function)
        for name, value in arguments.items():
            self.add_prim_attr(name, value)
        self.add_prim_attr("arguments", repr(arguments))  # MindSpore compares floats as float32.
        self.init_attrs = arguments

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), tuple(self.init_attrs.values())


def checked(name: str, check: Callable[[Any, Any], None]) -> InlinedCall:
    """Builds (argument, detail) -> argument. PyNative mode first runs ``check(tensor's values, detail)``."""

    def eagerly(argument: Any, detail: Any) -> Any:
        if isinstance(argument, Tensor) and argument.size > 0:
            check(argument.asnumpy(), detail)
        return argument

    return InlinedCall(f"Checked{name}", _first, eagerly)


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=6)


def _first(argument: Any, detail: Any) -> Any:
    return argument


def _unflatten(arguments: tuple[object, ...], records: Sequence[type[Any]]) -> tuple[object, ...]:
    if not records:
        return arguments
    size = len(records[-1]._fields)
    return *_unflatten(arguments[:-size], records[:-1]), records[-1](*arguments[-size:])


def _with_any_rows(x: object) -> object:
    if not isinstance(x, TensorSpec) or len(x.shape) < 2 or x.shape[-2] == 0:
        return x
    return TensorSpec((*x.shape[:-2], UNKNOWN_SIZE, x.shape[-1]), x.dtype)


def _have_unequal_dtypes(x1: object, x2: object) -> bool:
    return isinstance(x1, TensorSpec) and isinstance(x2, TensorSpec) and x1.dtype != x2.dtype
