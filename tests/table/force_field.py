"""The example's force field, whose training takes a second derivative of every operator on edges."""

import importlib.util
import sys

import mindspore as ms
import numpy as np

from tests import reference
from tests.support import ROOT, assert_close, to_numpy, to_tensor, uniform

CELLS = np.float32([[[2.5, 0, 0], [0.5, 2, 0], [0, 0.3, 3]], [[1.5, 0, 0], [0, 2, 0], [0, 0, 2.5]]])
BATCH, IS_ATOM = np.int64([0, 0, 0, 1, 1, -1]), np.arange(6) < 5
X = np.float32([[0, 0, 0], [1.1, 0.2, 0], [0.4, 1, 0.6], [0, 0, 0], [0.6, 0.9, 0.3], [np.nan] * 3])
LABELS = uniform(1, X.shape) * IS_ATOM[:, None]


def load_example():
    spec = importlib.util.spec_from_file_location("crystal", ROOT / "examples/crystal.py")
    sys.modules["crystal"] = example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    return example


def exact_loss(network, cutoff, weights):
    """The same network in long double, with its forces by finite differences."""
    edges, _, shifts = reference.radius_graph(X[:5], cutoff, BATCH[:5], CELLS)

    def dense(name, h):
        return h @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def energy(x):
        vectors = reference.edge_vectors(x, edges, CELLS, shifts, BATCH)
        d = np.sqrt((vectors**2).sum(1, keepdims=True))
        basis = np.exp(-(((d - to_numpy(network.centres)) / (2 * network.spacing)) ** 2)) * (cutoff - d) ** 2
        scalars = reference.segment_sum(basis @ weights["embedding"], edges[1], len(x))
        sent = np.tanh(dense("sender", scalars))[edges[0]]
        messages = (sent * dense("vector_filter", basis))[:, None] * (vectors / d)[:, :, None]
        squares = (reference.segment_sum(messages, edges[1], len(x)) ** 2).sum(1)
        scalars += reference.segment_sum(sent * dense("scalar_filter", basis), edges[1], len(x))
        return dense("energy", scalars + np.tanh(dense("update", squares))).sum()

    (gradient,) = reference.by_differences(energy, [reference.widened(np.nan_to_num(X))], 1e-5)
    return ((gradient + LABELS) ** 2).mean()


def check_parameters_gradient():
    """Along one random direction in each Parameter."""
    ms.set_seed(0)
    example = load_example()
    network = example.ForceField(max_edges=40, width=4)
    parameters = network.trainable_params()

    def loss(x, cells, batch, is_atom, labels):
        return ((network(x, cells, batch, is_atom) - labels) ** 2).mean()

    step = ms.jit(ms.value_and_grad(loss, None, parameters))
    value, gradients = to_numpy(step(*map(to_tensor, (X, CELLS, BATCH, IS_ATOM, LABELS))))
    weights = {each.name: reference.widened(to_numpy(each)) for each in parameters}
    assert_close(value, np.array(exact_loss(network, example.CUTOFF, weights)), rtol=1e-5)
    for (name, weight), got in zip(weights.items(), gradients):
        direction = reference.widened(uniform(2, weight.shape))
        ahead, behind = (
            exact_loss(network, example.CUTOFF, {**weights, name: weight + size * direction})
            for size in (1e-4, -1e-4)
        )
        want, scale = (ahead - behind) / 2e-4, np.abs(got * direction).sum()
        assert scale > 0 and abs((got * direction).sum() - want) < 1e-4 * scale, name
