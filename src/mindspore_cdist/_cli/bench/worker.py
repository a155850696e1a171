"""Measures one library on one row, in a process that does nothing else."""

from __future__ import annotations

import pickle
import re
import time
from pathlib import Path
from typing import Any

import numpy as np

from .libraries import LIBRARIES, Results
from .rows import Row

_WARM_UP_EXTENT = 32
_FEWEST_SAMPLES = 3
_LONGEST_OVERRUN = 4  # of the time budget, to reach the fewest samples


def _resident_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def _wants_more(samples: int, elapsed: float, budget: float) -> bool:
    return elapsed < budget * (1 if samples >= _FEWEST_SAMPLES else _LONGEST_OVERRUN)


def measure(row: Row, name: str, arrays: list[Any], sample: list[int], budget: float) -> dict[str, Any]:
    """The time of each call, the memory that one call needs, and the rows `sample` of its result."""
    library = LIBRARIES[name](row.device)
    operation = getattr(library, row.operation)

    def timed(tensors: list[Any], calls: int) -> tuple[float, Results]:
        start = time.perf_counter()
        for _ in range(calls):
            results = operation(row, *tensors)
        library.wait(results)
        return (time.perf_counter() - start) / calls, results

    # A small call loads code and starts threads, but leaves no pool that would hide what the real one needs.
    corners = [array[(slice(_WARM_UP_EXTENT),) * array.ndim].copy() for array in arrays]
    timed([library.tensor(corner, row.dtype) for corner in corners], 1)
    tensors = [library.tensor(array, row.dtype) for array in arrays]
    library.wait(tensors)

    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM, the peak
    before = _resident_bytes("VmRSS")
    first, results = timed(tensors, 1)
    peak = _resident_bytes("VmHWM") - before
    values = library.array(results[0])[sample]
    output = sum(result.nbytes for result in results)
    del results

    times = [first]
    start = time.perf_counter() - first
    while _wants_more(len(times), time.perf_counter() - start, budget):
        times.append(timed(tensors, row.burst)[0])
    return {"times": times, "peak_bytes": max(peak, 0), "output_bytes": output, "values": values}


def main(folder: Path) -> None:
    job = pickle.loads((folder / "job").read_bytes())
    arrays = [np.load(path) for path in sorted(folder.glob("*.npy"))]
    result = measure(Row(**job["row"]), job["library"], arrays, job["sample"], job["budget"])
    (folder / "result").write_bytes(pickle.dumps(result))
