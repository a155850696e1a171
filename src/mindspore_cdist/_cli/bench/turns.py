"""Has the libraries take turns on one row, since a shared machine's speed drifts within seconds."""

from __future__ import annotations

import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..._ops.cpu import library
from .accuracy import Sample
from .report import Measurement
from .row import Row

_ROUNDS = 7
_BLAS_KERNELS = {"avx512": "SkylakeX", "avx2": "Haswell"}
_LONGEST_OVERRUN = 4  # A library that overruns its time budget this many times sits out.

_WORKER = f"""
import os, sys
os.setpgrp()  # Then Linux ends it if its parent dies while it is stopped.
sys.path[0] = {str(Path(__file__).parents[1])!r}
from bench import worker
worker.main(int(sys.argv[1]))
"""


class _Worker:
    """A library's process. It is stopped between turns, or its spinning threads would slow the others."""

    def __init__(self, row: Row, cleanup: ExitStack) -> None:
        # The OpenBLAS in a peer's wheel takes its slowest kernel on a processor that is newer than it is.
        forcing = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
        environment = {name: value for name, value in os.environ.items() if name not in forcing}
        if library.instruction_set() in _BLAS_KERNELS:
            environment["OPENBLAS_CORETYPE"] = _BLAS_KERNELS[library.instruction_set()]
        if row.threads:
            environment["OMP_NUM_THREADS"] = environment["MKL_NUM_THREADS"] = str(row.threads)
        self._errors = cleanup.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        self._pipe, far_end = multiprocessing.Pipe()
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _WORKER, str(far_end.fileno())],
                env=environment,
                pass_fds=[far_end.fileno()],
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
            )
        cleanup.enter_context(self._process)
        cleanup.callback(self._process.kill)
        self.failure = ""

    def ask(self, request: object) -> Any:
        """The process's answer, or None once it has failed."""
        try:
            self._process.send_signal(signal.SIGCONT)
            self._pipe.send(request)
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            self._errors.seek(0)
            self.failure = f"status {status}\n{self._errors.read()}"
            return None
        self._process.send_signal(signal.SIGSTOP)
        return answer


def measure(row: Row, libraries: list[str], budget: float) -> dict[str, Measurement | str]:
    """For each library its measurement, or what its process said as it failed."""
    if not libraries:
        return {}
    inputs = row.inputs()
    sample = Sample(row, inputs)
    workers, firsts = {}, {}
    times: dict[str, list[float]] = {name: [] for name in libraries}
    with ExitStack() as cleanup:
        for name in libraries:
            workers[name] = _Worker(row, cleanup)
            firsts[name] = workers[name].ask((asdict(row), name, inputs, sample.indices))
        for name in libraries * _ROUNDS:
            if firsts[name] and firsts[name]["seconds"] + sum(times[name]) < budget * _LONGEST_OVERRUN:
                times[name] += workers[name].ask(budget / _ROUNDS) or []

    def summary(first: dict[str, Any], times: list[float]) -> Measurement:
        error = None if first["values"] is None else sample.error(first["values"])
        median = statistics.median(times)
        return Measurement(median, min(times), len(times), first["peak_bytes"], first["output_bytes"], error)

    return {
        name: workers[name].failure or summary(firsts[name], times[name] or [firsts[name]["seconds"]])
        for name in libraries
    }
