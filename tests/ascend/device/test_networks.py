"""Training under patch(), and derivatives beyond the first."""

import importlib

import mindspore as ms
import numpy as np
import pytest
from mindspore import mint, nn, ops

import mindspore_cdist as api
from tests import reference
from tests.ascend.device.test_launches import compute_mode
from tests.support import ROOT, Call, assert_close, gradients, make_dynamic, run, to_numpy, to_tensor, uniform


class Prototypes(nn.Cell):
    """Uses only MindSpore's names: pulls prototypes towards the points, and apart from each other."""

    def __init__(self, start):
        super().__init__()
        self.prototypes = ms.Parameter(to_tensor(start))
        self.cdist = ops.Cdist(p=2.0)

    def construct(self, points):
        pull = self.cdist(points, self.prototypes).sum() + ops.cdist(points, self.prototypes, 1.0).sum()
        return pull - ops.pdist(self.prototypes).sum()


class Descent(nn.Cell):
    def __init__(self, network):
        super().__init__()
        self.network = network
        self.gradient = ms.grad(network, None, network.prototypes)

    def construct(self, points):
        return ops.assign(self.network.prototypes, self.network.prototypes - 0.01 * self.gradient(points))


@pytest.fixture
def patched():
    api.patch()
    yield
    api.unpatch()


