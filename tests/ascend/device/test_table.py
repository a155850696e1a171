"""Every case of the table, on the device."""

import os

import pytest

from tests.table import TABLE, changing_shapes, each_case
from tests.table.differences import REFUSED, is_listed
from tests.table.routes import Route

pytestmark = pytest.mark.table

# Between them these have every option. None launches a legacy operator or uses the AI CPU.
ON_THE_AI_CORE = (
    "searches/everything",
    "searches/padding-1_rows",
    "cosines/gradients",
    "soft_minima/everything-large",
    "searches/everything-large",
)


def is_refused(name):
    return is_listed(name, REFUSED, "ascend")


@each_case("ascend", lambda name: not is_refused(name))
def test_case(name, mode, request):
    if mode == "graph":
        request.getfixturevalue("after_a_residual")
    is_logged = name in ON_THE_AI_CORE and os.environ.get("MOCK_CANN_LOG")
    log = request.getfixturevalue("log") if is_logged else None
    TABLE[name](Route())
    if is_logged:
        # A graph adds the gradients of a tensor that is used twice by AddN.
        allowed = {"AddN"} if mode == "graph" else set()
        assert {launch.name for launch in log.launches() if not launch.name.startswith("aclnn")} <= allowed
        assert not [launch.name for launch in log.launches() if launch.ai_cpu_elements]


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
