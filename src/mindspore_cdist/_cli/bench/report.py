"""The results, as a table and as JSON."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..table import tabulate
from .libraries import LIBRARIES
from .row import OURS, Row
from .rows import ROWS

# In multiples of the matrix product's time. A slower peer may be badly built or set up.
_SUSPECT_SLOWNESS = 3


@dataclass(frozen=True)
class Measurement:
    seconds: float  # the median
    fastest_seconds: float
    samples: int
    peak_bytes: int  # beyond the inputs, with the outputs
    output_bytes: int
    error: float | None  # None where no distance is computed


@dataclass(frozen=True)
class Report:
    machine: dict[str, str]
    rows: dict[str, dict[str, Measurement]]  # by row, then by library
    definitions: dict[str, Row] = field(default_factory=lambda: ROWS)

    def is_suspect(self, name: str, library: str) -> bool:
        """Whether a peer ran so far below its own matrix product that a ratio to it would flatter us."""
        measured, product = self.rows[name][library], self.rows[name].get("sgemm")
        return bool(
            LIBRARIES[library].multiplies
            and product
            and measured.seconds > _SUSPECT_SLOWNESS * product.seconds
        )

    def table(self) -> str:
        lines = [("row", "size", "library", "median", "/ ours", "samples", "peak memory", "error", "")]
        for name, measurements in self.rows.items():
            heading = (name, self.definitions[name].size)
            for library, measured in measurements.items():
                is_suspect = self.is_suspect(name, library)
                ours = None if is_suspect else measurements.get(OURS)
                lines.append(
                    (
                        *heading,
                        LIBRARIES[library].label,
                        duration(measured.seconds),
                        f"{measured.seconds / ours.seconds:.2f}" if ours and library != OURS else "",
                        str(measured.samples),
                        f"{measured.peak_bytes / 1e6:.1f} MB",
                        "" if measured.error is None else f"{measured.error:.1e}",
                        "far below its matrix product: no ratio"
                        if is_suspect
                        else self._beside_baseline(name, library),
                    )
                )
                heading = ("", "")
        return tabulate(lines, "<<<>>>>><")

    def _beside_baseline(self, name: str, library: str) -> str:
        baseline = self.definitions[name].baseline or ""
        measured = self.rows.get(baseline, {}).get(library)
        return f"{self.rows[name][library].seconds / measured.seconds:.2f} x {baseline}" if measured else ""

    def save(self, path: Path) -> None:
        rows = [
            {
                **_finite(asdict(self.definitions[name])),
                "results": {
                    library: _finite({**asdict(measured), "is_suspect": self.is_suspect(name, library)})
                    for library, measured in measurements.items()
                },
            }
            for name, measurements in self.rows.items()
        ]
        path.write_text(json.dumps({"machine": self.machine, "rows": rows}, indent=1) + "\n")


def _finite(fields: dict[str, object]) -> dict[str, object]:
    """JSON has no infinity and no NaN, so they become strings."""
    return {
        name: str(value) if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in fields.items()
    }


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"
