"""Reads what the mock recorded."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .ai_cpu import runs_on_ai_cpu


@dataclass(frozen=True)
class TensorArgument:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: str

    @property
    def item_bytes(self) -> int:
        bits = re.search(r"\d+", self.dtype)
        return int(bits[0]) // 8 if bits else 1

    @property
    def bytes(self) -> int:
        stored = math.prod(size for size, stride in zip(self.shape, self.strides) if stride or not size)
        return stored * self.item_bytes


@dataclass(frozen=True)
class Launch:
    """One run of an operator. Arguments are in the order of its C signature, so outputs come last."""

    name: str
    tensors: tuple[TensorArgument, ...]
    scalars: tuple[Any, ...]
    workspace_bytes: int

    @property
    def moved_bytes(self) -> int:
        """Its workspace and its operands."""
        return self.workspace_bytes + sum(tensor.bytes for tensor in self.tensors)

    @property
    def ai_cpu_elements(self) -> int:
        """Its largest tensor's, if it runs there."""
        return max(math.prod(tensor.shape) for tensor in self.tensors) if runs_on_ai_cpu(self) else 0


class Log:
    """The file named by ``MOCK_CANN_LOG``.

    MindSpore launches from other threads: call ``mindspore.runtime.synchronize()`` before using it.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def clear(self) -> None:
        self.path.write_text("")

    def launches(self, name: str | None = None) -> list[Launch]:
        """Every launch in order, or only those of one operator, such as ``"aclnnCdist"``."""
        return [
            Launch(
                event["name"],
                tuple(
                    TensorArgument(tuple(t["shape"]), tuple(t["strides"]), t["offset"], t["dtype"])
                    for t in event["tensors"]
                ),
                tuple(event["scalars"]),
                event["workspace_bytes"],
            )
            for event in self._events("launch")
            if name in (None, event["name"])
        ]

    def copies_to_host(self) -> list[int]:
        """The size in bytes of each device-to-host copy."""
        return [event["bytes"] for event in self._events("copy_to_host")]

    def _events(self, kind: str) -> list[dict[str, Any]]:
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]
