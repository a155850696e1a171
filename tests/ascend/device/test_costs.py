"""What large calls launch, move and read, and how much memory they keep."""

import math

import mindspore as ms
import pytest
from mindspore import mint

from mindspore_cdist import ball_query, cdist, farthest_points
from mindspore_cdist._ops.composite import sizes
from tests.ascend import counts
from tests.support import Call, bfloat16, make_dynamic, to_tensor, uniform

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


def moved_bytes(log, cell, *inputs):
    log.clear()
    cell(*inputs)
    ms.runtime.synchronize()
    return sum(launch.moved_bytes for launch in log.launches())


def test_a_ball_query_moves_at_most_14_passes(log, mode):
    x1, x2 = to_tensor(uniform(1, (2, 128, 3))), to_tensor(uniform(2, (2, 256, 3)))
    assert moved_bytes(log, Call(ball_query, radius=0.2, k=32), x1, x2) <= 14 * 4 * 2 * 128 * 256


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_dynamic_shapes_move_little_more_than_static_ones(log, mode):
    inputs = [
        to_tensor(uniform(seed, shape, bfloat16))
        for seed, shape in enumerate([(2, 2, 96, 64), (2, 1, 96, 64)])
    ]
    static, dynamic = Call(counts.with_backward), make_dynamic(Call(counts.with_backward), inputs, "shape")
    assert moved_bytes(log, dynamic, *inputs) <= 1.5 * moved_bytes(log, static, *inputs)


@pytest.mark.parametrize(
    ("mode", "dynamic"), [("pynative", False), ("graph", False), ("graph", True)], indirect=["mode"]
)
def test_a_backward_pass_keeps_one_block(dynamic, mode, monkeypatch):
    """The differences alone take 1 GiB."""
    monkeypatch.setenv("MOCK_CANN_DRY_RUN", "1")
    inputs = [mint.empty((1024, 256), device="Ascend") for _ in range(2)]
    cell = Call(ms.value_and_grad(Call(cdist, p=20), (0, 1)))
    ms.runtime.reset_peak_memory_stats()
    (make_dynamic(cell, inputs, "shape") if dynamic else cell)(*inputs)
    ms.runtime.synchronize()
    assert 2**27 < ms.runtime.max_memory_allocated() < 0.7 * 2**30
