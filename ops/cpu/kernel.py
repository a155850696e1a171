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
from ..framework.compiler import is_tracing
from ..framework.custom import LibraryCall
from .carriers import CARRIABLE, from_carrier, to_carrier
from .library import library

# Elements read and written. A smaller kernel is over before a sleeping thread would wake.
_WORTH_SLEEPING = 1 << 15
_MOST_COMPILED_SETTINGS, _MOST_COMPILED_SHAPES = 16, 64

Attributes = dict[str, Any]
_Mapped = tuple[Tensor, Optional[int]]  # With its mapped axis.


@dataclass(frozen=True)
class Kernel:
    """A CPU kernel. Its symbol and the names of its attributes are stored in MindIR files: never change them.

    ``gradient`` builds the bprop from the attributes.
    """

    symbol: str
    gradient: Callable[[Attributes], Function]
    outputs: int = 1
    stretches: Sequence[int] = ()  # The inputs that it broadcasts, and so that vmap need not copy.
    gradients_of: Sequence[int] = ()  # If its outputs are gradients, the input that each is shaped as.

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
            # Another thread copies the result to record it, while the gradient of a sum would write to it.
            pynative.wait_for_queue()
        return result

    def _dispatch(self, inputs: tuple[Tensor, ...]) -> Any:
        """MindSpore compiles for each setting and shape, and keeps it. Later ones share a slower launch."""
        shapes = tuple([x.shape for x in inputs])
        compiled = self._compiled_shapes
        if compiled is not None and (shapes in compiled or len(compiled) < _MOST_COMPILED_SHAPES):
            compiled.add(shapes)
        elif not is_tracing():
            primitive, carriers = self._shared_launch
            with pynative.dynamic_launches():
                return primitive.launch(*carriers, *inputs)
        return self.launch(*inputs)

    @cached_property
    def _compiled_shapes(self) -> set[tuple[Shape, ...]] | None:
        """None if the kernel has been launched with too many other settings."""
        by_settings, key = _compiled[self._kernel], tuple(self._attributes.items())
        return (
            by_settings.setdefault(key, set())
            if len(by_settings) < _MOST_COMPILED_SETTINGS
            else by_settings.get(key)
        )

    @cached_property
    def _shared_launch(self) -> tuple[_SharedPrimitive, list[Tensor]]:
        names = [name for name in self._attributes if name in CARRIABLE]
        fixed = {name: value for name, value in self._attributes.items() if name not in names}
        carriers = [to_carrier(self._attributes[name]) for name in names]
        return _shared_primitive(self._kernel, carried=" ".join(names), **fixed), carriers

    def get_bprop(self) -> Function:
        # Built on demand, because the derivatives of a kernel refer to each other.
        self._bprop = self._bprop or self._kernel.gradient(self._attributes)
        return self._bprop

    def get_vmap_rule(self) -> Function:
        batched = self._kernel.bind(**{**self._attributes, "mapped": self.mapped + 1})
        unmapped = self._kernel.bind(**self._attributes)
        kernel = self._kernel
        stretches, gradients_of, outputs = tuple(kernel.stretches), tuple(kernel.gradients_of), kernel.outputs

        def launch(inputs: tuple[_Mapped, ...], size: int, copied: int | None) -> Any:
            copies = [1 if place in stretches and place != copied else size for place in range(len(inputs))]
            return batched(*[_axis_first(*inputs[place], copies[place]) for place in range(len(inputs))])

        def gradients(inputs: tuple[_Mapped, ...], size: int) -> list[Tensor]:
            """A stretched input's gradient is summed over the map, where vmap wants one for each entry.

            So that gradient has a launch of its own, on copies, which a graph drops if it is not used.
            """
            is_stretched = [place in stretches and inputs[place][1] is None for place in gradients_of]
            shared: Any = None if all(is_stretched) else launch(inputs, size, None)
            return [
                (launch(inputs, size, gradients_of[i]) if is_stretched[i] else shared)[i]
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
            return tuple([(part, result_axis) for part in result])

        return rule


class _SharedPrimitive(_Primitive):
    """Takes the settings that ``carried`` names as its first inputs. It runs only in PyNative mode."""

    def get_bprop(self) -> Function:
        fixed = dict(self._attributes)
        names = fixed.pop("carried").split()

        def bprop(*arguments: Tensor) -> tuple[Tensor, ...]:
            carriers, rest = arguments[: len(names)], arguments[len(names) :]
            settings = dict(zip(names, map(from_carrier, names, carriers)))
            return *carriers, *self._kernel.bind(**settings, **fixed).get_bprop()(*rest)

        return bprop


_primitive = lru_cache(256, typed=True)(_Primitive)
_shared_primitive = cache(_SharedPrimitive)
_compiled: defaultdict[Kernel, dict[object, set[tuple[Shape, ...]]]] = defaultdict(dict)


def _axis_first(tensor: Tensor, axis: int | None, copies: int) -> Tensor:
    """Moves the mapped axis to the front, or adds one there of size ``copies``."""
    if axis == 0:
        return tensor
    if axis is None and copies == 1:
        return ops.reshape(tensor, (1,) + tensor.shape)  # noqa: RUF005, a graph cannot unpack a dynamic shape
    # On the CPU, a graph can neither transpose nor broadcast bfloat16.
    wide = ops.cast(tensor, ms.float32) if tensor.dtype == ms.bfloat16 else tensor
    if axis is None:
        return ops.cast(ops.broadcast_to(wide, (copies,) + tensor.shape), tensor.dtype)  # noqa: RUF005
    return ops.cast(ops.movedim(wide, axis, 0), tensor.dtype)
