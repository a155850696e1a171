"""Memory that must not grow with the pairs, a batch, a map or a setting."""

import mindspore as ms
import numpy as np
import pytest

from mindspore_cdist import ball_query, cdist, nearest, pdist, portable, radius_graph, softmin
from tests.support import (
    Call,
    peak_growth_mib,
    resident_mib,
    run_in_new_process,
    to_tensor,
    uniform,
)
from tests.transforms.test_second_derivatives import by_cdist, hessian_product

pytestmark = [pytest.mark.cpu, pytest.mark.slow]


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


def cosine_bank():
    """A normalised copy would take 98 MiB."""
    bank = to_tensor(uniform(2, (200_000, 128)))
    for queries, rows in (2, 50), (5, None), (200, None):
        x1, x2 = to_tensor(uniform(1, (queries, 128))), bank if rows is None else bank[:rows]
        for search in Call(nearest, k=3, metric="cosine"), Call(ball_query, radius=0.5, k=3, metric="cosine"):
            assert peak_growth_mib(search, x1, x2) < 30 or rows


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


def backward_passes():
    """Each limit is 32 MiB more than three outputs: the result, its gradient and one spare."""

    def growth(function, *shapes):
        inputs = [to_tensor(uniform(0, shape)) for shape in shapes]
        return peak_growth_mib(ms.ops.GradOperation(get_all=True)(function), *inputs)

    growth(lambda a, b: cdist(a, b).sum() + pdist(a).sum() + closest(a, b).sum(), (64, 8), (64, 8))
    assert growth(closest, (20_000, 3), (20_000, 3)) < 32  # The matrix would take 1526.
    assert growth(matrix, (500, 2, 256), (1, 512, 256)) < 32 + 3 * 2  # x2 for each batch would take 250.
    for p in (1, 1.5, 2):
        assert growth(Call(cdist, p=p), (1024, 128), (1024, 128)) < 32 + 3 * 4  # Differences would take 512.
    assert growth(Call(pdist), (8192, 4)) < 32 + 3 * 128  # The square matrix would take 256 more.


def second_derivative():
    """2048 x 2048 x 128 differences would take 2 GiB."""
    product = hessian_product(by_cdist, 2, dtype=ms.float32)
    for rows in (8, 2048):
        growth = peak_growth_mib(product, *(to_tensor(uniform(seed, (rows, 128))) for seed in range(4)))
    assert growth < 280


def resident_after(function, values, rows=20):
    x = to_tensor(uniform(1, (rows, 3)))
    for value in np.asarray(values).tolist():
        ms.grad(lambda a, value=value: function(a, x, value))(x).asnumpy()
    return resident_mib()


def annealed_radius_and_temperature():
    for function in (lambda a, b, radius: nearest(a, b, 3, radius=radius)[0], softmin):
        before = resident_after(function, np.linspace(0.1, 1, 50))
        assert resident_after(function, np.linspace(1.1, 2, 500)) - before < 8


def annealed_p():
    """A compiled launch for each of the two kernels would keep 78 KiB for each p."""
    # The first steps fill the caches. MindSpore itself keeps a few KiB of every gradient.
    full, fixed, annealed = (
        resident_after(lambda a, b, p: nearest(a, b, 2, p)[0], powers, 4)
        for powers in (np.linspace(1, 2, 600), [2] * 150, np.linspace(3, 4, 150))
    )
    assert ((annealed - fixed) - (fixed - full)) / 150 < 4 / 1024


def many_numbers_of_edges():
    x = to_tensor(uniform(1, (100, 3)))

    def run(radii):
        return [ms.grad(lambda a, radius=radius: radius_graph(a, radius)[1].sum())(x) for radius in radii][-1]

    run(np.linspace(0.2, 0.5, 100).tolist())
    assert peak_growth_mib(run, np.linspace(0.5, 1, 100).tolist()) < 30


PEAKS = [
    mapped_over_queries,
    cosine_bank,
    side_gradients_of_a_batch,
    composite_graphs,
    backward_passes,
    second_derivative,
]


@pytest.mark.parametrize(
    "check", [*PEAKS, annealed_radius_and_temperature, annealed_p, many_numbers_of_edges]
)
def test_memory(check):
    """In a new process, whose memory pool is empty."""
    run_in_new_process(check)
