"""Selects the device, and describes the machine for a report."""

from __future__ import annotations

import os
import platform
import re
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import mindspore as ms

from .._ops.cpu import library
from .._ops.framework.device import ascend_chip, ascend_saturates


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
        "system": platform.platform(),
        "processor": _processor(),
        "cores": str(len(os.sched_getaffinity(0))),
        "instruction set": library.instruction_set(),
        "threads": str(library.thread_count()),
    }


def _recorded_version(*paths: Path) -> str:
    """From the first of these version.info files that can be read."""
    for path in paths:
        with suppress(OSError):
            if found := re.search(r"^Version=(.+)$", path.read_text(errors="replace"), re.MULTILINE):
                return found[1]
    return "unknown"


def describe_npu() -> dict[str, str]:
    home = Path(os.environ.get("ASCEND_HOME_PATH", ""))
    return {
        "chip": f"{ms.hal.get_device_name(0)} ({ascend_chip()})",
        "overflow": "saturates" if ascend_saturates() else "inf and NaN",
        "CANN": _recorded_version(home / "compiler/version.info", home / "share/info/runtime/version.info"),
        "CANN's ops-math": _recorded_version(
            home / "share/info/ops_math/version.info", home / "opp/version.info"
        ),
        "driver": _recorded_version(Path("/usr/local/Ascend/driver/version.info")),
    }
