"""Every case of the table, on each route of the CPU. tests/ascend/device has its twin."""

from fnmatch import filter as matching

import pytest

from mindspore_cdist import portable
from tests.table import TABLE
from tests.table.differences import NOT_PROMISED, REFUSED, is_listed, patterns
from tests.table.routes import Onnx, Route

pytestmark = pytest.mark.cpu


# One of each family, for the oldest MindSpore.
EVERY_VERSION = (
    "distances/gradient-padded-p=2",
    "distances/gradient-padded-squared",
    "searches/everything",
    "cosines/order",
    "soft_minima/everything",
)


def promised_by(route):
    names = [name for name in TABLE if not is_listed(name, NOT_PROMISED, route)]
    marks = dict.fromkeys(EVERY_VERSION, pytest.mark.every_version)
    return pytest.mark.parametrize("name", [pytest.param(name, marks=marks.get(name, ())) for name in names])


@pytest.mark.kernel
@promised_by("kernels")
def test_kernels(name, mode):
    TABLE[name](Route())


@promised_by("portable")
def test_portable(name, mode):
    with portable():
        TABLE[name](Route())


@promised_by("onnx")
def test_onnx(name):
    TABLE[name](Onnx())


@pytest.mark.parametrize("differences", [NOT_PROMISED, REFUSED], ids=["not promised", "refused"])
def test_every_exception_names_a_case(differences):
    listed = [pattern for route in differences for pattern in patterns(differences, route)]
    assert [pattern for pattern in listed if not matching(TABLE, pattern)] == []
