"""Every case of the table, on each route of the CPU. tests/ascend/device has its twin."""

from fnmatch import filter as matching

import numpy as np
import pytest

from mindspore_cdist import cdist, floor_divide, portable
from tests import reference
from tests.support import assert_accurate, assert_identical, uniform
from tests.table import DYNAMIC, TABLE, changing_shapes, each_case
from tests.table.differences import NOT_PROMISED, REFUSED, is_listed, patterns
from tests.table.routes import (
    Onnx,
    Route,
    has_float64_ends,
    holds_float64,
    on_openvino,
)

pytestmark = [pytest.mark.cpu, pytest.mark.usefixtures("after_a_residual")]


@pytest.mark.kernel
@each_case("kernels")
def test_kernels(name, mode):
    TABLE[name](Route())


@pytest.mark.table
@pytest.mark.portable
@each_case("portable")
def test_portable(name, mode):
    with portable():
        TABLE[name](Route())


@pytest.mark.table
@each_case("onnx")
@pytest.mark.onnx
def test_onnx(name):
    """One test for both runtimes, since exporting takes most of the time."""
    route = Onnx()
    TABLE[name](route)
    assert not [node for model in route.files for node in model.graph.node if "Sequence" in node.op_type]
    if not any(map(has_float64_ends, route.files)):
        assert not any(map(holds_float64, route.files))
        if not is_listed(name, NOT_PROMISED, "openvino"):
            TABLE[name](Onnx(runtime=on_openvino, files=route.files))


@pytest.mark.table
@pytest.mark.parametrize(
    ("name", "hidden"), [(name, each) for name in DYNAMIC for each in DYNAMIC[name].split()]
)
def test_dynamic_shapes(name, hidden, route, mode):
    TABLE[name](Route(hidden))


@pytest.mark.table
@pytest.mark.portable
@pytest.mark.parametrize("mode", ["graph"], indirect=True)
@pytest.mark.parametrize("name", changing_shapes.OPERATORS)
def test_portable_cuts_at_run_time(name, mode):
    with portable():
        changing_shapes.check(name, "rank")


@pytest.mark.table
@pytest.mark.parametrize("name", ["periodic_batch-large", "no_atoms", "gradient"])
@pytest.mark.parametrize("hidden", ["shape", "rank"])
def test_radius_graph_of_dynamic_shapes(name, hidden, mode):
    TABLE[f"radius_graphs/{name}"](Route(hidden))


def with_a_python_float(x, number):
    return floor_divide(x, number), floor_divide(number, x)


@pytest.mark.parametrize("number", [0.1, -0.3])
@pytest.mark.onnx
def test_onnx_divides_by_all_the_digits_of_a_python_float(number):
    counts = np.arange(-1000, 1000)
    x = np.float32(
        [
            *(counts * number),
            *(number / (counts + 0.0)[counts != 0]),
            *uniform(1, 9999, scale=1e9),
            *uniform(2, 9999, scale=1e6),
        ]
    )
    x, first = np.append(x, np.float32([0, -0.0, np.inf, np.nan, 1e30, 1e-30])), Onnx()
    with np.errstate(all="ignore"):
        want = np.float32([x.astype(float) // number, number // x.astype(float)])
    assert_identical(np.stack(first.call(with_a_python_float, x, number=number)), want)
    assert not holds_float64(first.files[0])
    got = Onnx(runtime=on_openvino, files=first.files).call(with_a_python_float, x, number=number)
    assert_identical(np.stack(got), want)


@pytest.mark.onnx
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
