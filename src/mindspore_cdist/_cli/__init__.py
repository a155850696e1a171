"""The `mindspore-cdist` command."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from . import run
from .bench import command as bench
from .check import command as check

_COMMANDS = {"run": run, "check": check, "bench": bench}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="mindspore-cdist", description="Fast, accurate distance operators for MindSpore."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        command.configure(commands.add_parser(name, help=command.__doc__, description=command.__doc__))
    arguments = parser.parse_args(argv)
    status: int = _COMMANDS[arguments.command].execute(arguments)
    return status
