"""The regression cases that are not for every route: errors, and the largest."""

import pytest

from tests.table.regressions import REPORTS
from tests.table.routes import Route


@pytest.mark.parametrize("case", [case for case in REPORTS if case.slow], ids=str)
def test_millions_of_pairs(case, mode):
    case.run(Route())


@pytest.mark.parametrize("case", [case for case in REPORTS if case.raises is ValueError], ids=str)
def test_bad_argument(case, mode):
    with pytest.raises(ValueError, match="For 'Cdist'"):
        case.result_on(Route())


@pytest.mark.cpu
@pytest.mark.parametrize("case", [case for case in REPORTS if case.raises is ZeroDivisionError], ids=str)
def test_zero_divisor(case, mode):
    with pytest.raises(ZeroDivisionError if mode == "pynative" else RuntimeError, match="division by zero"):
        case.result_on(Route())
