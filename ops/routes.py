"""Chooses among the composite routes."""

from __future__ import annotations

from functools import cache
from typing import Any

from .ascend.array_ops import AscendOps
from .ascend.route import AscendRoute
from .composite.route import Route
from .dispatch.operator import Builder
from .framework import Function
from .framework.context import Context
from .onnx.array_ops import OnnxOps
from .onnx.route import OnnxRoute
from .portable.array_ops import PortableOps
from .portable.route import PortableRoute


@cache
def _route(context: Context) -> Route:
    if context.route == "onnx":
        return OnnxRoute(context, OnnxOps(context), loop_xp=None, has_gradients=False)
    route, xp = (
        (AscendRoute, AscendOps(context))
        if context.route == "ascend"
        else (PortableRoute, PortableOps(context))
    )
    return route(context, xp, loop_xp=xp)


def on_each_route(shared: Builder, **own: Builder) -> Builder:
    """An Operator's ``composite``, from builders that take a Route and then the settings.

    A route that is named in ``own`` uses that builder instead of the shared one.
    """

    def build(context: Context, *settings: Any) -> Function:
        return own.get(context.route, shared)(_route(context), *settings)

    return build
