"""What an old chip or an old CANN runs, and what it refuses. test_mock.py chooses the tests for each."""

import math
import os
from contextlib import nullcontext

import mindspore as ms
import numpy as np
import pytest

import mindspore_cdist as api
from tests import reference
from tests.ascend.device.test_values import check_cdist, check_pdist
from tests.cli.checks import run_checks
from tests.support import assert_accurate, assert_close, assert_identical, bfloat16, call, gradients, uniform
from tests.table import TABLE
from tests.table.cosines import assert_cosines, directions
from tests.table.hard_rows import hard_rows
from tests.table.routes import Route

IS_910 = os.environ.get("MOCK_CANN_CHIP") == "Ascend910A"
X = np.float32([[3, 4], [0, 0]])


def test_without_aclnn_cdist():
    for p in 0.5, 1, math.inf:
        check_cdist((2, 3, 4), (5, 4), p=p)
        check_pdist((2, 5, 3), p=p)
    assert_identical(call(api.cdist, X, X), np.float32([[0, 5], [5, 0]]))
    assert_identical(call(api.pdist, X, p=1), np.float32([7]))
    assert_identical(call(api.floor_divide, X, other=2.0), X // 2)
    with pytest.raises(TypeError, match=r"Complex64, but got BFloat16\.") if IS_910 else nullcontext():
        assert_identical(call(api.diagflat, np.ones(1, bfloat16)), np.ones((1, 1), bfloat16))


def test_the_mock_plays_saturation():
    x = np.float32([math.inf, math.nan, 3e38])
    assert call(ms.mint.add, x, x).tolist() == [np.finfo("f").max, 0, np.finfo("f").max]


SEARCHES = {
    "Nearest": (api.nearest, X, X),
    "BallQuery": (api.ball_query, X, X, 1.0, 2),
    "Softmin": (api.softmin, X, X),
    "FarthestPoints": (api.farthest_points, X, 2),
    "RadiusGraph": (api.radius_graph, X, 1.0),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_saturation_refuses_searches(name, route):
    search, *arguments = SEARCHES[name]
    for function in search, ms.jit(search):
        with pytest.raises(RuntimeError, match=rf"'{name}', the device must .* this ascend910b? saturates"):
            call(function, *arguments)


def test_check_does_not_count_what_saturation_refuses():
    names = "ball_query", "pdist, squared"
    status, verdicts, report = run_checks(lambda check: check.name in names and check.dtype == "float32")
    assert (status, list(verdicts.values())) == (0, ["ok", "refused"])
    assert "1 of 1 checks passed on Ascend. Another 1 need" in report


@pytest.mark.parametrize("kind", ["offset", "duplicates", "zero_padding", "outliers"])
def test_saturation_leaves_finite_distances_right(kind, route, as_if_large):
    x1, x2 = hard_rows(kind)
    assert_accurate(call(api.cdist, x1, x2), reference.cdist(x1, x2))


def test_saturation_leaves_gradients_and_other_metrics_right(route, as_if_large):
    check_cdist((2, 9, 9), (11, 9))
    check_cdist((9, 9), (11, 9), squared=True)
    for p in 1, 2, 3, math.inf:
        check_pdist((9, 3), p=p)
    x1, x2 = directions(9, 5)
    assert_cosines(call(api.cdist, x1, x2, metric="cosine"), reference.cosine(x1, x2))
    x1, x2, weights = uniform(1, (9, 9)), uniform(2, (11, 9)), uniform(3, (9, 11))
    assert_close(call(api.cdist, x1, x2, metric="dot"), reference.dot(x1, x2), atol=1e-6)
    for metric, exact in ("cosine", reference.cosine_grad), ("dot", reference.dot_grad):
        for got, want in zip(
            gradients(api.cdist, x1, x2, weights=weights, metric=metric), exact(x1, x2, weights)
        ):
            assert_close(got, want, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["diagflat-(2, 3)", "floor_divide-int8", "floor_divide-int32", "floor_divide-int64"]
)
def test_saturation_leaves_elementwise_operators_right(name, route):
    TABLE[f"elementwise/{name}"](Route())


def test_saturation_does_not_hide_the_overflow_of_a_large_p():
    x = np.float32([[0, 0], [200, 10], [100, 10]])
    assert_accurate(call(api.pdist, x, p=20), reference.pdist(x, 20))
