"""The regression table, through the public functions."""

import pytest

import mindspore_cdist
from tests.cases import CASES
from tests.support import call, gradients, to_numpy, to_tensor, transposed_view


def result_of(case):
    inputs = list(map(transposed_view if case.transposed else to_tensor, case.inputs()))
    if case.inplace:
        call(mindspore_cdist.floor_divide_, *inputs)
        return to_numpy(inputs[0])
    function = getattr(mindspore_cdist, case.operator.removesuffix("_grad"))
    if case.scalar:
        return call(function, inputs[0], other=case.inputs()[1].item())
    return (gradients if case.is_gradient else call)(function, *inputs, **case.settings)


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=[] if case.slow else pytest.mark.kernel) for case in CASES if not case.raises],
    ids=str,
)
def test_value(case, mode):
    case.check(result_of(case))


@pytest.mark.parametrize("case", [case for case in CASES if case.raises is ValueError], ids=str)
def test_bad_argument(case, mode):
    with pytest.raises(ValueError, match="For 'Cdist'"):
        result_of(case)


@pytest.mark.cpu
@pytest.mark.parametrize("case", [case for case in CASES if case.raises is ZeroDivisionError], ids=str)
def test_zero_divisor(case, mode):
    with pytest.raises(ZeroDivisionError if mode == "pynative" else RuntimeError, match="division by zero"):
        result_of(case)
