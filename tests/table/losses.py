"""Each operator in a scalar loss of two [4, 3] tensors, beside the same in NumPy, for contexts.py."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from mindspore import Tensor, mint

import mindspore_cdist as mc
from tests import reference

CELL = np.float32([[2, 0, 0], [0.5, 2, 0], [0, 0, 2]])
_CELL, _FIRST_THREE = Tensor(CELL), Tensor(np.eye(3, 4, dtype=np.float32))
_UP_TO_THREE = Tensor([0, 1, 2])
_ROWS, _IS_REAL = Tensor(np.arange(4)[:, None]), Tensor([True, True, False, True])
EDGES, SHIFTS = (
    np.int64([[1, 3, 0, 1, 2, -1], [0, 0, 1, 3, 3, -1]]),
    np.int32(np.arange(18).reshape(6, 3) % 4 - 1),
)
_EDGES, _SHIFTS, _NEIGHBOURS, _CENTRES = Tensor(EDGES), Tensor(SHIFTS), Tensor(EDGES[0]), Tensor(EDGES[1])


class Loss(NamedTuple):
    call: Callable
    formula: Callable
    is_large: bool = False  # It takes the algorithms that a composite route keeps for large calls.
    has_fixed_size: bool = True
    has_onnx: bool = True
    # For an option: the contexts that it could change. A composite graph, which is slow, runs only those.
    changes: tuple = ()


def energy(y):
    """Its derivative depends on y, as a loss's does."""
    return (y * y + y + 1).sum()


def control(a, b):
    """No operator of ours. Where it fails, the fault is MindSpore's."""
    return energy(a - b * 0.5)


def control_of_any_size(a, b):
    """Likewise, with a result whose size depends on the data, as a radius graph's does."""
    h = (a - b * 0.5).reshape(-1)
    return energy(mint.gather(h, 0, mint.nonzero(h > -0.3).reshape(-1)))


def euclidean(a, b):
    return energy(mc.cdist(a, b))


def pairs(a, b):
    return energy(mc.pdist(a, 3)) + energy(b + 1)


def neighbours(a, b):
    return energy(mc.nearest(a, b, 2, metric="dot", x2_mask=_IS_REAL)[0])


def balls(a, b):
    return energy(mc.ball_query(a, b, 9.0, 2, metric="cosine")[0])


def sinkhorn(a, b):
    """Two steps. The second has a bias and a temperature that are computed."""
    temperature = a[0, 0] / 4 + 1
    potential = mc.softmin(b, a, 0.5, 1)
    return energy(mc.softmin(a, b, temperature, bias=potential * 2, squared=True))


def exact_sinkhorn(a, b):
    temperature, costs = a[0, 0] / 4 + 1, reference.cdist(a, b, squared=True)
    return energy(
        reference.softmin(costs, temperature, reference.softmin(reference.cdist(b, a, 1), 0.5)[0] * 2)[0]
    )


def periodic(a, b):
    return energy(mc.radius_graph(a, 1.7, cell=_CELL + mint.matmul(_FIRST_THREE, b) / 8)[1])


def exact_periodic(a, b):
    return energy(np.linalg.norm(reference.radius_graph(a, 1.7, cell=CELL + b[:3] / 8, reach=4)[1], axis=1))


def padded(a, b):
    cell = _CELL + mint.matmul(_FIRST_THREE, b) / 8
    return energy(mc.radius_graph(a, 1.7, cell=cell, mask=_IS_REAL, max_edges=32)[1])


def exact_padded(a, b):
    lengths = np.linalg.norm(
        reference.radius_graph(a[[0, 1, 3]], 1.7, cell=CELL + b[:3] / 8, reach=4)[1], axis=1
    )
    return energy(np.pad(lengths, (0, 32 - len(lengths)), constant_values=1.7))


def messages(a, b):
    """Each operator's second derivative passes through the other's."""
    return energy(mc.segment_sum(mc.gather(a, _NEIGHBOURS) * mc.gather(b, _CENTRES), _CENTRES, 4))


def exact_messages(a, b):
    return energy(
        reference.segment_sum(reference.gather(a, EDGES[0]) * reference.gather(b, EDGES[1]), EDGES[1], 4)
    )


def vectors(a, b):
    return energy(mc.edge_vectors(a, _EDGES, _SHIFTS, mc.gather(b, _UP_TO_THREE)))


def samples(a, b):
    is_picked = mint.sum((mc.farthest_points(b, 2) == _ROWS).float(), 1, True)
    return energy((a + b) * is_picked)


def exact_samples(a, b):
    picks = reference.farthest(lambda row: reference.cdist(b, b)[row], b, 2)
    return energy((a + b) * np.isin(range(4), picks)[:, None])


def diagonal(a, b):
    return energy(mc.diagflat(a + b, 1))


def bins(a, b):
    return energy(mc.floor_divide(a * 3, b + 2) * (a + b))


LOSSES = {
    "control": Loss(control, control),
    "control_of_any_size": Loss(
        control_of_any_size,
        lambda a, b: energy((h := a - b * 0.5)[h > -0.3]),
        has_fixed_size=False,
        has_onnx=False,
    ),
    "cdist": Loss(euclidean, lambda a, b: energy(reference.cdist(a, b)), is_large=True),
    "pdist": Loss(pairs, lambda a, b: energy(reference.pdist(a, 3)) + energy(b + 1)),
    "nearest": Loss(neighbours, lambda a, b: energy(np.sort(reference.dot(a, b[[0, 1, 3]]))[:, :2])),
    "ball_query": Loss(balls, lambda a, b: energy(reference.ball(reference.cosine(a, b), 9, 2)[0])),
    "softmin": Loss(sinkhorn, exact_sinkhorn),
    "radius_graph": Loss(periodic, exact_periodic, has_fixed_size=False, has_onnx=False),
    "max_edges": Loss(
        padded,
        exact_padded,
        has_onnx=False,
        changes=("gradient_penalty", "twice_after_a_residual_recomputed"),
    ),
    "gather and segment_sum": Loss(messages, exact_messages),
    "edge_vectors": Loss(vectors, lambda a, b: energy(reference.edge_vectors(a, EDGES, b[:3], SHIFTS))),
    "farthest_points": Loss(samples, exact_samples, has_onnx=False),
    "diagflat": Loss(diagonal, lambda a, b: energy(np.diagflat(a + b, 1))),
    "floor_divide": Loss(bins, lambda a, b: energy(a * 3 // (b + 2) * (a + b))),
}
