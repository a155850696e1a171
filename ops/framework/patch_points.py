"""The names under which MindSpore looks its operators up.

MindSpore's functions look the inner names up at each call, so rebinding those also redirects a function that
the user has already imported.
"""

from __future__ import annotations

from mindspore import ops
from mindspore.common._register_for_tensor import tensor_operator_registry
from mindspore.ops import functional_overload
from mindspore.ops.auto_generate import gen_ops_def
from mindspore.ops.operations import nn_ops

from . import Function
from .version import VERSION

# A namespace, a name in it, and its value.
Binding = tuple[object, str, object]


def for_cdist(function: Function, operator: type) -> list[Binding]:
    inner = ("cdist_impl", function) if VERSION >= (2, 10) else ("Cdist", operator)
    return [(gen_ops_def, *inner), (ops, "Cdist", operator), (ops.operations, "Cdist", operator)]


def for_pdist(operator: type) -> list[Binding]:
    return [(owner, "Pdist", operator) for owner in (nn_ops, ops, ops.operations)]


def for_diagflat(function: Function) -> list[Binding]:
    return [(owner, "diagflat", function) for owner in (ops, ops.functional, tensor_operator_registry)]


def for_floor_divide(floor_divide: Function, floor_div: Function, operator: type) -> list[Binding]:
    return [
        (gen_ops_def, "floor_div_op", floor_divide),
        (functional_overload, "_floor_divide_instance", floor_divide),
        (ops, "floor_div", floor_div),
        (ops, "FloorDiv", operator),
        (ops.operations, "FloorDiv", operator),
    ]
