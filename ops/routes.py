"""The routes that are built from primitives."""

from __future__ import annotations

from functools import cache
from typing import Any

from . import ascend, onnx, portable
from .composite.route import Route
from .dispatch.operator import Builder
from .framework import Function
from .framework.context import Context


@cache
def _route(context: Context) -> Route:
    route: Route = {"ascend": ascend, "onnx": onnx, "portable": portable}[context.route].route(context)
    return route


def on_each_route(shared: Builder, **own: Builder) -> Builder:
    """An Operator's ``composite``, from builders that take a Route and then the settings.

    A route that is named has its ``own``.
    """

    def build(context: Context, *settings: Any) -> Function:
        return own.get(context.route, shared)(_route(context), *settings)

    return build
