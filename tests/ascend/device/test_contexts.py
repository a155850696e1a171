"""Each operator in each calling context, on the device."""

from tests.table import in_each_context
from tests.table.routes import Route


@in_each_context("ascend")
def test_context(case, mode):
    case(Route())
