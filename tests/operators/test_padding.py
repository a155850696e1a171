"""A pair whose incoming gradient is 0 adds nothing, whatever its rows hold."""

from math import inf, nan

import mindspore as ms
import numpy as np
import pytest
from mindspore import ops

from mindspore_cdist import cdist
from tests import reference
from tests.support import FLOATS, POWERS, assert_close, call, gradients, uniform
from tests.table.distances import PADDINGS, check_padding_is_ignored, padded
from tests.table.routes import Route

NORMS = [{"p": p} for p in (*POWERS, 0.1, 4, 2.5)] + [{"squared": True}]


@pytest.mark.kernel
@pytest.mark.parametrize("norm", NORMS, ids=str)
def test_each_norm(norm, route):
    check_padding_is_ignored(Route(), uniform(1, (14, 5)), uniform(2, (9, 5)), **norm)


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", FLOATS)
def test_each_dtype_over_several_blocks(dtype):
    check_padding_is_ignored(Route(), uniform(1, (20, 140), dtype), uniform(2, (150, 140), dtype))


@pytest.mark.parametrize("norm", [{"p": 1}, {"p": 2}, {"p": 3}, {"p": inf}, {"squared": True}], ids=str)
def test_nan_reaches_only_the_pairs_that_count(norm, mode, route):
    x1, x2, weights = (
        np.float32([[nan, 1], [3, 4]]),
        np.float32([[0, 0], [5, 5]]),
        np.eye(2, dtype=np.float32),
    )
    by_x1, by_x2 = gradients(cdist, x1, x2, weights=weights, **norm)
    for got, want in zip((by_x1, by_x2), reference.cdist_grad(x1[1:], x2[1:], **norm)):
        assert_close(got[1:], want, 1e-5)
        assert np.isnan(got[0]).tolist() == [True, "squared" not in norm]


@pytest.mark.parametrize("norm", [{"p": 2}, {"p": 3}, {"squared": True}], ids=str)
def test_second_derivatives(norm, mode, route):
    x1, x2 = uniform(1, (4, 3), np.float64), uniform(2, (5, 3), np.float64)

    def loss(a, b, is_real):
        return ops.select(is_real, cdist(a, b, **norm), 0.0).sum()

    def penalty(a, b, is_real):
        force = ms.grad(loss)(a, b, is_real)
        return (force * force).sum()

    def by_both(a, b, is_real):
        return ms.grad(penalty, (0, 1))(a, b, is_real)

    is_real, spare = np.ones((4, 5), bool), len(PADDINGS) + 1
    for got, want in zip(
        call(by_both, padded(x1), padded(x2), np.pad(is_real, (0, spare))), call(by_both, x1, x2, is_real)
    ):
        assert_close(got, np.pad(want, ((0, spare), (0, 0))), atol=1e-12 * np.abs(want).max())
