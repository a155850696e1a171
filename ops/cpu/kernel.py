"""Binds the kernels in our library to MindSpore through ``ops.Custom``."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, Optional

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from ..framework import Function, pynative
from ..framework.compiler import InlinedCall, is_tracing
from ..framework.custom import LibraryCall
from ..framework.primitives import mapped_axis_first
from .dynamic_settings import ENCODABLE, decode, encode
from .library import library

# In elements read and written. A smaller kernel ends before a sleeping thread would wake.
_WORTH_SLEEPING = 1 << 15
_MOST_COMPILED_SETTINGS, _MOST_COMPILED_SHAPES = 16, 64

Attributes = dict[str, Any]
_Mapped = tuple[Tensor, Optional[int]]  # A tensor under vmap, and its mapped axis.


@dataclass(frozen=True)
class Kernel:
    """A CPU kernel. Its symbol and the names of its attributes are stored in MindIR files: never change them.

    ``gradient`` builds the bprop from the attributes.
    """

    symbol: str
    gradient: Callable[[Attributes], Function]
    outputs: int = 1
    broadcasts: Sequence[int] = ()  # The inputs that the kernel can broadcast, which vmap need not copy.
    gradients_of: Sequence[int] = ()  # If the outputs are gradients, the input that each belongs to.
    vmap: Callable[[Attributes, Function], Function] | None = None  # Builds a rule round the general one.

    def bind(self, **attributes: object) -> _Primitive:
        """The primitive. Its attribute ``mapped`` counts the leading dimensions that ``vmap`` has added."""
        return _primitive(self, **{"mapped": 0, **attributes})


class _Primitive(LibraryCall):
    def __init__(self, kernel: Kernel, **attributes: Any) -> None:
        super().__init__(kernel.symbol, kernel.outputs, **attributes)
        library()  # Tells the kernels how many threads they may use.
        self._kernel, self._attributes = kernel, attributes
        self._bprop: Function | None = None

    def __call__(self, *inputs: Tensor) -> Any:
        seen = library().FinishedKernels()
        with pynative.dispatching:
            result = self._dispatch(inputs)
        output = result[0] if isinstance(result, tuple) else result
        size = output.size if isinstance(output, Tensor) else 0
        if size and size + sum(x.size for x in inputs) >= _WORTH_SLEEPING:
            library().SleepThroughKernel(seen)  # base/launch.h says why.
        if pynative.is_recording_backward_pass():
            # Another thread copies the result to record it, and must finish before a sum of gradients
            # overwrites it.
            pynative.wait_for_queue()
        return result

    def _dispatch(self, inputs: tuple[Tensor, ...]) -> Any:
        """MindSpore keeps a launch for each setting and shape. Past a limit, calls share a slower one."""
        shapes = tuple([x.shape for x in inputs])
        compiled = self._compiled_shapes
        if compiled is not None and (shapes in compiled or len(compiled) < _MOST_COMPILED_SHAPES):
            compiled.add(shapes)
        elif not is_tracing():
            primitive, encoded = self._shared_launch
            with pynative.dynamic_launches():
                return primitive.launch(*encoded, *inputs)
        return self.launch(*inputs)

    @cached_property
    def _compiled_shapes(self) -> set[tuple[Shape, ...]] | None:
        """The shapes that have their own launch. None if the kernel already has too many other settings."""
        by_settings, key = _compiled[self._kernel], tuple(self._attributes.items())
        has_room = len(by_settings) < _MOST_COMPILED_SETTINGS
        return by_settings.setdefault(key, set()) if has_room else by_settings.get(key)

    @cached_property
    def _shared_launch(self) -> tuple[_SharedPrimitive, list[Tensor]]:
        names = [name for name in self._attributes if name in ENCODABLE]
        fixed = {name: value for name, value in self._attributes.items() if name not in names}
        encoded = [encode(self._attributes[name]) for name in names]
        return _shared_primitive(self._kernel, carried=" ".join(names), **fixed), encoded

    def get_bprop(self) -> Function:
        # Built on demand, because the derivatives of a kernel refer to each other.
        self._bprop = self._bprop or self._kernel.gradient(self._attributes)
        return self._bprop

    def get_vmap_rule(self) -> Function:
        batched = self._kernel.bind(**{**self._attributes, "mapped": self.mapped + 1})
        unmapped = self._kernel.bind(**self._attributes)
        kernel = self._kernel
        broadcasts, gradients_of, outputs = (
            tuple(kernel.broadcasts),
            tuple(kernel.gradients_of),
            kernel.outputs,
        )

        def launch(inputs: tuple[_Mapped, ...], size: int, copied: int | None) -> Any:
            copies = [1 if index in broadcasts and index != copied else size for index in range(len(inputs))]
            return batched(*[_batch_operand(*inputs[index], copies[index]) for index in range(len(inputs))])

        def gradients(inputs: tuple[_Mapped, ...], size: int) -> list[Tensor]:
            """The kernel sums a broadcast input's gradient over the map, but vmap wants one for each entry.

            So that gradient gets its own launch on copies of the input. A graph drops the launch if it is
            unused.
            """
            is_broadcast = [index in broadcasts and inputs[index][1] is None for index in gradients_of]
            shared: Any = None if all(is_broadcast) else launch(inputs, size, None)
            return [
                (launch(inputs, size, gradients_of[i]) if is_broadcast[i] else shared)[i]
                for i in range(outputs)
            ]

        def rule(*inputs: _Mapped) -> Any:
            size = None
            for tensor, axis in inputs:
                if axis is not None:
                    size = tensor.shape[axis]
            if size is None:
                result, result_axis = unmapped(*[tensor for tensor, _ in inputs]), None
            else:
                result = gradients(inputs, size) if gradients_of else launch(inputs, size, None)
                result_axis = 0
            if outputs == 1:
                return result, result_axis
            return tuple([(each, result_axis) for each in result])

        return rule if kernel.vmap is None else kernel.vmap(self._attributes, rule)


class _SharedPrimitive(_Primitive):
    """For PyNative mode only. The settings that ``carried`` names come encoded, as the first inputs."""

    def get_bprop(self) -> Function:
        fixed = dict(self._attributes)
        names = fixed.pop("carried").split()

        def bprop(*arguments: Tensor) -> tuple[Tensor, ...]:
            encoded, rest = arguments[: len(names)], arguments[len(names) :]
            settings = dict(zip(names, map(decode, names, encoded)))
            return *encoded, *self._kernel.bind(**settings, **fixed).get_bprop()(*rest)

        return bprop


_primitive = lru_cache(256, typed=True)(_Primitive)
_shared_primitive = cache(_SharedPrimitive)
_compiled: defaultdict[Kernel, dict[object, set[tuple[Shape, ...]]]] = defaultdict(dict)


def waited_for(kernel: _Primitive) -> Function:
    """For a kernel that checks values. In PyNative mode its error would otherwise surface in a later call."""

    def in_graph(*inputs: Tensor) -> Any:
        return kernel(*inputs)

    def eagerly(*inputs: Tensor) -> Any:
        result = kernel(*inputs)
        pynative.wait_for_queue()
        return result

    return InlinedCall(f"WaitedFor{kernel.reg_op_name}{kernel.launch_key}", in_graph, eagerly)


def _batch_operand(tensor: Tensor, axis: int | None, copies: int) -> Tensor:
    """`mapped_axis_first`, without a copy where none is needed."""
    if axis == 0:
        return tensor
    if axis is None and copies == 1:
        return ops.reshape(tensor, (1,) + tensor.shape)
    # On the CPU, a graph can neither transpose nor broadcast bfloat16.
    wide = ops.cast(tensor, ms.float32) if tensor.dtype == ms.bfloat16 else tensor
    return ops.cast(mapped_axis_first(wide, axis, copies), tensor.dtype)
