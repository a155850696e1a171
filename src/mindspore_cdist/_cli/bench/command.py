"""Time the operators beside the peers that are installed."""

from __future__ import annotations

import argparse
import sys
from fnmatch import fnmatchcase
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from .. import machine
from ..table import tabulate
from .libraries import LIBRARIES
from .report import Report, duration
from .row import OURS, Row
from .rows import ROWS, rows_on_features
from .turns import measure


def _matching_rows(pattern: str) -> list[str]:
    names = [name for name in ROWS if fnmatchcase(name, pattern)]
    if not names:
        raise argparse.ArgumentTypeError(f"no row matches '{pattern}'; --list shows them")
    return names


def _seconds(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be positive and finite, but got {text}")
    return float(text)


def _factor(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, but got {text}")
    return int(text)


def _output(text: str) -> Path:
    if not Path(text).parent.is_dir() or Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"'{text}' must be a file in a folder that exists")
    return Path(text)


def _chart(text: str) -> Path:
    if not find_spec("matplotlib"):
        raise argparse.ArgumentTypeError("needs matplotlib, which the 'bench' extra installs")
    if Path(text).suffix not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"'{text}' must end in .png, .svg or .pdf")
    return _output(text)


def _features(text: str) -> list[Row]:
    try:
        features = np.load(text, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise argparse.ArgumentTypeError(f"cannot read '{text}' as a .npy file: {error}") from None
    if getattr(features, "ndim", 0) != 2 or len(features) < 64 or features.dtype.kind not in "fiu":
        raise argparse.ArgumentTypeError(f"'{text}' must hold a matrix of numbers with at least 64 rows")
    return rows_on_features(Path(text), *features.shape)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("rows", nargs="*", type=_matching_rows, metavar="ROW", help="a name or a glob (default: all rows)")
    add("--list", action="store_true", help="show the rows, and measure nothing")
    add(
        "--library",
        action="append",
        choices=LIBRARIES,
        metavar="NAME",
        help=f"measure only this one of {', '.join(LIBRARIES)}; may be repeated",
    )
    add(
        "--features",
        action="extend",
        default=[],
        type=_features,
        metavar="FILE",
        help="add rows on your own features, a matrix in a .npy file; may be repeated",
    )
    add("--seconds", type=_seconds, default=1.0, help="time for each library on each row (default: 1)")
    add("--device", choices=("CPU", "Ascend"), default="CPU", help="where to compute (default: CPU)")
    add("--shrink", type=_factor, default=1, metavar="N", help="use N times fewer rows, for a quick trial")
    add("--json", type=_output, metavar="FILE", help="write the results as JSON")
    add("--chart", type=_chart, metavar="FILE", help="draw the results, as .png, .svg or .pdf")


def execute(arguments: argparse.Namespace) -> int:
    chosen = {name for names in arguments.rows for name in names} or set(() if arguments.features else ROWS)
    rows = [row for name, row in ROWS.items() if name in chosen] + arguments.features
    rows = [row.on(arguments.device).shrunk(arguments.shrink) for row in rows]
    if arguments.list:
        print(tabulate([(row.name, row.title, row.size, " ".join(row.peers)) for row in rows], "<<<<"))
        return 0

    if arguments.device != "CPU" and not machine.use_device(arguments.device):
        return 2
    libraries = _installed(arguments.library or list(LIBRARIES))
    if arguments.chart and OURS not in libraries:
        libraries.append(OURS)  # the chart's times are relative to it
    if "sgemm" not in libraries and any(LIBRARIES[name].multiplies for name in libraries):
        libraries.append("sgemm")  # shows whether the peers run at their best
    if any(row.needs_photographs for row in rows) and not find_spec("sklearn"):
        print("Not installed, so the rows on its photographs are left out: scikit-learn.", file=sys.stderr)
        rows = [row for row in rows if not row.needs_photographs]
    plan = {row: [name for name in (OURS, *row.peers) if name in libraries] for row in rows}
    total = sum(map(len, plan.values()))
    if not total:
        print("None of these rows measures one of these libraries.", file=sys.stderr)
        return 2

    report = Report(
        {**machine.describe(*_peer_distributions(libraries)), "device": arguments.device},
        {},
        {row.name: row for row in rows},
    )
    measured = 0
    outcomes = (
        (row, *outcome) for row in rows for outcome in measure(row, plan[row], arguments.seconds).items()
    )
    for step, (row, library, outcome) in enumerate(outcomes, 1):
        if isinstance(outcome, str):
            result = f"failed: {outcome}"
        else:
            result = duration(outcome.seconds)
            report.rows.setdefault(row.name, {})[library] = outcome
            measured += 1
        print(f"[{step}/{total}] {row.name}, {library}: {result}", file=sys.stderr)

    print(tabulate(list(report.machine.items()), "<<"), report.table(), sep="\n\n")
    if arguments.json:
        report.save(arguments.json)
    if arguments.chart and any(OURS in row for row in report.rows.values()):
        from .chart import draw  # matplotlib is optional

        draw(report, arguments.chart)
    return 0 if measured == total else 1


def _installed(libraries: list[str]) -> list[str]:
    missing = [name for name in libraries if not find_spec(LIBRARIES[name].module.partition(".")[0])]
    if missing:
        print(f"Not installed, so left out: {', '.join(missing)}.", file=sys.stderr)
    return [name for name in libraries if name not in missing]


def _peer_distributions(libraries: list[str]) -> list[str]:
    """The names that pip knows them by: faiss has several."""
    names = {str(distribution.metadata["Name"]) for distribution in distributions()}
    return sorted(name for name in names if name.removesuffix("-cpu").removesuffix("-gpu") in libraries)
