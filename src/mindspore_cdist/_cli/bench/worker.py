"""Measures one library on one row, in a process that does nothing else."""

from __future__ import annotations

import re
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .libraries import LIBRARIES
from .library import Results
from .row import Row

_WARM_UP_EXTENT = 32


def _resident_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


class Trial:
    def __init__(self, row: Row, name: str, arrays: list[Any]) -> None:
        self._row, self._library = row, LIBRARIES[name](row.device)
        self._library.setting = self._library.settings[0]
        # A small call loads code and starts threads, but leaves no pool to hide the real one's memory.
        extent = slice(max(_WARM_UP_EXTENT, row.k))
        self._load(
            [
                array[(slice(2),) * (array.ndim - 2) + (extent,) * min(array.ndim, 2)].copy()
                for array in arrays
            ]
        )
        self._timed(1)
        self._load(arrays)
        if self._library.compiles:
            self._timed(1)
        if len(self._library.settings) > 1:
            self._library.setting = min(self._library.settings, key=self._time_with)

    def _time_with(self, setting: Any) -> float:
        self._library.setting = setting
        return min(self._timed(1)[0] for _ in range(2))

    def first_call(self, sample: list[int]) -> dict[str, Any]:
        """One call's time, its peak memory, and the rows `sample` of its result."""
        Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM, the peak
        before = _resident_bytes("VmRSS")
        seconds, results = self._timed(1)
        return {
            "seconds": seconds,
            "peak_bytes": max(_resident_bytes("VmHWM") - before, 0),
            "output_bytes": sum(getattr(result, "nbytes", 0) for result in results),
            "values": None
            if self._library.is_yardstick
            else self._library.sampled(self._row, results, sample),
        }

    def turn(self, budget: float) -> list[float]:
        """The times of at least one call."""
        time.sleep(self._library.settling_seconds)
        times: list[float] = []
        while not times or sum(times) * self._row.burst < budget:
            times.append(self._timed(self._row.burst)[0])
        return times

    def _load(self, arrays: list[Any]) -> None:
        self._tensors = [self._library.tensor(array, self._row.dtype) for array in arrays]
        self._library.wait(self._tensors)

    def _timed(self, calls: int) -> tuple[float, Results]:
        operation = getattr(self._library, self._row.operation)
        start = time.perf_counter()
        for _ in range(calls):
            results = operation(self._row, *self._tensors)
        self._library.wait(results)
        return (time.perf_counter() - start) / calls, results


def main(descriptor: int) -> None:
    """Measures once for each time budget that arrives, until the process is killed."""
    parent = Connection(descriptor)
    row, name, arrays, sample = parent.recv()
    trial = Trial(Row(**row), name, arrays)
    parent.send(trial.first_call(sample))
    while True:
        parent.send(trial.turn(parent.recv()))
