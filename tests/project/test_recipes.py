"""Checks the code of docs/recipes.md against independent results."""

import importlib
from functools import partial

import mindspore as ms
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests import reference
from tests.project.test_docs import script_of
from tests.support import ROOT, assert_close, assert_identical, call, flags, to_tensor, uniform

pytestmark = pytest.mark.cpu


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")  # The graph compiler reads source from files.
    (folder / "recipes.py").write_text(script_of(ROOT / "docs/recipes.md"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module("recipes")


def assert_differentiates(function, exact, floats, *others):
    assert_close(call(function, *floats, *others), np.asarray(exact(*floats)), 1e-4)
    want = reference.by_differences(lambda *x: np.sum(exact(*x)), [np.float64(x) for x in floats])
    found = call(ms.grad(function, tuple(range(len(floats)))), *floats, *others)
    for got, each in zip(found if len(floats) > 1 else [found], want):
        assert_close(got, each, atol=1e-4 * np.abs(each).max())


def test_quantiser(recipes, mode):
    quantiser, z = recipes.Quantiser(50, 8), uniform(1, (2, 30, 8))
    codebook = quantiser.codebook.asnumpy().copy()
    codes = reference.cdist(z, codebook).argmin(-1)
    got = call(quantiser, z)
    assert_close(got[0], codebook[codes], atol=1e-6)
    assert_identical(got[1], codes)

    def loss(z):
        q, _, commitment = quantiser(z)
        return q.sum() + commitment

    by_z, (by_codebook,) = call(ms.grad(loss, 0, ms.ParameterTuple([quantiser.codebook])), z)
    pull = 2 * (np.float64(z) - codebook[codes]) / z.size
    assert_close(by_z, 1 + 0.25 * pull, 1e-6)
    assert_close(by_codebook, -reference.segment_sum(pull, codes, 50), atol=1e-7)


def test_triplets(recipes, mode):
    labels = np.append(np.arange(23) % 5, 9)  # The last row has no positive.

    def exact(x):
        d, same = cdist(x, x), labels[:, None] == labels
        positive = np.where(same & ~np.eye(24, dtype=bool), d, -np.inf).max(1)
        return np.maximum(positive - np.where(same, np.inf, d).min(1) + 0.2, 0).mean()

    assert_differentiates(recipes.triplet_loss, exact, [uniform(1, (24, 4))], labels)


def test_chamfer(recipes, mode):
    valid_a, valid_b = flags(1, (2, 12), 0.7), flags(2, (2, 9), 0.7)
    a, b = (np.where(valid[..., None], uniform(3, (*valid.shape, 3)), np.nan) for valid in (valid_a, valid_b))

    def exact(a, b):
        matrices = [cdist(a[i, valid_a[i]], b[i, valid_b[i]], "sqeuclidean") for i in range(2)]
        return np.array([d.min(0).mean() + d.min(1).mean() for d in matrices])

    assert_differentiates(recipes.chamfer, exact, [np.float32(a), np.float32(b * 0.7)], valid_a, valid_b)


@pytest.mark.parametrize("keeps_last", [False, True])
def test_grouping(recipes, keeps_last, mode):
    valid, features = np.stack([flags(3, 300, 0.8), np.arange(300) < 9]), uniform(2, (2, 300, 5))
    points = np.where(valid[..., None], uniform(1, (2, 300, 3)), np.float32("nan"))
    centres, is_centre, groups = call(
        recipes.group, points, features, valid, count=20, radius=0.5, k=12, keeps_last=keeps_last
    )
    assert is_centre.sum(1).tolist() == [20, 9] and not groups[~is_centre].any()
    for i in range(2):
        cloud, values, count = points[i, valid[i]], features[i, valid[i]], is_centre[i].sum()
        assert_identical(
            centres[i, :count], cloud[reference.farthest(cdist(cloud, cloud).__getitem__, cloud, count)]
        )
        for centre, got in zip(centres[i, :count], groups[i]):
            ball = np.nonzero(cdist([centre], cloud)[0] <= 0.5)[0][:: -1 if keeps_last else 1]
            ball = np.append(ball, [ball[0]] * 12)[:12]
            assert_identical(got, np.concatenate([cloud[ball] - centre, values[ball]], 1))


def test_interpolation(recipes, mode):
    valid, is_centre = flags(1, (2, 15), 0.7), np.arange(6) < [[6], [2]]

    def exact(points, centres, features):
        squares = np.where(is_centre[:, None], reference.cdist(np.nan_to_num(points), centres) ** 2, np.inf)
        weights = (squares <= np.sort(squares)[..., 2:3]) / (squares + 1e-8)
        return valid[..., None] * (weights / weights.sum(-1, keepdims=True) @ features)

    inputs = [uniform(seed, shape) for seed, shape in enumerate([(2, 15, 3), (2, 6, 3), (2, 6, 4)])]
    inputs[0][~valid] = np.nan
    assert_differentiates(recipes.interpolate, exact, inputs, valid, is_centre)


def test_sinkhorn(recipes, mode):
    @partial(np.vectorize, signature="(p,m),(r,m)->()")
    def exact(a, b):
        """By scaling the kernel's rows and columns, and then the cost of the plan itself."""
        costs, v = cdist(a, b, "sqeuclidean"), np.ones(len(b))
        kernel = np.exp(-costs / 0.1)
        for _ in range(200):
            u = 1 / (kernel @ v / len(b))
            v = 1 / (u @ kernel / len(a))
        density = u[:, None] * kernel * v
        return (density * (costs + 0.1 * np.log(density))).mean()

    assert_differentiates(
        recipes.sinkhorn, exact, [uniform(1, (2, 6, 2), scale=0.3), uniform(2, (2, 5, 2), scale=0.3)]
    )


def test_bank(recipes, mode):
    queries, bank, is_allowed = uniform(1, (7, 96)), uniform(2, (20_000, 96)), flags(3, 20_000, 0.5)
    want = np.where(is_allowed, 1 - cdist(queries, bank, "cosine"), -2)

    def search(a, b, mask):
        return recipes.most_similar(a, b, 5, mask)

    got = call(search, queries, bank, is_allowed)
    assert_identical(got[1], np.argsort(-want)[:, :5])
    assert_close(got[0], -np.sort(-want)[:, :5], atol=1e-6)


def test_training_on_forces(recipes):
    cell, mask = np.float32([[3, 0, 0], [1, 3, 0], [0, 0, 3.5]]), np.arange(8) < 6
    x, forces = np.where(mask[:, None], uniform(1, (8, 3), scale=2), np.float32("nan")), uniform(2, (8, 3))
    edges, vectors, _ = reference.radius_graph(np.float64(x[:6]), 2.0, cell=cell)
    d = np.linalg.norm(vectors, axis=1, keepdims=True)

    def exact(weight, bias, readout):
        """The forces are by the complex step, along each edge in turn."""
        lengths = d + 1e-20j * np.eye(len(d))[..., None]
        messages = np.tanh(lengths @ weight.T + bias) * (2 - lengths) ** 2
        slopes = (np.tanh(np.eye(8)[:, edges[1]] @ messages) @ readout.T).sum((1, 2)).imag / 1e-20
        ends = np.eye(8)[:, edges[0]] - np.eye(8)[:, edges[1]]
        return ((ends @ (slopes[:, None] * vectors / d) + forces) ** 2).mean()

    parameters = recipes.energy.trainable_params()
    before = [np.float64(each.asnumpy()) for each in parameters]
    loss = recipes.train_step(*map(to_tensor, (x, cell, mask, forces)))
    assert_close(loss.asnumpy(), np.asarray(exact(*before)), 1e-4)
    for old, new, want in zip(before, parameters, reference.by_differences(exact, before)):
        assert_close(np.float32((old - new.asnumpy()) / 0.01), want, atol=1e-3 * np.abs(want).max())
