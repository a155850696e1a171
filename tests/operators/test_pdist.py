"""The values of pdist."""

from math import inf, nan

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.spatial import distance

from mindspore_cdist import cdist, pdist
from tests import reference
from tests.support import (
    EXTREME_POWERS,
    FLOATS,
    POWERS,
    ROW_COUNTS,
    assert_accurate,
    assert_identical,
    call,
    check_property,
    for_each_p,
    row_sets,
    uniform,
)

each_dtype = pytest.mark.parametrize("dtype", FLOATS)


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
