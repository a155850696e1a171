"""One dynamic graph of each operator and its gradient, on shapes that are cut in every way at run time."""

from functools import partial

import mindspore as ms
import numpy as np
import pytest

import mindspore_cdist as mc
from mindspore_cdist._ops.composite import sizes
from tests import reference
from tests.support import (
    Call,
    ResultsAndGradients,
    assert_accurate,
    assert_close,
    assert_identical,
    make_dynamic,
    run,
    uniform,
)
from tests.table.routes import small_limits

# The empty ones come early, since MindSpore's CPU Transpose writes nothing once it has met an empty tensor.
SHAPES = {
    "one block": ((2, 1, 3, 4), (1, 2, 4, 4)),
    "no queries": ((2, 1, 0, 4), (1, 2, 30, 4)),
    "no rows": ((2, 1, 1, 4), (1, 2, 0, 4)),
    "no entries": ((0, 1, 3, 4), (1, 2, 30, 4)),
    "no entries, against one": ((0, 1, 3, 4), (1, 1, 30, 4)),
    "no features": ((1, 1, 3, 0), (1, 2, 30, 0)),
    "fewer rows than k": ((2, 1, 3, 4), (1, 2, 2, 4)),
    "by entries": ((2, 1, 9, 4), (1, 3, 40, 4)),
    "by queries": ((1, 1, 30, 6), (2, 1, 70, 6)),
    "by rows of x2": ((1, 1, 5, 10), (1, 1, 600, 10)),
    "in groups, against one entry": ((20, 2, 8, 16), (1, 1, 30, 16)),
}
RANK_8 = (2, 1, 2, 1, 2, 1, 6, 4), (1, 2, 1, 1, 1, 2, 30, 4)


# Each check compares the results, and gives the exact gradients of sum(weights * the first result).


def check_cdist(got, x1, x2, weights, p):
    assert_accurate(got, reference.cdist(x1, x2, p))
    return reference.cdist_grad(x1, x2, p, weights=weights)


def check_dot(got, x1, x2, weights):
    assert_identical(got, np.float32(reference.matrix(x1, x2, metric="dot")) + 0)
    return reference.dot_grad(x1, x2, weights)


def check_pdist(got, x1, x2, weights):
    assert_accurate(got, reference.pdist(x1))
    return reference.pdist_grad(x1, 2, weights)[0], np.zeros(x2.shape)


def check_search(got, x1, x2, weights, exact):
    want = exact(reference.cdist(x1, x2))
    assert_accurate(got[0], want[0])
    for values, exact_values in zip(got[1:], want[1:]):
        assert_identical(values, exact_values)
    return reference.nearest_grad(x1, x2, want[1], weights=weights)


def check_softmin(got, x1, x2, weights):
    want, shares = reference.softmin(reference.cdist(x1, x2), 2.0)
    assert_close(got, want, atol=1e-5)
    return reference.cdist_grad(x1, x2, weights=shares * weights[..., None])


def pdist_of_x1(x1, x2):
    return mc.pdist(x1)


OPERATORS = {
    "cdist": (Call(mc.cdist), partial(check_cdist, p=2)),
    "cdist at p=3": (Call(mc.cdist, p=3), partial(check_cdist, p=3)),
    "dot": (Call(mc.cdist, metric="dot"), check_dot),
    "pdist": (Call(pdist_of_x1), check_pdist),
    "nearest": (
        Call(mc.nearest, k=3, radius=12.1),
        partial(check_search, exact=partial(reference.best, k=3, radius=12.1)),
    ),
    "ball_query": (
        Call(mc.ball_query, radius=6.1, k=3),
        partial(check_search, exact=partial(reference.ball, radius=6.1, k=3)),
    ),
    "softmin": (Call(mc.softmin, temperature=2.0), check_softmin),
}


class Compiled(Call):
    @ms.jit
    def construct(self, x1, x2):
        return self.function(x1, x2)


def check(name, hidden="shape"):
    """The rows are whole numbers, so there are ties and duplicates, and every sum is exact.

    In PyNative mode only the operator is compiled, and its gradient is taken from outside.
    """
    (operator, compare), cell = OPERATORS[name], None
    with small_limits(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizes, "BLOCK_PAIRS", 500)
        for label, shapes in {**SHAPES, **({"rank 8": RANK_8} if hidden == "rank" else {})}.items():
            x1, x2 = (np.round(uniform(seed, shape, scale=3)) for seed, shape in enumerate(shapes))
            x2[..., :1, :] = x1.reshape(-1, 1, x1.shape[-1])[0] if x1.size else 0
            pairs = (*np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2]), x1.shape[-2], x2.shape[-2])
            shape = {
                "pdist": (*x1.shape[:-2], x1.shape[-2] * (x1.shape[-2] - 1) // 2),
                "softmin": pairs[:-1],
            }.get(name, (*pairs[:-1], 3) if "k" in operator.settings else pairs)
            inputs = uniform(3, shape), x1, x2
            if cell is None and ms.get_context("mode") == ms.GRAPH_MODE:
                cell = make_dynamic(ResultsAndGradients(operator, 2), inputs, hidden)
            cell = cell or ResultsAndGradients(make_dynamic(Compiled(operator), inputs[1:], hidden), 2)
            results, gradients = run(cell, *inputs)
            for got, want in zip(gradients, compare(results, x1, x2, inputs[0])):
                np.testing.assert_allclose(
                    got, np.float64(want), 1e-5, 1e-5 * np.abs(want).max(initial=0), err_msg=label
                )
