"""The routes that are built from primitives."""

from __future__ import annotations

from functools import partial
from typing import Any

from . import ascend, onnx, portable
from .dispatch.operator import Builder


def on_each_route(composite: Builder) -> dict[str, Any]:
    """An Operator's builders, from one that takes the route and then the settings."""
    routes = {"ascend": ascend.ROUTE, "onnx": onnx.ROUTE, "portable": portable.ROUTE}
    return {name: partial(composite, route) for name, route in routes.items()}
