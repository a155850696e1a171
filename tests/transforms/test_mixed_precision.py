"""Networks under mindspore.amp give what they give on MindSpore's own cdist."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

import mindspore_cdist
from mindspore_cdist import cdist, diagflat, floor_divide, nearest
from tests import reference
from tests.support import assert_close, run, to_tensor, uniform

pytestmark = pytest.mark.cpu

LEVELS = pytest.mark.parametrize("level", ["O0", "O1", "O2", "O3", "auto"])

# float16 holds the inputs exactly, but neither the codebook nor the squares of the differences.
X = uniform(1, (6, 4), np.float16, 500).astype(np.float32)
CODEBOOK = uniform(2, (5, 4), np.float32, 500)


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Level O1 writes the rewritten network into the working directory.


class Quantizer(nn.Cell):
    """Its Dense layer changes nothing but the dtype, so a half activation meets a float32 codebook."""

    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(4, 4, weight_init=to_tensor(np.eye(4, dtype=np.float32)), has_bias=False)
        self.codebook = ms.Parameter(to_tensor(CODEBOOK))


class WithMindSporesNames(Quantizer):
    def __init__(self):
        super().__init__()
        self.distances = ops.Cdist(2.0)

    def construct(self, x):
        hidden = self.dense(x)
        return self.distances(hidden, self.codebook), ops.cdist(hidden, hidden), ops.pdist(hidden)


class WithOurNames(Quantizer):
    def __init__(self):
        super().__init__()
        self.distances = mindspore_cdist.Cdist(2.0)

    def construct(self, x):
        hidden = self.dense(x)
        return self.distances(hidden, self.codebook), cdist(hidden, hidden), mindspore_cdist.pdist(hidden)


class WithFunctions(Quantizer):
    def construct(self, x):
        hidden = self.dense(x)
        distances, _ = nearest(hidden, self.codebook, 2)
        return cdist(hidden, self.codebook), distances


class Elementwise(Quantizer):
    def construct(self, x):
        hidden = self.dense(x)
        return diagflat(hidden), floor_divide(hidden, 3)


class WeightGradients(nn.Cell):
    def __init__(self, network):
        super().__init__()
        self.network, self.weights = network, ms.ParameterTuple(network.trainable_params())

    def loss(self, x):
        return self.network(x)[0].sum()

    def construct(self, x):
        return ms.grad(self.loss, None, self.weights)(x)


def assert_distances(got, level):
    is_half = level in ("O2", "O3")
    codebook = CODEBOOK.astype(np.float16) if is_half else CODEBOOK
    for values, want in zip(got, (reference.cdist(X, codebook), reference.cdist(X, X), reference.pdist(X))):
        assert values.dtype == np.float32
        assert_close(values, want, 1e-3 if is_half else 1e-6)


@LEVELS
def test_patched_network(level, mode, patched):
    assert_distances(run(ms.amp.auto_mixed_precision(WithMindSporesNames(), level), X), level)


@LEVELS
def test_our_names(level, mode):
    assert_distances(run(ms.amp.auto_mixed_precision(WithOurNames(), level), X), level)


@pytest.mark.parametrize("level", ["O1", "O2", "auto"])
def test_in_each_execution(level, execute):
    network = ms.amp.auto_mixed_precision(WithOurNames(), level)

    def function(x):
        return network(x)

    assert_distances(execute(function, X), level)


@pytest.mark.parametrize("level", ["O1", "O2", "auto"])
def test_gradients_are_those_of_mindspores_cdist(level, mode):
    def weight_gradients():
        return run(WeightGradients(ms.amp.auto_mixed_precision(WithMindSporesNames(), level)), X)

    stock = weight_gradients()
    mindspore_cdist.patch()
    try:
        for got, want in zip(weight_gradients(), stock):
            assert got.dtype == want.dtype
            assert_close(got, want, atol=4e-3 * np.abs(want).max())
    finally:
        mindspore_cdist.unpatch()


@pytest.mark.parametrize("level", ["O2", "auto"])
def test_functions_on_a_float32_codebook(level, mode, route):
    network = ms.amp.auto_mixed_precision(WithFunctions(), level)
    if (level, mode) == ("O2", "graph"):
        # There MindSpore casts only for the primitives that `construct` itself calls: ops.cdist fails too.
        with pytest.raises(TypeError, match=r"dtypes of 'x1' and 'x2' must be equal"):
            run(network, X)
        return
    codebook = CODEBOOK.astype(np.float16) if (level, route) == ("O2", "kernels") else CODEBOOK
    for got, want in zip(
        run(network, X), (reference.cdist(X, codebook), reference.nearest(X, codebook, 2)[0])
    ):
        assert_close(got, want, 1e-3 if level == "O2" else 1e-6)


@pytest.mark.parametrize("level", ["O1", "O2", "auto"])
def test_other_operators(level, mode):
    matrix, quotients = run(ms.amp.auto_mixed_precision(Elementwise(), level), X)
    assert_close(matrix, reference.diagflat(X))
    assert_close(quotients, X // 3)
