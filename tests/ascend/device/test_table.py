"""Every case of the table, on the device."""

import pytest

from tests.table import TABLE, changing_shapes, each_case
from tests.table.differences import REFUSED, is_listed
from tests.table.routes import Route

pytestmark = pytest.mark.table


def is_refused(name):
    return is_listed(name, REFUSED, "ascend")


@each_case("ascend", lambda name: not is_refused(name))
def test_case(name, mode, request):
    if mode == "graph":
        request.getfixturevalue("after_a_residual")
    TABLE[name](Route())


@each_case("ascend", is_refused)
def test_refusal(name):
    with pytest.raises(TypeError, match=r"on Ascend \(\w+\) must be one of"):
        TABLE[name](Route())


@pytest.mark.parametrize(
    ("mode", "name"),
    [("graph", name) for name in changing_shapes.OPERATORS]
    + [("pynative", name) for name in ("cdist", "nearest", "softmin")],
    indirect=["mode"],
)
def test_cuts_at_run_time(name, mode, request):
    if mode == "graph":
        request.getfixturevalue("after_a_residual")
    changing_shapes.check(name, "shape")
