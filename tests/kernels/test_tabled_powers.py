"""p between 1 and 3 in float32, which takes its powers from a table, across its range and beyond it."""

import mindspore as ms
import numpy as np
import pytest

from mindspore_cdist import cdist
from tests import reference
from tests.support import assert_accurate, assert_gradients, assert_identical, call, gradients, uniform

pytestmark = [pytest.mark.cpu, pytest.mark.kernel]

each_p = pytest.mark.parametrize("p", [1.0001, 1.05, 1.3, 1.33, 1.69, 1.71, 2.05, 2.5, 2.999])
SCALES = np.exp2(np.arange(-148, 126.0))[:, None]


@each_p
@pytest.mark.parametrize("features", [1, 5, 140])
def test_distances_at_every_scale(p, features):
    x = (uniform(1, (len(SCALES), features)) * SCALES / features).astype(np.float32)
    distances = call(cdist, x[::3], x, p=p)
    assert_accurate(distances, reference.cdist(x[::3], x, p))
    assert_identical(call(cdist, x[:1], x[:20], p=p), distances[:1, :20])
    assert_identical(call(cdist, x[150:151], x[140:160], p=p), distances[50:51, 140:160])


@each_p
@pytest.mark.parametrize("distance", [2.0**-30, 2.0**-23, 1, 2.0**23, 2.0**30])
def test_the_derivative_of_a_difference_of_every_size(p, distance):
    sizes = uniform(1, SCALES.shape, shift=2) * np.minimum(SCALES, distance / 4)
    x1 = np.hstack([np.full_like(sizes, distance), sizes, -sizes, 0 * sizes]).astype(np.float32)
    x2 = np.zeros((1, 4), np.float32)
    got = gradients(cdist, x1, x2, p=p)[0]
    (want, _), (bounds, _) = reference.cdist_grad_with_bounds(x1, x2, p)
    may_be_dropped = (np.abs(want) < 2.0**-63) & (got == 0)
    assert_gradients([np.where(may_be_dropped, want.astype(np.float32), got)], [want], [bounds], p)
    assert not got[:, 3].any()


@pytest.mark.parametrize(("distance", "tangent"), [(1e6, 1e28), (1e-6, 1e-34)])
def test_an_extreme_tangent(distance, tangent):
    x, origin, along = (ms.Tensor([[value, 0]], ms.float32) for value in (distance, 0, tangent))

    def change(weight):
        return (ms.grad(lambda x: (cdist(x, origin, 2.9) * weight).sum())(x) * along).sum()

    assert_accurate(ms.grad(change)(ms.Tensor([[1.0]])).asnumpy(), np.array([[tangent]]))
