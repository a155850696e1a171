"""patch(), unpatch() and is_patched()."""

import sys
from math import inf

import mindspore as ms
import numpy as np
import pytest
from mindspore import mint, nn, ops
from mindspore.ops import cdist as cdist_imported_earlier

from mindspore_cdist import is_patched, patch, unpatch
from tests import reference
from tests.support import (
    assert_accurate,
    assert_close,
    assert_identical,
    call,
    gradients,
    run_python,
    to_numpy,
    to_tensor,
    uniform,
)

pytestmark = pytest.mark.every_version

NAMES = ("cdist", "pdist", "diagflat", "floor_divide")


@pytest.fixture(autouse=True)
def _restore_mindspore():
    yield
    unpatch()


def patched_names():
    return {name for name in NAMES if is_patched(name)}


def mindspore_names():
    """What each name in each of MindSpore's modules is bound to."""
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "mindspore"]
    return {(module.__name__, name): value for module in modules for name, value in vars(module).items()}


def rebound_since(before):
    after = mindspore_names()
    return {name for name, value in before.items() if after[name] is not value}


def test_status():
    assert not is_patched()
    assert patched_names() == set()
    patch()
    assert is_patched()
    assert patched_names() == {"cdist", "pdist"}
    patch("diagflat", "floor_divide")
    assert patched_names() == set(NAMES)
    unpatch()
    assert patched_names() == set()


def test_unknown_name_changes_nothing():
    with pytest.raises(ValueError, match="matmul"):
        patch("diagflat", "matmul")
    with pytest.raises(ValueError, match="matmul"):
        is_patched("matmul")
    assert patched_names() == set()


def test_patch_is_idempotent_and_unpatch_restores_the_originals():
    original = mindspore_names()
    patch(*NAMES)
    assert ("mindspore.ops", "Cdist") in rebound_since(original)
    patched = mindspore_names()
    patch(*NAMES)
    patch()
    assert rebound_since(patched) == set()
    unpatch()
    unpatch()
    assert rebound_since(original) == set()


IMPORT = """
import os, sys
import mindspore as ms

def state():
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "mindspore"]
    names = {(module.__name__, name): id(value) for module in modules for name, value in vars(module).items()}
    methods = {name: id(value) for name, value in vars(ms.Tensor).items()}
    return {**names, **methods, "mode": ms.get_context("mode"), "environment": dict(os.environ)}

before = state()
import mindspore_cdist
after = state()
print([name for name in before if before[name] != after[name]], mindspore_cdist.is_patched(), os.listdir())
ms.set_device("CPU")  # Refused once a device has been started.
"""


@pytest.mark.slow
def test_import_changes_nothing(tmp_path):
    assert run_python("-c", IMPORT, cwd=tmp_path).splitlines()[-1] == "[] False []"


def every_cdist(x1, x2):
    return (
        ops.cdist(x1, x2, 1),
        ops.cdist(x1, x2, p=1.0),
        ops.function.cdist(x1, x2, 1.0),
        cdist_imported_earlier(x1, x2, 1.0),
        mint.cdist(x1, x2, 1.0),
        mint.cdist(x1, x2, p=1, compute_mode="donot_use_mm_for_euclid_dist"),
        ops.Cdist(1)(x1, x2),
        ops.operations.Cdist(p=1.0)(x1, x2),
    )


def every_pdist(x):
    return ops.pdist(x, 1.0), ops.pdist(x, p=1), ops.Pdist(p=1.0)(x)


def test_every_name_of_cdist(mode):
    """MindSpore's own operator refuses these ranks."""
    x1, x2 = uniform(1, (7, 3), np.float64), uniform(2, (2, 2, 4, 3), np.float64)
    patch()
    for got in call(every_cdist, x1, x2):
        assert_accurate(got, reference.cdist(x1, x2, 1))


def test_every_name_of_pdist(mode):
    x = uniform(1, (2, 2, 4, 3), np.float64)
    patch()
    for got in call(every_pdist, x):
        assert_accurate(got, reference.pdist(x, 1))


@pytest.mark.cpu
def test_mindspore_is_itself_again_after_unpatch(mode):
    x1, x2 = uniform(1, (7, 3), np.float64), uniform(2, (4, 3), np.float64)
    stock = call(ops.cdist, x1, x2)
    patch()
    assert (call(ops.cdist, x1, x2) != stock).any()  # MindSpore's own has only float32's accuracy.
    unpatch()
    assert_identical(call(ops.cdist, x1, x2), stock)


def test_diagflat(mode):
    def every_diagflat(x):
        return ops.diagflat(x, 1), x.diagflat(offset=1)

    x = np.int8([[1, 2], [3, 4]])  # MindSpore's own refuses int8.
    patch("diagflat")
    for got in call(every_diagflat, x):
        assert_identical(got, reference.diagflat(x, 1))


@pytest.mark.cpu
def test_floor_divide_is_opt_in(mode):
    def every_floor_divide(a, b):
        return ops.floor_divide(a, b), ops.floor_div(a, b), ops.FloorDiv()(a, b), mint.floor_divide(a, b)

    a, b = np.int64([2**53 + 1, -7]), np.int64([1, 2])  # MindSpore's own rounds the first.
    stock = call(ops.floor_divide, a, b)
    patch()
    assert_identical(call(ops.floor_divide, a, b), stock)
    patch("floor_divide")
    for got in call(every_floor_divide, a, b):
        assert_identical(got, reference.floor_divide(a, b))


@pytest.mark.parametrize("p", [2.0, inf])
def test_what_worked_before_gives_the_same(p, mode):
    x1, x2 = uniform(1, (2, 5, 3)), uniform(2, (2, 4, 3))

    def results():
        return call(ops.cdist, x1, x2, p=p), call(ops.pdist, x1[0], p=p), *gradients(ops.cdist, x1, x2, p=p)

    stock = results()
    patch()
    for got, want in zip(results(), stock):
        assert got.dtype == want.dtype
        assert_close(got, want, rtol=1e-5, atol=1e-5)


class Prototypes(nn.Cell):
    """Classifies by the distance to learnt prototypes, which it also pushes apart."""

    def __init__(self):
        super().__init__()
        self.projection = ms.Parameter(to_tensor(uniform(1, (6, 4))), "projection")
        self.prototypes = ms.Parameter(to_tensor(uniform(2, (3, 4))), "prototypes")
        self.distance = ops.Cdist()

    def construct(self, x, labels):
        distances = self.distance(ops.matmul(x, self.projection), self.prototypes)
        return ops.cross_entropy(-distances, labels) - 0.01 * ops.pdist(self.prototypes).mean()


def train():
    labels = np.arange(30, dtype=np.int32) % 3
    x = uniform(3, (30, 6), scale=0.5) + uniform(4, (3, 6))[labels]
    net = Prototypes()
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), learning_rate=0.5))
    losses = [float(step(to_tensor(x), to_tensor(labels))) for _ in range(12)]
    assert losses[-1] < losses[0] / 2
    return to_numpy(net.trainable_params())


@pytest.mark.cpu
def test_training_reaches_the_same_weights(mode):
    stock = train()
    patch()
    for got, want in zip(train(), stock):
        assert_close(got, want, atol=1e-4)
