"""Which MindSpore this is, and where it keeps the modules that have moved."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import mindspore as ms

VERSION = tuple(int(part) for part in ms.__version__.split(".")[:2])

_HAS_GRAPH_PACKAGE = VERSION >= (2, 9)

api: Any = import_module("mindspore.graph.api" if _HAS_GRAPH_PACKAGE else "mindspore.common.api")
tracing: Any = import_module(f"mindspore.{'graph' if _HAS_GRAPH_PACKAGE else 'common'}.jit_context")
bytecode_lists: Any = import_module(
    f"mindspore.{'graph._pijit' if _HAS_GRAPH_PACKAGE else '_extends.pijit'}.pijit_func_white_list"
)
