"""Sets ``ops.Custom`` (aot) up to call our library, or a CANN operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from mindspore import Tensor, ops

from . import Function

LIBRARY = str(files("mindspore_cdist") / "libmindspore_cdist.so")

_C_TYPES = {"float": "float", "int": "int64_t", "scalar": "aclScalar*"}


def _add_attributes(primitive: ops.Primitive, attributes: dict[str, Any]) -> None:
    """Also adds ``launch_key``, which spells out all the attributes, so no two settings share a launch.

    PyNative mode looks a compiled launch up by the attributes' values, joined without names or separators.
    """
    for name, value in {**attributes, "launch_key": repr(sorted(attributes.items()))}.items():
        primitive.add_prim_attr(name, value)


class LibraryCall(ops.Custom):
    """A CPU kernel of our library, with its C++ inference."""

    # While the device is Ascend, Custom would take every "aot" function for a CANN operator.
    is_ascend_c = property(lambda self: False, lambda self, value: None)

    def __init__(self, symbol: str, outputs: int, **attributes: Any) -> None:
        super().__init__(f"{LIBRARY}:{symbol}", None, None, "aot")
        self.add_prim_attr("reg_op_name", symbol)  # C++ inference fails without it.
        self.add_prim_attr("multi_output", outputs > 1)
        _add_attributes(self, attributes)

    def launch(self, *inputs: Any) -> Any:
        """Bypasses Custom's own call, which would run the kernel again after a trace has been compiled."""
        return ops.Primitive.__call__(self, *inputs)


class Signature(NamedTuple):
    """An operator's name in CANN and its arguments: tensors, scalars with their types, then one output."""

    name: str
    tensors: tuple[str, ...]
    scalars: tuple[tuple[str, str], ...] = ()


class Aclnn(ops.Custom):
    """A CANN operator. An entry of `dtypes` is one dtype for all tensors and the output, or one for each.

    `attributes` must hold whatever the C++ inference or `bprop` depends on. The inference sees no scalar
    arguments, and MindSpore tells primitives apart by their attributes alone.
    """

    def __init__(
        self, signature: Signature, dtypes: Sequence[Any], bprop: Function | None, **attributes: Any
    ) -> None:
        info = ops.CustomRegOp(signature.name).output(0, "out", "required").target("Ascend")
        for index, name in enumerate(signature.tensors):
            info.input(index, name, "required")
        for name, kind in signature.scalars:
            info.attr(name, "required", "float" if kind == "scalar" else kind)
        for dtype in dtypes:
            each = dtype if isinstance(dtype, tuple) else (dtype,) * (len(signature.tensors) + 1)
            info.dtype_format(*[(str(one).lower(), "DefaultFormat") for one in each])
        super().__init__(f"{LIBRARY}:{signature.name}", None, None, "aot", bprop, info.get_op_info())

        c_types = ["aclTensor*"] * len(signature.tensors) + [_C_TYPES[kind] for _, kind in signature.scalars]
        self.add_prim_attr("custom_inputs_type", [*c_types, "aclTensor*"])
        self.add_prim_attr("custom_callback_func", self.func)
        _add_attributes(self, attributes)
        # PyNative mode would move the scalars that are listed here out of the kernel's arguments.
        self.del_prim_attr("attr_names")

    def _generate_get_workspace_size_func(self) -> None:
        """Custom would compile a callback into the working directory. Ours are in infer/aclnn.cc."""

    __call__: Callable[..., Tensor] = ops.Primitive.__call__  # Custom's own call takes no scalars.
