"""What a report must say about where it was made."""

from __future__ import annotations

import os
import platform
from importlib.metadata import version
from pathlib import Path

from .._ops.cpu import library


def _processor() -> str:
    # Only x86 names its processor in this file.
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def describe(*packages: str) -> dict[str, str]:
    return {
        **{name: version(name) for name in ("mindspore-cdist", "mindspore", "numpy", *packages)},
        "python": platform.python_version(),
        "processor": _processor(),
        "cores": str(len(os.sched_getaffinity(0))),
        "instruction set": library.instruction_set(),
        "threads": str(library.thread_count()),
    }
