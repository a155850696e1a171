"""Starts real processes with msrun, on loopback."""

import fcntl
import os
import pickle
import socket
import subprocess
import sysconfig
from pathlib import Path

import psutil

from tests.support import FAST_COMPILE, ROOT

SCRIPTS = sysconfig.get_path("scripts")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launch(script, ranks, folder):
    """Runs `script` in `folder` on `ranks` processes, and returns what each printed. A hang is a failure."""
    command = [
        Path(SCRIPTS, "msrun"),
        f"--worker_num={ranks}",
        f"--local_worker_num={ranks}",
        "--master_addr=127.0.0.1",
        f"--master_port={free_port()}",
        "--join=True",
        script,
    ]
    # msrun starts the first `python` on the path.
    paths = {"PATH": SCRIPTS, "PYTHONPATH": ROOT}
    environment = {**os.environ, **{name: f"{path}:{os.getenv(name, '')}" for name, path in paths.items()}}
    with open(folder / "msrun.log", "w") as log:
        launcher = subprocess.Popen(
            command, cwd=folder, env=environment | FAST_COMPILE, stdout=log, stderr=log
        )
    try:
        launcher.wait(timeout=900)
    finally:
        if launcher.poll() is None:
            for process in (*psutil.Process(launcher.pid).children(recursive=True), launcher):
                process.kill()
    assert launcher.returncode == 0, (folder / "msrun.log").read_text()[-8000:]
    return [(folder / f"worker_{rank}.log").read_text() for rank in range(ranks)]


def save_result(rank, result):
    Path(f"result_{rank}").write_bytes(pickle.dumps(result))


def results_of(script, ranks, folder):
    """What each rank of `script` gave to `save_result`. Callers with the same folder share one launch."""
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "finished").exists():
            launch(script, ranks, folder)
            (folder / "finished").touch()
    return [pickle.loads((folder / f"result_{rank}").read_bytes()) for rank in range(ranks)]
