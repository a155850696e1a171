"""Runs the command `check`, and reads its report."""

import io
import re
from contextlib import redirect_stdout

import mindspore as ms
import pytest

from mindspore_cdist._cli import main
from mindspore_cdist._cli.check import command


def verdicts(output):
    """The last cell of each line of the table, by check and dtype."""
    lines = (re.split("  +", line.strip()) for line in output.splitlines())
    known = "ok", "WRONG", "FAILED", "refused"
    return {(cells[0], cells[1]): cells[-1] for cells in lines if cells[-1] in known}


def run_checks(is_wanted):
    """The exit status, the verdicts and the report of some checks, in this process."""
    checks = list(filter(is_wanted, command._checks(ms.get_context("device_target"))))
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as report:
        patch.setattr(command, "_checks", lambda device: checks)
        status = main(["check"])
    return status, verdicts(report.getvalue()), report.getvalue()
