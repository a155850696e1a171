"""The values of pdist."""

from math import inf, nan

import mindspore as ms
import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from mindspore import nn
from scipy.spatial import distance

from mindspore_cdist import Pdist, cdist, pdist
from tests import reference
from tests.support import (
    EXTREME_POWERS,
    FLOATS,
    POWERS,
    ROW_COUNTS,
    Call,
    assert_accurate,
    assert_identical,
    call,
    check_property,
    for_each_p,
    make_dynamic,
    row_sets,
    run,
    to_numpy,
    to_tensor,
    transposed_view,
    uniform,
)

each_dtype = pytest.mark.parametrize("dtype", FLOATS)

SHAPES = [(5, 3), (2, 1), (3, 4, 2), (2, 1, 2, 1, 2, 1, 3, 2), (1, 3), (0, 3), (4, 0), (0, 4, 3), (2, 1, 3)]


def check(x, powers=POWERS):
    for p, got in zip(powers, call(for_each_p(pdist, powers), x)):
        assert got.dtype == x.dtype
        assert_accurate(got, reference.pdist(x, p), f"p={p}")


@pytest.mark.kernel
@each_dtype
def test_each_norm(dtype, mode):
    check(uniform(1, (2, 19, 7), dtype))


@pytest.mark.kernel
def test_random_problems(mode):
    def check_one(inputs, p):
        check(*inputs, powers=(p,))

    check_property(mode, check_one, row_sets(1), st.sampled_from(POWERS) | st.floats(0.2, 50))


@pytest.mark.kernel
def test_every_row_count():
    for rows in (*ROW_COUNTS, 1025):
        x = uniform(rows, (rows, 5))
        np.testing.assert_allclose(call(pdist, x), distance.pdist(x), rtol=1e-5)


@pytest.mark.cpu
@pytest.mark.kernel
@each_dtype
@pytest.mark.parametrize(("rows", "features"), [(6, 2), (70, 300), (250, 3)])
def test_has_the_bits_of_cdist(dtype, rows, features):
    info = ml_dtypes.finfo(dtype)
    x = uniform(1, (2, rows, features), dtype)
    x[1, :5] *= np.array([[float(info.max)], [float(info.tiny)], [0], [inf], [nan]]).astype(dtype)
    powers = POWERS + EXTREME_POWERS[::4]
    first, second = np.triu_indices(rows, 1)
    for pairs, square in zip(call(for_each_p(pdist, powers), x), call(for_each_p(cdist, powers), x, x)):
        assert_identical(pairs, square[:, first, second])


def test_shapes(mode):
    def all_distances(*inputs):
        return [pdist(x) for x in inputs]

    inputs = [uniform(1, shape) for shape in SHAPES]
    for x, got in zip(inputs, call(all_distances, *inputs)):
        assert_accurate(got, reference.pdist(x))


@pytest.mark.parametrize("dynamic", ["shape", "rank"])
def test_one_graph_serves_every_shape(dynamic, mode):
    cell = make_dynamic(Call(pdist, p=3), [uniform(1, (1, 1))], dynamic)
    for shape in SHAPES:
        if dynamic == "rank" or len(shape) == 2:
            assert_accurate(run(cell, uniform(1, shape)), reference.pdist(uniform(1, shape), 3))


def test_views(mode):
    x = uniform(1, (4, 9, 10))
    assert_accurate(call(pdist, transposed_view(x)), reference.pdist(x))
    assert_accurate(call(pdist, to_tensor(x)[1:, ::2, 3:8]), reference.pdist(x[1:, ::2, 3:8]))


def test_operator_object(mode):
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.default, self.manhattan = Pdist(), Pdist(p=1)

        def construct(self, x):
            return self.default(x), self.manhattan(x), Pdist(3.0)(x)

    x = uniform(1, (2, 5, 4))
    for p, got in zip((2, 1, 3), run(Net(), x)):
        assert_accurate(got, reference.pdist(x, p))


def test_jit():
    @ms.jit
    def compiled(a):
        return pdist(a, p=1.5)

    x = uniform(1, (2, 5, 4))
    assert_accurate(to_numpy(compiled(to_tensor(x))), reference.pdist(x, 1.5))
