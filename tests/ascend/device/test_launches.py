"""What the mock records: the operators, their arguments and their workspace."""

import math

import mindspore as ms
import numpy as np
import pytest
from mindspore import mint

import mindspore_cdist as api
from mindspore_cdist._ops.composite import sizes
from tests.ascend.device.test_values import check_cdist, check_nearest, check_pdist
from tests.support import (
    Call,
    Gradients,
    assert_identical,
    bfloat16,
    call,
    flags,
    gradients,
    to_numpy,
    to_tensor,
    uniform,
    with_named_tensors,
)

GIB = 2**30


def scalars(log, name):
    return [launch.scalars for launch in log.launches(name)]


def compute_mode(p, mode):
    """CANN reads it only at p=2, and at any other p MindSpore's own launch passes 0."""
    return 2 if p == 2 or mode == "graph" else 0


@pytest.mark.parametrize("p", [0.5, 1, 2, math.inf])
def test_cdist(p, log, mode):
    gradients(api.cdist, uniform(1, (3, 4)), uniform(2, (5, 4)), weights=uniform(3, (3, 5)), p=p)
    assert set(scalars(log, "aclnnCdist")) == {(p, compute_mode(p, mode))}
    assert not log.launches("aclnnCdistBackward")


def test_pynative_mode_computes_only_the_wanted_gradient(log):
    x1, x2 = to_tensor(uniform(1, (3, 4))), to_tensor(uniform(2, (5, 4)))
    to_numpy(ms.grad(lambda x: api.cdist(x1, x))(x2))
    assert [launch.tensors[-1].shape for launch in log.launches("aclnnReduceSum")] == [(1, 1, 5, 4)]


def test_every_compute_mode_is_the_accurate_one(log):
    for name in (
        "use_mm_for_euclid_dist_if_necessary",
        "use_mm_for_euclid_dist",
        "donot_use_mm_for_euclid_dist",
    ):
        call(api.cdist, uniform(1, (30, 4)), uniform(2, (30, 4)), compute_mode=name)
    assert [(launch.name, launch.scalars) for launch in log.launches()] == [("aclnnCdist", (2, 2))] * 3


def test_pdist(log, mode):
    call(api.pdist, uniform(1, (5, 4), bfloat16), p=1)
    assert (scalars(log, "aclnnPdist"), scalars(log, "aclnnCdist")) == ([(1,)], [])
    log.clear()
    call(api.pdist, uniform(1, (2, 5, 4)), p=1)
    assert (scalars(log, "aclnnPdist"), scalars(log, "aclnnCdist")) == ([], [(1, compute_mode(1, mode))])


def test_diagflat(log, mode):
    for offset in (-2, 3):
        call(api.diagflat, uniform(1, (2, 2)), offset=offset)
    assert scalars(log, "aclnnDiagFlat") == [(-2,), (3,)]


def test_floor_divide(log, mode):
    a, b = to_tensor(np.float32([7, -7])).move_to("Ascend"), np.float32([2])
    call(api.floor_divide, a, b)
    call(api.floor_divide_, a, b)
    assert_identical(to_numpy(a), np.float32([3, -4]))
    names = [launch.name for launch in log.launches() if "Floor" in launch.name]
    assert names == ["aclnnFloorDivide", "aclnnInplaceFloorDivide"]


def test_a_zero_divisor_costs_one_read_and_a_constant_none(log, mode):
    a = to_tensor(np.arange(1, 99, dtype=np.int16)).move_to("Ascend")
    Call(api.floor_divide, other=7)(a)
    ms.runtime.synchronize()
    assert [launch.name for launch in log.launches() if launch.name != "aclnnCast"] == ["aclnnFloorDivide"]
    assert not log.copies_to_host()
    Call(api.floor_divide)(a, a)
    ms.runtime.synchronize()
    assert (len(log.launches("aclnnAll")), log.copies_to_host()) == (1, [1])
    assert not [launch.name for launch in log.launches() if launch.ai_cpu_elements]


def test_nothing_is_copied_to_the_host_and_no_operator_is_legacy(log, mode):
    def everything(x1, x2):
        results = api.cdist(x1, x2), api.pdist(x1), api.pdist(x2), api.nearest(x1, x2, 2)[0]
        return sum([mint.sum(result) for result in (*results, api.diagflat(x2, 1), api.floor_divide(x2, x2))])

    inputs = np.array(1, bfloat16), uniform(1, (2, 3, 4), bfloat16), uniform(2, (5, 4), bfloat16)
    Gradients(Call(everything))(*map(to_tensor, inputs))
    ms.runtime.synchronize()
    # A graph adds the gradients of an input that this test uses several times by AddN.
    assert {launch.name for launch in log.launches() if not launch.name.startswith("aclnn")} <= {"AddN"}
    assert not log.copies_to_host()


