"""Selects the device, and describes the machine for a report."""

from __future__ import annotations

import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

import mindspore as ms

from .._ops.cpu import library


def _processor() -> str:
    # Only x86 names its processor in this file.
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def use_device(device: str) -> bool:
    """Selects the device, or says what it needs."""
    try:
        ms.set_device(device)
    except RuntimeError as error:
        needs = (
            "an NPU with its driver, and CANN's set_env.sh sourced" if device == "Ascend" else "its driver"
        )
        print(f"MindSpore cannot use the device {device} here. It needs {needs}.", file=sys.stderr)
        print(*(line for line in str(error).splitlines() if "failed" in line), sep="\n", file=sys.stderr)
        return False
    return True


def describe(*packages: str) -> dict[str, str]:
    return {
        **{name: version(name) for name in ("mindspore-cdist", "mindspore", "numpy", *packages)},
        "python": platform.python_version(),
        "processor": _processor(),
        "cores": str(len(os.sched_getaffinity(0))),
        "instruction set": library.instruction_set(),
        "threads": str(library.thread_count()),
    }
