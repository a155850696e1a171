"""The one table of cases. The CPU kernels, Ascend, portable() and ONNX all run it.

A case is a function of a `Route`, which checks what that route returns against an independent reference.
Wherever order, ties or a radius matter, the data is small whole numbers, whose sums are exact on every route.
contexts.py has the second axis: the code round a call.
"""

import pytest

from tests.table import (
    bad_values,
    balls,
    contexts,
    cosines,
    distances,
    dots,
    elementwise,
    graphs,
    hard_rows,
    regressions,
    samples,
    searches,
    soft_minima,
)
from tests.table.differences import reason_to_fail

TABLE = {
    f"{module.__name__.rpartition('.')[2]}/{name}": case
    for module in (
        regressions,
        distances,
        hard_rows,
        searches,
        balls,
        samples,
        graphs,
        cosines,
        dots,
        soft_minima,
        elementwise,
        bad_values,
    )
    for name, case in module.CASES.items()
}


def in_each_context(route, modes=("pynative", "graph")):
    """Parametrises a test with ``case`` and ``mode``."""

    def marks(name, mode):
        reason = reason_to_fail(name, route, mode)
        # An exception that leaves ms.grad would leave PyNative mode recording in later tests.
        return pytest.mark.xfail(reason=reason, strict=True, run=mode == "graph") if reason else ()

    cases = [
        pytest.param(case, mode, id=f"{mode}-{name}", marks=marks(name, mode))
        for mode in modes
        for name, case in contexts.cases_of(route, mode).items()
    ]
    return pytest.mark.parametrize(("case", "mode"), cases, indirect=["mode"])
