"""What large calls launch, move and read, and how much memory they keep."""

import math

import mindspore as ms
import pytest
from mindspore import mint

from mindspore_cdist import farthest_points
from mindspore_cdist._ops.composite import sizes
from tests.ascend import counts
from tests.support import Call, uniform

pytestmark = pytest.mark.usefixtures("log")

# Where the rows themselves count, they are as large beside the pairs as with four times fewer of them.
SMALLER = {
    "cdist in 3-D": (256, 256, 3),
    "cdist with duplicates": (256, 256, 96),
    "cdist with backward": (256, 256, 96),
    "pdist": (256, 256, 32),
    "nearest in 3-D": (2, 128, 2048, 3),
    "nearest at p=1, with a radius": (128, 512, 16),
    "softmin in 3-D": (256, 256, 3),
    "softmin of squares in 3-D": (256, 256, 3),
    "softmin": (512, 512, 32),
    "softmin of squares": (512, 512, 32),
}


@pytest.mark.parametrize("name", counts.WORK)
def test_cost(name, log, mode, monkeypatch):
    work, shape = counts.WORK[name], SMALLER[name]
    fewer = math.prod(work.shape[:-1]) // math.prod(shape[:-1])
    for limit in counts.LIMITS:
        monkeypatch.setattr(sizes, limit, getattr(sizes, limit) // fewer)
    cost = counts.count(work._replace(shape=shape))
    assert all(got <= most for got, most in zip(cost, work.most)) and cost.ai_cpu_elements == 0, cost
    assert all(launch.name.startswith("aclnn") for launch in log.launches())


def test_softmin_keeps_no_array_of_pairs(mode, monkeypatch):
    monkeypatch.setenv("MOCK_CANN_DRY_RUN", "1")
    x1, x2 = (mint.empty((16384, 3), device="Ascend") for _ in range(2))
    ms.runtime.reset_peak_memory_stats()
    Call(counts.softmin_with_backward)(x1, x2)
    ms.runtime.synchronize()
    assert 2**27 < ms.runtime.max_memory_allocated() < 2**30


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
def test_a_sampling_step_takes_at_most_8_launches_and_reads_nothing(metric, log, mode):
    x, costs = ms.Tensor(uniform(1, (4, 50, 3))), []
    for k in (5, 15):
        sample = Call(farthest_points, k=k, metric=metric)
        for _ in range(2):  # The first call compiles.
            log.clear()
            sample(x)
            ms.runtime.synchronize()
        costs.append((len(log.launches()), len(log.copies_to_host())))
        assert all(each.name.startswith("aclnn") and each.ai_cpu_elements == 0 for each in log.launches())
    assert costs[1][0] - costs[0][0] <= 8 * 10 and costs[1][1] == costs[0][1] <= 2, costs
