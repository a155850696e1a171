"""The results as a picture: a line for each row, with a mark for each library's time, memory and error."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .libraries import LIBRARIES
from .report import Measurement, Report, duration
from .row import OURS, Row
from .rows import GROUPS, HEADLINES

_INK, _MUTED, _RULE, _BAND, _BLUE, _RED = "#1f2328", "#6b7480", "#d5dae0", "#f3f5f8", "#0b62d6", "#c4372f"
_TIMES = "\N{MULTIPLICATION SIGN}"
_LINE_INCHES, _HEAD_INCHES, _FOOT_INCHES, _WIDTH_INCHES = 0.235, 1.35, 0.62, 11.5

# Shapes differ too, for those who cannot tell the colours apart.
_MARKS: dict[str, dict[str, Any]] = {
    OURS: {"marker": "o", "color": _BLUE, "markersize": 8.5, "zorder": 5},
    "mindspore": {"marker": "s", "color": "#39414d", "markersize": 6},
    "torch": {"marker": "D", "color": "#ee7a33", "markersize": 6.2, "zorder": 4},
    "scipy": {"marker": "^", "color": "#2a9d76", "markersize": 7.5},
    "faiss": {"marker": "v", "color": "#a160c9", "markersize": 7.5},
    "numpy": {"marker": "P", "color": "#c9a020", "markersize": 7.5},
    "sgemm": {
        "marker": "|",
        "color": _INK,
        "markersize": 12,
        "markeredgecolor": _INK,
        "markeredgewidth": 1.2,
    },
}
_MARKS["matmul"] = _MARKS["sgemm"]
_MARKS["pykeops"] = {"marker": "X", "color": "#c4478a", "markersize": 7.5}
_MARKS["plain"] = _MARKS["forward"] = _MARKS["blocking"] = {
    "marker": "o",
    "color": "#9dbdec",
    "markersize": 7,
}
_MARKS["kdtree"] = {**_MARKS["scipy"], "marker": "<"}
_MARKS["pykdtree"] = _MARKS["bounded"] = {**_MARKS["scipy"], "marker": ">", "color": "#1b7f8c"}
_MARKS["fpsample"] = _MARKS["vesin"] = {"marker": "*", "color": "#8c5a2b", "markersize": 10}
_PLAIN: dict[str, Any] = {"linestyle": "", "markeredgecolor": "white", "markeredgewidth": 0.6, "zorder": 3}


class _Panel(NamedTuple):
    title: str
    span: tuple[float, float]  # of the figure's width
    limits: tuple[float, float]  # values outside are drawn at these
    ticks: dict[float, str]
    value: Callable[[Measurement, Measurement], float | None]


_PANELS = (
    _Panel(
        "Time, as a multiple of ours",
        (0.285, 0.54),
        (0.1, 1000),
        {0.1: "≤0.1", 1: "1", 10: "10", 100: "100", 1000: "≥1000"},
        lambda measured, ours: measured.seconds / ours.seconds,
    ),
    _Panel(
        "Peak memory",
        (0.722, 0.835),
        (1e6, 2e9),
        {1e6: "≤1 MB", 3e7: "30 MB", 1e9: "1 GB"},
        lambda measured, ours: measured.peak_bytes,
    ),
    _Panel(
        "Error",
        (0.875, 0.98),
        (1e-9, 1),
        {1e-9: "≤1e-9", 1e-5: "1e-5", 1: "≥1"},
        lambda measured, ours: measured.error,
    ),
)


def draw(report: Report, path: Path) -> None:
    headings, lines = _layout(report)
    count = len(headings) + len(lines)
    height = count * _LINE_INCHES + _HEAD_INCHES + _FOOT_INCHES
    figure = Figure(figsize=(_WIDTH_INCHES, height))

    def add_axes(left: float, right: float) -> Any:
        axes = figure.add_axes((left, _FOOT_INCHES / height, right - left, count * _LINE_INCHES / height))
        axes.set(ylim=(count - 0.5, -0.5), yticks=[], frame_on=False)
        return axes

    page = add_axes(0, 1)
    page.set(xlim=(0, 1), xticks=[])
    _write_head(page, report)
    for y, heading in headings.items():
        page.axhspan(y - 0.42, y + 0.42, 0.008, 0.992, color=_BAND, linewidth=0)
        _write(page, 0.015, y, heading, weight="bold")
    trusted = {
        y: {
            library: each
            for library, each in report.rows[name].items()
            if not report.is_suspect(name, library)
        }
        for y, name in lines.items()
    }
    for y, name in lines.items():
        _write_line(page, y, report.definitions[name], trusted[y], bool(headings))
    for panel in _PANELS:
        _write(page, sum(panel.span) / 2, -2, panel.title, weight="bold", ha="center")
        _plot(add_axes(*panel.span), panel, trusted)
    notes = (
        "Left is better in each panel. Sizes are P x R x M. Memory includes the output. "
        "Errors are relative, against float64. Data is float32 unless a line says otherwise.\n"
        "sgemm, a matrix product, and the bounded pykdtree do other jobs, so they are only yardsticks. "
        "A peer that ran far below sgemm is left out."
    )
    _write(page, 0.015, count + 0.9, notes, color=_MUTED, size=8, linespacing=1.5)
    figure.savefig(path, dpi=150)


def _layout(report: Report) -> tuple[dict[int, str], dict[int, str]]:
    """The headings of groups and the names of rows, each by its line."""
    if all(OURS in report.rows.get(name, ()) for name in HEADLINES):
        return {}, dict(enumerate(HEADLINES))
    headings: dict[int, str] = {}
    lines: dict[int, str] = {}
    on_features = [row for row in report.definitions.values() if row.file]
    for heading, rows in [("on given features", on_features), *GROUPS.items()]:
        names = [row.name for row in rows if OURS in report.rows.get(row.name, ())]
        if names:
            y = len(headings) + len(lines)
            headings[y] = heading
            lines.update(enumerate(names, y + 1))
    return headings, lines


def _write(page: Any, x: float, y: float, text: str, **style: Any) -> None:
    page.text(x, y, text, **{"color": _INK, "size": 9, "va": "center", **style})


def _write_head(page: Any, report: Report) -> None:
    machine = report.machine
    _write(page, 0.015, -5.2, f"{OURS} beside its peers", size=15, weight="bold")
    setting = (
        "{processor}  ·  {instruction set}  ·  {threads} threads  ·  MindSpore {mindspore}, PyNative mode"
    )
    _write(page, 0.985, -5.2, setting.format_map(machine), color=_MUTED, size=8.5, ha="right")
    _write(page, 0.606, -2, "Ours", weight="bold", ha="right")
    _write(page, 0.682, -2, "Speed-up", weight="bold", ha="right")
    _write(page, 0.682, -1, "vs best peer", color=_MUTED, size=8, ha="right")
    shown = [
        name for name in LIBRARIES if any(name in report.rows[row] for row in _layout(report)[1].values())
    ]
    page.legend(
        [Line2D([], [], **{**_PLAIN, **_MARKS[name]}) for name in shown],
        [LIBRARIES[name].label for name in shown],
        loc="center left",
        bbox_to_anchor=(0.005, -3.7),
        bbox_transform=page.transData,
        ncols=9,
        frameon=False,
        fontsize=9,
        labelcolor=_INK,
        handletextpad=0.1,
        columnspacing=0.5,
    )


def _write_line(page: Any, y: int, row: Row, measurements: dict[str, Measurement], has_heading: bool) -> None:
    _write(page, 0.025, y, row.title if has_heading else HEADLINES[row.name])
    _write(page, 0.268, y, row.size.replace(" x ", _TIMES), color=_MUTED, size=7.5, ha="right")
    ours = measurements[OURS].seconds
    _write(page, 0.606, y, duration(ours).replace("us", "µs"), ha="right")
    peers = [
        measured.seconds
        for library, measured in measurements.items()
        if library not in (OURS, "blocking") and not LIBRARIES[library].is_yardstick
    ]
    if peers:
        ratio = min(peers) / ours
        text = f"{ratio:.{1 if ratio >= 1 else 2}f}{_TIMES}"
        _write(page, 0.682, y, text, color=_BLUE if ratio >= 1 else _RED, weight="bold", ha="right")


def _plot(axes: Any, panel: _Panel, lines: dict[int, dict[str, Measurement]]) -> None:
    low, high = panel.limits
    axes.set(xscale="log", xlim=panel.limits)
    axes.set_xticks(list(panel.ticks), panel.ticks.values())
    axes.minorticks_off()
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=8, labelcolor=_MUTED)
    axes.grid(axis="x", color=_RULE, linewidth=0.6, clip_on=False)
    for y, measurements in lines.items():
        values = {
            library: panel.value(measured, measurements[OURS]) for library, measured in measurements.items()
        }
        places = {
            library: high if math.isnan(value) else min(max(value, low), high)
            for library, value in values.items()
            if value is not None
        }
        axes.plot(list(places.values()), [y] * len(places), color=_RULE, linewidth=2, zorder=2)
        for library, x in places.items():
            axes.plot(x, y, clip_on=False, **{**_PLAIN, **_MARKS[library]})