def test_unmodified_example(patched, log, mode, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    step = importlib.import_module("kmeans").LloydStep()
    images, centres = uniform(1, (60, 3)), uniform(1, (60, 3))[:20].reshape(2, 10, 3)
    means, labels, inertias = run(step, images, centres)
    distances = reference.cdist(images, centres)
    assert (labels == distances.argmin(-1)).all()
    assert_close(inertias, (distances.min(-1) ** 2).sum(-1), rtol=1e-5)
    assert_close(
        means, np.array([[images[row == i].mean(0) for i in range(10)] for row in labels]), atol=1e-6
    )
    assert [launch.scalars for launch in log.launches("aclnnCdist")] == [(2, 2)]


def test_patched_network_trains(patched, log, mode):
    points, want = uniform(1, (9, 3)), uniform(2, (4, 3))
    network = Prototypes(want)
    step = Descent(network)
    for _ in range(3):
        step(to_tensor(points))
        pull = reference.cdist_grad(points, want, 2)[1] + reference.cdist_grad(points, want, 1)[1]
        want = want - 0.01 * (pull - reference.pdist_grad(want)[0])
    assert_close(to_numpy(network.prototypes), want, atol=1e-5)
    assert {launch.scalars for launch in log.launches("aclnnCdist")} == {(1, compute_mode(1, mode)), (2, 2)}


class Attraction(Prototypes):
    def construct(self, points):
        return mint.sum(self.cdist(points, self.prototypes))


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_one_graph_trains_on_batches_of_any_size(patched, mode):
    want = uniform(2, (4, 3))
    network = Attraction(want)
    step = make_dynamic(Descent(network), [uniform(1, (2, 9, 3))], "shape")
    for shape in (2, 9, 3), (3, 5, 3), (1, 1, 3):
        points = uniform(1, shape)
        step(to_tensor(points))
        want = want - 0.01 * reference.cdist_grad(points, want)[1]
    assert_close(to_numpy(network.prototypes), want, atol=1e-5)


def distances_and_balls(x1, x2):
    return api.cdist(x1, x2), api.pdist(x1), api.ball_query(x1, x2, 1.0, 3)[1]


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_an_exported_file_takes_a_second_shape(mode, tmp_path):
    example = [to_tensor(uniform(seed, (5, 3))) for seed in (1, 2)]
    cell = make_dynamic(Call(distances_and_balls), example, "shape")
    ms.export(cell, *cell.get_inputs(), file_name=str(tmp_path / "net"), file_format="MINDIR")
    loaded = nn.GraphCell(api.load(str(tmp_path / "net.mindir")))
    for rows in 5, 8:
        x1, x2 = uniform(1, (rows, 3)), uniform(2, (rows + 1, 3))
        matrix, condensed, indices = run(loaded, x1, x2)
        assert_close(matrix, reference.cdist(x1, x2), rtol=1e-5)
        assert_close(condensed, reference.pdist(x1), rtol=1e-5)
        assert (indices == reference.ball(reference.cdist(x1, x2), 1.0, 3)[1]).all()


def test_patched_cdist_after_a_residual(patched, mode):
    def loss(x, y):
        h = x * 2
        h += x
        return ops.cdist(h[:, 1:], y)

    x, y = uniform(1, (1, 3, 2)), uniform(2, (4, 2))
    assert_close(gradients(loss, x, y)[0][:, 1:], 3 * reference.cdist_grad(3 * x[:, 1:], y)[0], atol=1e-4)


def test_the_result_of_softmin_may_be_changed_in_place():
    def doubled(x1, x2):
        return api.softmin(x1, x2).mul_(2)

    inputs = uniform(1, (3, 2)), uniform(2, (4, 2))
    for got, want in zip(gradients(doubled, *inputs), gradients(api.softmin, *inputs)):
        assert_close(got, 2 * want, atol=1e-6)


def penalty(function):
    """The squared norm of the gradient of sum(function(x)^2)."""

    def loss(x):
        y = function(x)
        return mint.sum(y * y)

    def total(x):
        gradient = ms.grad(loss)(x)
        return mint.sum(gradient * gradient)

    return total


X, CENTRES = uniform(1, (3, 2)), uniform(2, (4, 2))
_CENTRES = to_tensor(CENTRES)


def euclidean(x):
    return api.cdist(x, _CENTRES)


def squared(x):
    return api.cdist(x, _CENTRES, squared=True)


def _gradient_of_squared(x):
    return reference.cdist_grad(x, CENTRES, squared=True, weights=2 * reference.cdist(x, CENTRES) ** 2)[0]


def cubic(x):
    return api.pdist(x, 3)


def closest(x):
    return api.nearest(x, _CENTRES)[0]


def softest(x):
    return api.softmin(x, _CENTRES, 0.5)


def _gradient_of_softest(x):
    y, shares = reference.softmin(reference.cdist(x, CENTRES), 0.5, 0)
    return reference.cdist_grad(x, CENTRES, weights=2 * y[:, None] * shares)[0]


# Each function, and the gradient of the sum of its squares.
DISTANCES = {
    "euclidean": (euclidean, lambda x: reference.cdist_grad(x, CENTRES, squared=True)[0]),
    "squared": (squared, _gradient_of_squared),
    "cubic": (cubic, lambda x: reference.pdist_grad(x, 3, 2 * reference.pdist(x, 3))[0]),
    "closest": (closest, lambda x: 2 * (x - CENTRES[reference.nearest(x, CENTRES)[1][:, 0]])),
    "softest": (softest, _gradient_of_softest),
}


@pytest.mark.parametrize("name", DISTANCES)
def test_second_derivative_of_a_distance(name, mode):
    function, exact = DISTANCES[name]
    steps = 1e-7 * np.eye(X.size, dtype=np.longdouble).reshape(-1, *X.shape)
    want = np.reshape([(exact(X + step) ** 2 - exact(X - step) ** 2).sum() / 2e-7 for step in steps], X.shape)
    assert_close(
        gradients(penalty(function), X, weights=np.ones((), "f"))[0], want, atol=1e-5 * np.abs(want).max()
    )


def test_jvp():
    x, (function, _) = to_tensor(X), DISTANCES["euclidean"]
    ahead, behind = (reference.cdist(X * (1 + step), CENTRES) for step in np.longdouble([[1e-7], [-1e-7]]))
    assert_close(to_numpy(ms.jvp(function, x, x)[1]), (ahead - behind) / 2e-7, atol=1e-5)


def test_second_derivative_of_diagflat(mode):
    x = uniform(1, (3, 2))
    (got,) = gradients(penalty(api.diagflat), x, weights=np.ones((), "f"))
    assert_close(got, 8 * x, rtol=1e-6)