@pytest.mark.parametrize(
    ("mode", "shape1", "shape2"),
    [
        ("pynative", (4096, 256), (4096, 256)),
        ("pynative", (2, 256), (2**19, 256)),  # One row of x1 is too much.
        ("pynative", (40, 1, 64, 64), (3, 1024, 64)),
        ("pynative", (8192, 1), (8193, 1)),  # The copies of the operands are as large as the expansions.
        ("graph", (512, 256), (1024, 256)),
    ],
    indirect=["mode"],
)
def test_workspace_is_bounded(shape1, shape2, log, mode, monkeypatch):
    monkeypatch.setenv("MOCK_CANN_DRY_RUN", "1")
    Gradients(Call(api.cdist, p=1))(
        mint.ones(()), mint.empty(shape1, device="Ascend"), mint.empty(shape2, device="Ascend")
    )
    ms.runtime.synchronize()
    pairs = math.prod(np.broadcast_shapes(shape1[:-2], shape2[:-2])) * shape1[-2] * shape2[-2]
    assert sum(math.prod(launch.tensors[2].shape) for launch in log.launches("aclnnCdist")) == pairs
    assert max(tensor.bytes for launch in log.launches("aclnnSign") for tensor in launch.tensors) <= GIB // 8
    assert GIB // 16 < max(launch.workspace_bytes for launch in log.launches()) <= GIB


def test_workspace_of_pdist_and_nearest_is_bounded(log, monkeypatch):
    monkeypatch.setenv("MOCK_CANN_DRY_RUN", "1")
    x = mint.empty((1024, 256), device="Ascend")
    ms.grad(lambda x: mint.sum(api.pdist(x, 1)) + mint.sum(api.nearest(x, x, 200, 1)[0]))(x)
    ms.runtime.synchronize()
    assert GIB // 8 < max(launch.workspace_bytes for launch in log.launches()) <= GIB


@pytest.mark.parametrize(
    ("mode", "terms"),
    [("pynative", 8), ("pynative", 45), ("pynative", 130), ("graph", 45)],
    indirect=["mode"],
)
def test_blocks_add_up(terms, log, mode, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_TERMS", terms)
    check_cdist((2, 1, 3, 4), (2, 5, 4), p=1)
    check_pdist((5, 3))
    forward = [
        math.prod(each.tensors[2].shape) * each.tensors[1].shape[-1] for each in log.launches("aclnnCdist")
    ]
    forward += [math.prod(each.tensors[0].shape) for each in log.launches("aclnnAmax")]
    backward = [math.prod(each.tensors[0].shape) for each in log.launches("aclnnSign")]
    assert max(forward) <= terms and max(backward) <= terms


@pytest.mark.parametrize("metric", [{"p": 1}, {"p": 0.1}, {"metric": "cosine"}, {"metric": "dot"}], ids=str)
def test_no_constant_is_read_back(metric, log):
    def everything(x1, x2):
        distances = api.nearest(x1, x2, 2, radius=3.0, exclude_self=True, **metric)[0]
        return mint.sum(distances) + mint.sum(api.softmin(x1, x2, bias=mint.sum(x2, 1), **metric))

    for _ in range(2):  # By then the constants are on the device.
        ms.grad(everything, (0, 1))(to_tensor(uniform(1, (5, 4))), to_tensor(uniform(2, (5, 4))))
    ms.runtime.synchronize()
    assert not log.copies_to_host()


def test_nearest_sorts_a_few_queries_at_a_time(log, mode, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_TERMS", 70)
    check_nearest((5, 3), (11, 3))
    assert max(launch.tensors[0].shape for launch in log.launches("aclnnSort")) == (2, 11)


def test_a_mask_of_pairs_is_cut_on_the_ai_core(log, mode, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_TERMS", 70)
    search = with_named_tensors(api.nearest, ["mask"], p=1)
    call(search, uniform(1, (5, 3)), uniform(2, (11, 3)), flags(3, (5, 11)))
    assert len(log.launches("aclnnSort")) > 1
    assert not [launch.name for launch in log.launches() if launch.ai_cpu_elements]


def test_a_shortlist_gathers_from_a_large_mask_on_the_ai_core(log):
    call(
        api.nearest, uniform(1, (200, 3)), uniform(2, (16384, 3)), k=5, mask=to_tensor(flags(3, (200, 16384)))
    )
    assert log.launches("aclnnBatchMatMul")
    assert not [launch.name for launch in log.launches() if launch.ai_cpu_elements]
