"""Every case of the table, on each route of the CPU. tests/ascend/device has its twin."""

from fnmatch import filter as matching

import numpy as np
import pytest

from mindspore_cdist import cdist, portable
from tests import reference
from tests.support import assert_accurate, uniform
from tests.table import TABLE
from tests.table.differences import NOT_PROMISED, REFUSED, is_listed, patterns
from tests.table.routes import (
    Onnx,
    Route,
    has_float64_ends,
    holds_float64,
    on_openvino,
)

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
    """One test for both runtimes, since exporting takes most of the time."""
    route = Onnx()
    TABLE[name](route)
    assert not [node for model in route.files for node in model.graph.node if "Sequence" in node.op_type]
    if not any(map(has_float64_ends, route.files)):
        assert not any(map(holds_float64, route.files))
        if not is_listed(name, NOT_PROMISED, "openvino"):
            TABLE[name](Onnx(runtime=on_openvino, files=route.files))


def test_onnx_on_constant_rows():
    """Their terms are all equal, and would all round the same way."""
    x1, x2 = (np.repeat(uniform(seed, (64, 1)), 768, 1) for seed in (1, 2))
    first = Onnx()
    for route in (first, Onnx(runtime=on_openvino, files=first.files)):
        assert_accurate(route.call(cdist, x1, x2), reference.cdist(x1, x2))


@pytest.mark.parametrize("differences", [NOT_PROMISED, REFUSED], ids=["not promised", "refused"])
def test_every_exception_names_a_case(differences):
    listed = [pattern for route in differences for pattern in patterns(differences, route)]
    assert [pattern for pattern in listed if not matching(TABLE, pattern)] == []
