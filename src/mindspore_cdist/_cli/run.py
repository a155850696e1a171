"""Run an unmodified script with patch() applied. The exit status is the script's."""

from __future__ import annotations

import argparse
from pathlib import Path

from _mindspore_cdist_launcher import run_patched


class _CommandLine(argparse.Action):
    """Takes the script and its arguments as one list: two positionals would lose a `--` between them."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if not isinstance(values, list) or not values:
            parser.error("the script to run is missing")
        if not Path(values[0]).is_file():
            parser.error(f"cannot open '{values[0]}': no such file")
        namespace.argv = values


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] SCRIPT [ARGS ...]"
    parser.add_argument(
        "argv",
        metavar="SCRIPT [ARGS ...]",
        nargs=argparse.REMAINDER,
        action=_CommandLine,
        help="a Python file, and the arguments to give it",
    )


def execute(arguments: argparse.Namespace) -> int:
    run_patched(arguments.argv)
