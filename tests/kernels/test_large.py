"""Outputs past 2^31 elements. They run only with --large, and need about 10 GB."""

import mindspore as ms
import numpy as np
import pytest

import mindspore_cdist
from mindspore_cdist import cdist, nearest, pdist
from tests.support import assert_identical, to_numpy, to_tensor
from tests.table.regressions import LARGE_CASES

pytestmark = [pytest.mark.large, pytest.mark.cpu]


@pytest.mark.parametrize("case", LARGE_CASES, ids=str)
def test_regression_case(case):
    result = getattr(mindspore_cdist, case.operator)(*map(to_tensor, case.inputs()), **case.settings)
    assert result.shape == case.shape
    values = result.asnumpy()
    assert {index: values[index] for index in case.spots} == case.spots


def points(rows):
    """Small integers on a line, whose distances are exact in float16."""
    return (np.arange(rows) % 1999).astype(np.float16)[:, None]


@pytest.mark.parametrize("batch", [(), (100,)], ids=["rows", "batches"])
def test_cdist(batch):
    x = points(46_400)
    values = cdist(to_tensor(x.reshape(*batch, -1, 1)), to_tensor(x)).asnumpy().reshape(len(x), len(x))
    for row in (0, 46_281, 46_282, len(x) - 1):  # Element 2^31 is in the second of these.
        assert_identical(values[row], np.abs(x[row] - x[:, 0]))


def test_pdist():
    x = points(66_000)
    values = pdist(to_tensor(x)).asnumpy()
    assert values.size == len(x) * (len(x) - 1) // 2 > 2**31
    for row in (0, 30_000, 58_000, 60_000, len(x) - 2):
        start, want = row * len(x) - row * (row + 1) // 2, np.abs(x[row] - x[row + 1 :, 0])
        assert_identical(values[start : start + len(want)], want)


def test_nearest_among_more_than_2_to_the_31_rows():
    rows = np.zeros((2**31 + 100, 1), np.float16)
    rows[[2**31 + 7, 5], 0] = 8, 6
    distances, indices = to_numpy(nearest(to_tensor(np.float16([[9]])), ms.Tensor.from_numpy(rows), k=3))
    assert distances.tolist() == [[1, 3, 9]]
    assert indices.tolist() == [[2**31 + 7, 5, 0]]
