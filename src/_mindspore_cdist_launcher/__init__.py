"""Starts the `mindspore-cdist` command. This package is separate so that `run` need not import MindSpore."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NoReturn


def main() -> int:
    if sys.argv[1:2] == ["run"] and sys.argv[2:] and os.path.isfile(sys.argv[2]):
        run_patched(sys.argv[2:])
    from mindspore_cdist._cli import main as parse_and_execute

    return parse_and_execute()


def run_patched(argv: list[str]) -> NoReturn:
    """Becomes `python SCRIPT ARGS`, with site/sitecustomize.py to apply the patch."""
    # Reads the environment as the process received it, since importing MindSpore changes it.
    entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    environment = dict(entry.partition(b"=")[::2] for entry in entries if entry)
    folders = [os.fsencode(Path(__file__).with_name("site"))]
    folders += [environment[b"PYTHONPATH"]] if b"PYTHONPATH" in environment else []
    environment[b"PYTHONPATH"] = b":".join(folders)
    os.execve(sys.executable, [sys.executable, "--", *argv], environment)
