"""Sends MindSpore's own names for these operators to this package."""

from __future__ import annotations

from typing import Any

from mindspore import Tensor, ops
from mindspore.common._register_for_tensor import tensor_operator_registry
from mindspore.ops import functional_overload
from mindspore.ops.auto_generate import gen_ops_def
from mindspore.ops.operations import nn_ops

from . import patched
from ._ops.cdist import Cdist, cdist
from ._ops.pdist import Pdist
from ._ops.precision import compiled_whole, public


@ops.constexpr(check=False)  # type: ignore[untyped-decorator]
def _number(p: Any) -> Any:
    return p.item() if isinstance(p, Tensor) and p.size == 1 else p


@compiled_whole
def _cdist_impl(x1: Tensor, x2: Tensor, p: float | Tensor) -> Tensor:
    """MindSpore's cdist also takes ``p`` as a tensor."""
    return cdist(x1, x2, _number(p) if isinstance(p, Tensor) else p)


# For each operator: (module, name, replacement). MindSpore's functions look up the inner names at each call,
# so replacing those also redirects a function that was imported earlier.
_REPLACEMENTS: dict[str, list[tuple[object, str, object]]] = {
    "cdist": [
        (gen_ops_def, "cdist_impl", _cdist_impl),
        (ops, "Cdist", Cdist),
        (ops.operations, "Cdist", Cdist),
    ],
    "pdist": [(nn_ops, "Pdist", Pdist), (ops, "Pdist", Pdist), (ops.operations, "Pdist", Pdist)],
    "diagflat": [
        (owner, "diagflat", patched.diagflat) for owner in (ops, ops.functional, tensor_operator_registry)
    ],
    "floor_divide": [
        (gen_ops_def, "floor_div_op", patched.floor_divide),
        (functional_overload, "_floor_divide_instance", patched.floor_divide),
        (ops, "floor_div", patched.floor_div),
        (ops, "FloorDiv", patched.FloorDiv),
        (ops.operations, "FloorDiv", patched.FloorDiv),
    ],
}
_DEFAULT = ("cdist", "pdist")

_originals: dict[str, list[tuple[object, str, object]]] = {}


@public
def patch(*names: str) -> None:
    """Sends MindSpore's cdist and pdist here, and also those named: "diagflat", "floor_divide"."""
    for name in names:
        _check_name("patch", name)
    for name in (*_DEFAULT, *names):
        if name not in _originals:
            _originals[name] = [(owner, key, getattr(owner, key)) for owner, key, _ in _REPLACEMENTS[name]]
            _bind(_REPLACEMENTS[name])


@public
def unpatch() -> None:
    """Restores MindSpore's own objects."""
    while _originals:
        _bind(_originals.popitem()[1])


@public
def is_patched(name: str = "cdist") -> bool:
    """Whether MindSpore's operator of that name runs here."""
    _check_name("is_patched", name)
    return name in _originals


def _bind(bindings: list[tuple[object, str, object]]) -> None:
    for owner, key, value in bindings:
        setattr(owner, key, value)


def _check_name(function: str, name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"For '{function}', a name must be a str, but got {type(name).__name__}.")
    if name not in _REPLACEMENTS:
        raise ValueError(f"For '{function}', a name must be in {tuple(_REPLACEMENTS)}, but got {name!r}.")
