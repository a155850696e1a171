"""Counts what large calls launch and move, over the mock. It takes a few minutes.

Usage: python -m tests.ascend.counts
"""

import math
import os
import subprocess
import sys
import tempfile
from typing import NamedTuple

import mindspore as ms
import numpy as np

import mindspore_cdist as api
from mindspore_cdist._ops.composite import sizes
from tests.ascend import mock_cann
from tests.support import Call


def distances(x1, x2):
    return api.cdist(x1, x2)


def with_backward(x1, x2):
    return ms.grad(distances, (0, 1))(x1, x2)


def pairs(x1, x2):
    return api.pdist(x1)


def neighbours(x1, x2):
    return api.nearest(x1, x2, 10)


def in_a_ball(x1, x2):
    return api.nearest(x1, x2, 10, 1, radius=12.0)


def soft_minima(x1, x2):
    return api.softmin(x1, x2, 0.5)


def soft_squares(x1, x2):
    return api.softmin(x1, x2, 0.5, squared=True)


def softmin_with_backward(x1, x2):
    return ms.value_and_grad(soft_minima, (0, 1))(x1, x2)


def squares_with_backward(x1, x2):
    return ms.value_and_grad(soft_squares, (0, 1))(x1, x2)


class Cost(NamedTuple):
    launches: int
    passes: float  # Workspace and operands, in float32 arrays of all pairs.
    reads: int  # By the host.
    ai_cpu_elements: int = 10_000


class Work(NamedTuple):
    function: object
    shape: tuple[int, ...]  # [batch,] P, R and M.
    most: Cost
    has_duplicates: bool = False  # One query in seven is a row of x2.


WORK = {
    "cdist in 3-D": Work(distances, (4096, 4096, 3), Cost(20, 16, 0)),
    "cdist with duplicates": Work(distances, (2048, 2048, 192), Cost(60, 32, 4), has_duplicates=True),
    "cdist with backward": Work(with_backward, (2048, 2048, 192), Cost(100, 64, 4)),
    "pdist": Work(pairs, (4096, 4096, 128), Cost(60, 32, 4)),
    "nearest in 3-D": Work(neighbours, (32, 2048, 2048, 3), Cost(100, 4, 4)),
    "nearest at p=1, with a radius": Work(in_a_ball, (2048, 8192, 16), Cost(300, 80, 0)),
    "softmin in 3-D": Work(softmin_with_backward, (8192, 8192, 3), Cost(250, 70, 2)),
    "softmin of squares in 3-D": Work(squares_with_backward, (8192, 8192, 3), Cost(250, 70, 2)),
    "softmin": Work(softmin_with_backward, (8192, 8192, 128), Cost(300, 70, 12)),
    "softmin of squares": Work(squares_with_backward, (8192, 8192, 128), Cost(300, 70, 12)),
}


# The mock is slow. With fewer pairs, and limits that shrink alike, a call is cut as the large one is.
LIMITS = ("MOST_TERMS", "BLOCK_PAIRS", "SEARCH_BYTES", "FEWEST_TERMS")


def count(work, fewer=1):
    """For random rows with an offset, and that many times `fewer` of them."""
    *batch, rows, columns, features = work.shape
    random, log = np.random.default_rng(0), mock_cann.Log(os.environ["MOCK_CANN_LOG"])
    x1, x2 = (random.normal(100, size=(*batch, size // fewer, features)) for size in (rows, columns))
    if work.has_duplicates:
        x1[::7] = x2[::7]
    log.clear()
    Call(work.function)(ms.Tensor(x1, ms.float32), ms.Tensor(x2, ms.float32))
    ms.runtime.synchronize()
    launches, matrix_bytes = log.launches(), 4 * math.prod(x1.shape[:-1]) * x2.shape[-2]
    passes = round(sum(each.moved_bytes for each in launches) / matrix_bytes, 1)
    return Cost(
        len(launches), passes, len(log.copies_to_host()), sum(each.ai_cpu_elements for each in launches)
    )


def print_counts(mode):
    ms.set_device("Ascend")
    ms.set_context(mode={"pynative": ms.PYNATIVE_MODE, "graph": ms.GRAPH_MODE}[mode])
    for limit in LIMITS:
        setattr(sizes, limit, getattr(sizes, limit) // 16)
    for name, work in WORK.items():
        print(f"{mode}, {name}, as for {work.shape}: {count(work, fewer=4)}", flush=True)


if __name__ == "__main__" and sys.argv[1:]:
    print_counts(sys.argv[1])
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mock_cann.build(folder, "-O2")
        environment = {**os.environ, **mock_cann.environment(folder, log=f"{folder}/launches.jsonl")}
        for mode in ("pynative", "graph"):
            subprocess.run([sys.executable, "-m", __spec__.name, mode], env=environment, check=True)
