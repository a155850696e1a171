"""Python imports this at start-up under `mindspore-cdist run`. It patches MindSpore once that is imported."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType


class _PatchingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        sys.meta_path.remove(_finder)
        super().exec_module(module)
        importlib.import_module("mindspore_cdist").patch()


class _Finder:
    """Hooks whichever package is imported first: ours imports MindSpore long before it defines `patch`."""

    is_searching = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in ("mindspore", "mindspore_cdist") or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.origin:
            spec.loader = _PatchingLoader(name, spec.origin)
        return spec


def _leave_no_trace() -> None:
    """Takes this folder off both paths, and imports the `sitecustomize` that this one has hidden, if any."""
    folder, separator, rest = os.environ.pop("PYTHONPATH").partition(":")
    if separator:
        os.environ["PYTHONPATH"] = rest
    sys.path.remove(folder)
    this = sys.modules.pop(__name__)
    sys.modules[__name__] = importlib.import_module(__name__) if find_spec(__name__) else this


_finder = _Finder()
sys.meta_path.insert(0, _finder)
_leave_no_trace()
