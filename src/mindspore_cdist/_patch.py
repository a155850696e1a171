"""Sends MindSpore's own names for these operators to this package."""

from __future__ import annotations

from typing import Any

from mindspore import Tensor, ops

from . import patched
from ._ops.cdist import Cdist, cdist
from ._ops.framework import patch_points
from ._ops.framework.compiler import entry_point, public
from ._ops.framework.patch_points import Binding
from ._ops.pdist import Pdist


@ops.constexpr(check=False)
def _number(p: Any) -> Any:
    return p.item() if isinstance(p, Tensor) and p.size == 1 else p


@entry_point
def _cdist_impl(x1: Tensor, x2: Tensor, p: float | Tensor) -> Tensor:
    """MindSpore's cdist also takes ``p`` as a tensor."""
    return cdist(x1, x2, _number(p) if isinstance(p, Tensor) else p)


_REPLACEMENTS = {
    "cdist": patch_points.for_cdist(_cdist_impl, Cdist),
    "pdist": patch_points.for_pdist(Pdist),
    "diagflat": patch_points.for_diagflat(patched.diagflat),
    "floor_divide": patch_points.for_floor_divide(patched.floor_divide, patched.floor_div, patched.FloorDiv),
}
_DEFAULT = ("cdist", "pdist")

_originals: dict[str, list[Binding]] = {}


@public
def patch(*names: str) -> None:
    """Sends MindSpore's cdist and pdist here, and also those named: "diagflat", "floor_divide".

    Example:
        >>> mc.patch()
        >>> ms.ops.cdist(ms.ops.ones((2, 1, 5, 3)), ms.ops.ones((4, 6, 3))).shape
        (2, 4, 5, 6)
        >>> mc.unpatch()
    """
    for name in names:
        _check_name("patch", name)
    for name in (*_DEFAULT, *names):
        if name not in _originals:
            _originals[name] = [(owner, key, getattr(owner, key)) for owner, key, _ in _REPLACEMENTS[name]]
            _bind(_REPLACEMENTS[name])


@public
def unpatch() -> None:
    """Restores MindSpore's own objects.

    Example:
        >>> mc.patch()
        >>> mc.unpatch()
        >>> mc.is_patched()
        False
    """
    while _originals:
        _bind(_originals.popitem()[1])


@public
def is_patched(name: str = "cdist") -> bool:
    """Whether MindSpore's operator of that name runs here.

    Example:
        >>> mc.is_patched("floor_divide")
        False
    """
    _check_name("is_patched", name)
    return name in _originals


def _bind(bindings: list[Binding]) -> None:
    for owner, key, value in bindings:
        setattr(owner, key, value)


def _check_name(function: str, name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"For '{function}', a name must be a str, but got {type(name).__name__}.")
    if name not in _REPLACEMENTS:
        raise ValueError(f"For '{function}', a name must be in {tuple(_REPLACEMENTS)}, but got {name!r}.")
