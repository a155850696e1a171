"""Each operator in each calling context, on the device."""

import mindspore as ms
import pytest

from mindspore_cdist import gather, nearest, segment_sum
from tests import reference
from tests.support import to_numpy, to_tensor, uniform
from tests.table import contexts, force_field, in_each_context, losses
from tests.table.routes import Route


@in_each_context("ascend")
def test_context(case, mode):
    case(Route())


def two_nearest(a, b):
    return losses.energy(nearest(a, b, 2)[0])


def test_second_derivative_of_a_compiled_search_by_cann():
    """The table's searches use no aclnnCdist, whose result has no derivative of its own."""
    loss = losses.Loss(two_nearest, lambda a, b: losses.energy(reference.nearest(a, b, 2)[0]))
    contexts.check_compiled_block(Route(), loss)


@pytest.mark.graph_mode
def test_force_field():
    force_field.check_parameters_gradient()


@pytest.mark.parametrize("features", [(), (2,), (2, 3)])
def test_a_residual_on_gathered_or_summed_rows(features):
    def function(x):
        rows = gather(x, indices)
        rows *= 2
        sums = segment_sum(rows, indices, 2)
        sums += x
        return sums

    indices, x = ms.Tensor([1, 1, -1]), to_tensor(uniform(1, (2, *features)))
    assert (to_numpy(ms.grad(function)(x)).T == [1, 5]).all()
