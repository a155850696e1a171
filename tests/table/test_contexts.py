"""Each operator in each calling context, on each route of the CPU. tests/ascend/device has its twin."""

import pytest

from mindspore_cdist import portable
from tests.table import force_field, in_each_context
from tests.table.routes import Onnx, Route

pytestmark = pytest.mark.cpu


@in_each_context("kernels")
def test_kernels(case, mode):
    case(Route())


@pytest.mark.table
@pytest.mark.portable
@in_each_context("portable")
def test_portable(case, mode):
    with portable():
        case(Route())


@pytest.mark.table
@pytest.mark.onnx
@in_each_context("onnx", ["graph"])
def test_onnx(case, mode):
    case(Onnx())


@pytest.mark.table
def test_force_field(route):
    force_field.check_parameters_gradient()
