"""`mindspore-cdist check` notices a device that breaks an assumption, and goes on after an error."""

import mindspore as ms
import pytest

import mindspore_cdist as api
from mindspore_cdist._ops.framework import pynative
from tests.cli.checks import run_checks

pytestmark = pytest.mark.usefixtures("log")


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        ("rounds_integers", "large integers"),
        ("rounds_integers", "large integers, dynamic graph"),
        ("rounds_integers", "large indices"),
        ("sorts_unstably", "ties in a sort"),
        ("takes_last_tie", "ties in an argmax"),
        ("saturates", "inf and NaN"),
        ("mixes_long_rows", "long rows"),
    ],
)
def test_notices(fault, name, monkeypatch):
    monkeypatch.setenv("MOCK_CANN_FAULT", fault)
    status, verdicts, _ = run_checks(lambda check: check.name == name)
    assert status == 1 and set(verdicts.values()) == {"WRONG"}


def test_notices_a_zero_divisor_that_raises_nothing(monkeypatch):
    monkeypatch.setattr(api, "floor_divide", lambda a, b: ms.mint.div(a, b, rounding_mode="floor"))
    assert run_checks(lambda check: check.name == "zero divisor")[:2] == (
        1,
        {("zero divisor", "int32"): "WRONG"},
    )


def test_goes_on_after_an_error_inside_a_gradient(monkeypatch):
    pdist = api.pdist

    def unless_differentiated(x, **settings):
        y = pdist(x, **settings)
        # The device finds this index out of range only after the call has returned.
        return ms.mint.index_select(y, 0, ms.Tensor([y.size])) + y.asnumpy() if x._requires_grad else y

    monkeypatch.setattr(api, "pdist", unless_differentiated)
    names = "pdist", "nearest, radius", "diagflat"
    status, verdicts, output = run_checks(lambda check: check.name in names and check.dtype == "float32")
    assert (status, list(verdicts.values())) == (1, ["FAILED", "ok", "ok"])
    assert "pdist in float32: RuntimeError" in output
    assert not pynative.is_recording()
