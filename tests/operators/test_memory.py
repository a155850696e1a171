"""Memory that must not grow with a batch or a map. Each check has a fresh process, whose pool is empty."""

import mindspore as ms
import numpy as np
import pytest

from mindspore_cdist import ball_query, cdist, nearest, portable, softmin
from tests.support import Call, peak_growth_mib, run_python, to_tensor, uniform

pytestmark = [pytest.mark.cpu, pytest.mark.subprocess]


def soft(a, b):
    return softmin(a, b)


def closest(a, b):
    return nearest(a, b)[0]


def matrix(a, b):
    return cdist(a, b)


def mapped_over_queries():
    """A copy of x2 for each query would take 500 MiB."""
    for function in (soft, ms.grad(soft), ms.grad(closest), ms.grad(matrix)):
        mapped = ms.vmap(function, (0, None))
        for queries, rows in ((2, 5), (1000, 2000)):
            growth = peak_growth_mib(
                mapped, to_tensor(uniform(1, (queries, 1, 64))), to_tensor(uniform(2, (rows, 64)))
            )
        assert growth < 100


def side_gradients_of_a_batch():
    """A row of sums for each batch entry would take 300 MiB."""

    def loss(temperature, bias, a, b, valid):
        return softmin(a, b, temperature, bias=bias, x2_mask=valid).sum()

    for entries, rows in ((2, 4), (2000, 10_000)):
        inputs = (
            np.array(1.0),
            uniform(1, rows),
            uniform(2, (entries, 1, 3)),
            uniform(3, (rows, 3)),
            np.ones((entries, rows), bool),
        )
        growth = peak_growth_mib(ms.grad(loss, (0, 1)), *map(to_tensor, inputs))
    assert growth < 40


def composite_graphs():
    """A Select that broadcasts keeps 24 bytes for each pair."""

    def searches(x):
        return (
            ball_query(x, x, 0.1, 32),
            nearest(x, x, 4, 1, exclude_self=True),
            softmin(x, x, metric="cosine"),
        )

    def compiled(x):
        Call(searches).compile(x)
        return ()

    ms.set_context(mode=ms.GRAPH_MODE)
    with portable():
        assert peak_growth_mib(compiled, to_tensor(uniform(1, (3300, 3)))) < 40 * 3300**2 / 2**20


@pytest.mark.parametrize("check", [mapped_over_queries, side_gradients_of_a_batch, composite_graphs])
def test_memory(check):
    run_python("-c", f"import {__name__} as tests; tests.{check.__name__}()")
