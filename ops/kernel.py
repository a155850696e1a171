"""Binds the kernels in our library to MindSpore through ``ops.Custom``."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops
from mindspore.graph.api import _pynative_executor

from .._infer.tensor import Shape
from . import callers
from .operator import Function

LIBRARY = str(files("mindspore_cdist") / "libmindspore_cdist.so")

# Elements read and written. A smaller kernel is over before a sleeping thread would wake.
_WORTH_SLEEPING = 1 << 15
_MOST_COMPILED_SHAPES = 64

Attributes = dict[str, Any]


@dataclass(frozen=True)
class Kernel:
    """A CPU kernel. Its symbol and the names of its attributes are stored in MindIR files: never change them.

    ``gradient`` builds the bprop from the attributes. ``broadcasts`` says that under ``vmap`` the kernel can
    stretch an input that is not mapped, so that the input need not be copied.
    """

    symbol: str
    gradient: Callable[[Attributes], Function]
    outputs: int = 1
    broadcasts: bool = False

    def bind(self, **attributes: object) -> Function:
        """The primitive. Its attribute ``mapped`` counts the leading dimensions that ``vmap`` has added."""
        return _primitive(self, **{"mapped": 0, **attributes})


class _Primitive(ops.Custom):  # type: ignore[misc]
    def __init__(self, kernel: Kernel, **attributes: object) -> None:
        super().__init__(f"{LIBRARY}:{kernel.symbol}", None, None, "aot")
        _library()  # Tells the kernels how many threads they may use.
        self._kernel, self._attributes = kernel, attributes
        self.add_prim_attr("reg_op_name", kernel.symbol)  # C++ inference fails without it.
        self.add_prim_attr("multi_output", kernel.outputs > 1)
        for name, value in attributes.items():
            self.add_prim_attr(name, value)
        self._bprop: Function | None = None
        self._compiled_shapes: set[tuple[Shape, ...]] = set()
        self._dynamic: _Primitive | None = None

    def __call__(self, *inputs: Tensor) -> Any:
        seen = _library().FinishedKernels()
        result = self._launch(inputs)
        output = result[0] if isinstance(result, tuple) else result
        size = output.size if isinstance(output, Tensor) else 0
        if size and size + sum(x.size for x in inputs) >= _WORTH_SLEEPING:
            _library().SleepThroughKernel(seen)  # kernels/launch.h says why.
        return result

    def _launch(self, inputs: tuple[Tensor, ...]) -> Any:
        """MindSpore compiles for each shape, and keeps it. Later shapes share one slower, dynamic launch."""
        shapes = tuple([x.shape for x in inputs])
        if shapes in self._compiled_shapes or len(self._compiled_shapes) < _MOST_COMPILED_SHAPES:
            self._compiled_shapes.add(shapes)
            # Custom's own call does not stand aside once a traced graph is compiled.
            return ops.Primitive.__call__(self, *inputs)
        # MindSpore marks the primitive of a dynamic launch for good, so this takes a second one.
        self._dynamic = self._dynamic or _Primitive(self._kernel, **self._attributes)
        _pynative_executor.set_cell_use_dynamic_shape_process(True)
        try:
            return ops.Primitive.__call__(self._dynamic, *inputs)
        finally:
            _pynative_executor.set_cell_use_dynamic_shape_process(callers.is_in_dynamic_cell())

    def get_bprop(self) -> Function:
        # Built on demand, because the derivatives of a kernel refer to each other.
        self._bprop = self._bprop or self._kernel.gradient(self._attributes)
        return self._bprop

    def get_vmap_rule(self) -> Function:
        batched = self._kernel.bind(**{**self._attributes, "mapped": self.mapped + 1})
        unmapped = self._kernel.bind(**self._attributes)
        broadcasts, outputs = self._kernel.broadcasts, self._kernel.outputs

        def rule(*inputs: tuple[Tensor, int | None]) -> Any:
            size = None
            for tensor, axis in inputs:
                if axis is not None:
                    size = tensor.shape[axis]
            if size is None:
                result, result_axis = unmapped(*[tensor for tensor, _ in inputs]), None
            else:
                copies = 1 if broadcasts else size
                result, result_axis = batched(*[_axis_first(*pair, copies) for pair in inputs]), 0
            if outputs == 1:
                return result, result_axis
            return (result[0], result_axis), (result[1], result_axis)

        return rule


_primitive: Callable[..., Function] = lru_cache(1024, typed=True)(_Primitive)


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


def instruction_sets() -> tuple[str, ...]:
    """Those that this machine has, narrowest first."""
    return tuple(exported("InstructionSets", ctypes.c_char_p)().decode().split())


def instruction_set() -> str:
    """The one that the kernels use."""
    return str(exported("InstructionSet", ctypes.c_char_p)().decode())


def thread_count() -> int:
    return int(exported("ThreadCount", ctypes.c_int)())


@cache
def exported(symbol: str, result: type, *arguments: type) -> Function:
    """A plain C function of the library, with these ctypes."""
    return ctypes.CFUNCTYPE(result, *arguments)((symbol, _library()))


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(LIBRARY)
    library.LimitThreads(os.environb.get(b"OMP_NUM_THREADS", b""))
    return library
