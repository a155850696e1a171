"""Each operator in each calling context, on the device."""

import pytest

from mindspore_cdist import nearest
from tests import reference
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
