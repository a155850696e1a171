"""Counts what large calls launch and move, over the mock. It takes several minutes, and about 8 GB.

Usage: python -m tests.ascend.counts
"""

import os
import subprocess
import sys
import tempfile

import mindspore as ms
import numpy as np
from mindspore import mint

import mindspore_cdist as api
from tests.ascend import mock_cann
from tests.support import Call


def distances(x1, x2):
    return api.cdist(x1, x2)


def with_backward(x1, x2):
    return ms.grad(distances, (0, 1))(x1, x2)


def neighbours(x1, x2):
    return api.nearest(x1, x2, 10)


def plain_product(x1, x2):
    return mint.matmul(x1, mint.transpose(x2, 0, 1))


def count(function, rows, columns, features):
    """Launches, bytes moved, the largest workspace and reads by the host, for random rows with an offset."""
    random, log = np.random.default_rng(0), mock_cann.Log(os.environ["MOCK_CANN_LOG"])
    inputs = [ms.Tensor(random.normal(100, size=(size, features)), ms.float32) for size in (rows, columns)]
    log.clear()
    Call(function)(*inputs)
    ms.runtime.synchronize()
    launches = log.launches()
    moved, workspace = (
        sum(each.moved_bytes for each in launches),
        max(each.workspace_bytes for each in launches),
    )
    return len(launches), moved, workspace, len(log.copies_to_host())


def print_counts(mode):
    ms.set_device("Ascend")
    ms.set_context(mode={"pynative": ms.PYNATIVE_MODE, "graph": ms.GRAPH_MODE}[mode])
    for function, *shape in [
        (plain_product, 4096, 4096, 256),
        (distances, 4096, 4096, 256),
        (with_backward, 4096, 4096, 256),
        (neighbours, 4096, 50_000, 64),
    ]:
        launches, moved, workspace, reads = count(function, *shape)
        print(
            f"{mode}, {function.__name__}, {shape}: {launches} launches, {moved / 2**30:.2f} GiB moved, "
            f"at most {workspace / 2**30:.2f} GiB of workspace, {reads} reads by the host",
            flush=True,
        )


if __name__ == "__main__" and sys.argv[1:]:
    print_counts(sys.argv[1])
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        mock_cann.build(folder, "-O2")
        environment = {**os.environ, **mock_cann.environment(folder, log=f"{folder}/launches.jsonl")}
        for mode in ("pynative", "graph"):
            subprocess.run([sys.executable, "-m", __spec__.name, mode], env=environment, check=True)
