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
    gathers,
    hard_rows,
    radius_graphs,
    regressions,
    samples,
    searches,
    soft_minima,
)
from tests.table.differences import NOT_PROMISED, is_listed, reason_to_fail

TABLE = {
    f"{module.__name__.rpartition('.')[2]}/{name}": case
    for module in (
        regressions,
        distances,
        hard_rows,
        searches,
        balls,
        samples,
        radius_graphs,
        gathers,
        cosines,
        dots,
        soft_minima,
        elementwise,
        bad_values,
    )
    for name, case in module.CASES.items()
}

# These reach every operator. Plain `pytest` runs them on each route, and CI on the oldest MindSpore too.
SAMPLE = (
    "distances/p=2-float32",
    "distances/gradient-padded-p=2",
    "distances/gradient-padded-squared",
    "searches/everything",
    "balls/everything-large",
    "samples/everything",
    "radius_graphs/gradient",
    "gathers/batch",
    "gathers/vectors",
    "cosines/order",
    "dots/float32",
    "soft_minima/everything",
    "elementwise/diagflat-(2, 3)",
    "elementwise/floor_divide-int32",
)
# These also run with every size, or with the rank too, hidden from the compiler.
DYNAMIC = {
    **dict.fromkeys(
        ["searches/everything", "searches/padding-4_rows", "soft_minima/everything"], "shape rank"
    ),
    **dict.fromkeys(["balls/everything-large", "samples/everything", "samples/cosine"], "shape rank"),
    **dict.fromkeys(["cosines/float32", "cosines/gradients", "dots/float32", "dots/nearest"], "shape"),
    **dict.fromkeys(["soft_minima/empty_sets", "bad_values/mask"], "shape"),
    **dict.fromkeys(["gathers/batch", "gathers/vectors"], "shape rank"),
    **dict.fromkeys(["gathers/no_places", "gathers/no_rows", "gathers/vectors-no_edges"], "shape"),
}


def each_case(route, keep=lambda name: True):
    """Parametrises a test with the ``name`` of each case that the route promises."""
    names = [name for name in TABLE if keep(name) and not is_listed(name, NOT_PROMISED, route)]
    marks = dict.fromkeys(SAMPLE, (pytest.mark.sample, pytest.mark.every_version))
    return pytest.mark.parametrize("name", [pytest.param(name, marks=marks.get(name, ())) for name in names])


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
