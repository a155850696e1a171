"""A patched network trains to the same weights on two processes, which run this file, as on one."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops
from mindspore.communication import get_rank, init

from mindspore_cdist import patch, unpatch
from mindspore_cdist.distributed import sharded_nearest
from tests.distributed.cluster import results_of, save_result
from tests.project.test_docs import run_example
from tests.support import assert_close, assert_identical, to_numpy, to_tensor, uniform

pytestmark = [pytest.mark.cpu, pytest.mark.slow]

RANKS, STEPS = 2, 10
MODES = {"pynative": ms.PYNATIVE_MODE, "graph": ms.GRAPH_MODE}
SAMPLES, PROJECTION, CODEBOOKS = uniform(0, (32, 6)), uniform(1, (6, 4)), uniform(2, (2, 5, 4))


class Quantizer(nn.Cell):
    """MindSpore's own cdist refuses these ranks, so it runs only under the patch."""

    def __init__(self):
        super().__init__()
        self.projection = ms.Parameter(to_tensor(PROJECTION))
        self.codebooks = ms.Parameter(to_tensor(CODEBOOKS))

    def construct(self, samples):
        return ops.cdist(ops.matmul(samples, self.projection), self.codebooks).amin(-1).mean()


def train(samples):
    """In MindSpore's data-parallel mode, TrainOneStepCell averages the gradients over the ranks."""
    network = Quantizer()
    step = nn.TrainOneStepCell(network, nn.SGD(network.trainable_params(), learning_rate=0.1))
    for _ in range(STEPS):
        step(to_tensor(samples))
    return to_numpy(network.trainable_params())


def main():
    init()
    assert run_example(sharded_nearest) == (
        2,
        0,
    )  # Here, since starting processes takes most of a test's time.
    patch()
    ms.set_auto_parallel_context(parallel_mode=ms.ParallelMode.DATA_PARALLEL, gradients_mean=True)
    weights = {}
    for mode, context in MODES.items():
        ms.set_context(mode=context)
        weights[mode] = train(np.split(SAMPLES, RANKS)[get_rank()])
    save_result(get_rank(), weights)


def test_two_processes_reach_the_weights_of_one(tmp_path):
    first, second = results_of(__file__, RANKS, tmp_path)
    patch()
    try:
        alone = train(SAMPLES)
    finally:
        unpatch()
    for mode in MODES:
        for start, wanted, got, other in zip((PROJECTION, CODEBOOKS), alone, first[mode], second[mode]):
            assert np.abs(wanted - start).max() > 0.01
            assert_close(got, wanted, atol=1e-5)
            assert_identical(other, got)


if __name__ == "__main__":
    main()
