"""Every case of the table, on the device."""

import pytest

from tests.table import TABLE
from tests.table.differences import NOT_PROMISED, REFUSED, is_listed
from tests.table.routes import Route

pytestmark = pytest.mark.table

NAMES = [name for name in TABLE if not is_listed(name, NOT_PROMISED, "ascend")]


@pytest.mark.parametrize("name", [name for name in NAMES if not is_listed(name, REFUSED, "ascend")])
def test_case(name, mode):
    TABLE[name](Route())


@pytest.mark.parametrize("name", [name for name in NAMES if is_listed(name, REFUSED, "ascend")])
def test_refusal(name):
    with pytest.raises(TypeError, match=r"on Ascend \(\w+\) must be one of"):
        TABLE[name](Route())
