"""The one place that decides which implementation of an operator runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import mindspore as ms

_DEVICE_ROUTES = {"CPU": "cpu", "Ascend": "ascend"}
_portable = ContextVar("portable", default=False)


def current_route() -> str:
    """One of "cpu", "ascend" and "portable"."""
    if _portable.get():
        return "portable"
    return _DEVICE_ROUTES.get(ms.get_context("device_target"), "portable")


@contextmanager
def portable() -> Iterator[None]:
    """Builds the operators from MindSpore's own primitives, so that an export needs nothing from this package."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)
