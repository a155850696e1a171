"""ball_query and farthest_points at sizes where they skip pairs, and in exported files."""

from math import inf

import mindspore as ms
import ml_dtypes
import numpy as np
import pytest
from scipy.spatial import cKDTree

from mindspore_cdist import ball_query, cdist, farthest_points
from tests import reference
from tests.kernels.searches import KINDS, shortcut_counts
from tests.support import (
    FLOATS,
    Call,
    assert_identical,
    assert_second_derivatives,
    call,
    flags,
    peak_growth_mib,
    run_in_new_process,
    to_numpy,
    to_tensor,
    uniform,
)
from tests.table.routes import Onnx
from tests.table.samples import want_picks

pytestmark = pytest.mark.cpu

METRICS = [{}, {"p": 1}, {"p": inf}, {"p": 3}, {"p": 0.5}, {"metric": "cosine"}]


def hard_rows(kind, shapes):
    """For each dtype: a generator, a metric, and rows of these shapes, of which the first are the queries."""
    random = np.random.default_rng(list(KINDS).index(kind))
    for dtype, metric in zip([np.float32, np.float32, *random.permutation(FLOATS)], METRICS):
        info = ml_dtypes.finfo(dtype)
        sets = [
            KINDS[kind](random.standard_normal(shape), i < len(shapes) - 1, info, random)
            for i, shape in enumerate(shapes)
        ]
        yield random, metric, *(x.astype(dtype) for x in sets)


def unrounded(x):
    return ms.float64 if x.dtype == np.float64 else ms.float32


@pytest.mark.kernel
@pytest.mark.parametrize("kind", KINDS)
def test_balls_hold_what_cdist_says(kind):
    for random, metric, x1, x2 in hard_rows(kind, [(150, 3), (1500, 3)]):
        x1[::5], tensors = (
            x2[:30],
            {"x2_mask": flags(1, 1500, 0.9), "mask": flags(2, (150, random.choice([1, 1500])), 0.9)},
        )
        first, second, options = to_tensor(x1), to_tensor(x2), {**metric, "out_dtype": unrounded(x1)}
        matrix = to_numpy(cdist(first, second, **options))
        tensors["radius"] = np.fmin(np.sort(matrix)[np.arange(150), random.integers(40, size=150)], inf)
        tensors["radius"][7] = inf
        got = ball_query(
            first, second, k=16, **{name: to_tensor(x) for name, x in tensors.items()}, **options
        )
        for part, want in zip(to_numpy(got), reference.ball(matrix, k=16, **tensors)):
            assert_identical(part, want)


@pytest.mark.kernel
@pytest.mark.parametrize(("queries", "is_by_tree"), [(3000, True), (2, False)])
def test_balls_hold_what_scipy_finds(queries, is_by_tree, mode):
    x2, before = uniform(2, (30_000, 3), np.float64), shortcut_counts()[0]
    _, indices, counts = call(ball_query, x2[:queries], x2, radius=0.1, k=8)
    assert shortcut_counts()[0] - before == queries * is_by_tree
    for got, count, want in zip(
        indices, counts, cKDTree(x2).query_ball_point(x2[:queries], 0.1, return_sorted=True)
    ):
        assert (got[got >= 0].tolist(), count) == (want[:8], len(want))


@pytest.mark.kernel
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("features", [3, 40], ids=["tree", "lazy"])
def test_samples_follow_cdist(kind, features):
    for random, metric, x in hard_rows(kind, [(500, features)]):
        rows, mask, start = to_tensor(x), flags(1, 500, 0.9), int(random.integers(500))
        matrix = to_numpy(cdist(rows, rows, out_dtype=unrounded(x), **metric))
        got = farthest_points(rows, 480, start=start, mask=to_tensor(mask), **metric)
        assert_identical(to_numpy(got), reference.farthest(matrix.__getitem__, x, 480, start, mask))


@pytest.mark.parametrize("features", [3, 20])
def test_sampling_many_rows(features):
    x = uniform(1, (60_000, features), np.float64)
    want = reference.farthest(lambda row: np.linalg.norm(x - x[row], axis=1), x, 60)
    assert_identical(call(farthest_points, x, k=60), want)


def sample_a_million_points():
    farthest_points(to_tensor(uniform(1, (10, 3))), 2).asnumpy()  # The first call starts MindSpore's runtime.
    assert peak_growth_mib(farthest_points, to_tensor(uniform(1, (10**6, 3))), 100) < 95


def test_sampling_a_million_points_takes_under_100_mb():
    """In a new process, since jemalloc could serve it from pages that earlier tests have freed."""
    run_in_new_process(sample_a_million_points)


def test_second_derivatives_of_a_ball():
    def energy(x1, x2):
        return (ball_query(x1, x2, 1.5, 4, pad_with_first=True)[0] ** 3).sum()

    x1, x2, t1, t2 = (uniform(seed, (5 + seed % 2, 2), np.float64) for seed in range(4))
    assert_second_derivatives(energy, (x1, x2), (t1, t2))


def test_a_graph_holds_one_loop_whatever_k(route, tmp_path):
    x, sizes = to_tensor(uniform(1, (300, 3))), []
    for k in (3, 200):
        ms.export(Call(farthest_points, k=k), x, file_name=str(tmp_path / f"k{k}"), file_format="MINDIR")
        sizes.append((tmp_path / f"k{k}.mindir").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]
    assert_identical(
        to_numpy(ms.nn.GraphCell(ms.load(str(tmp_path / "k200.mindir")))(x)), want_picks(to_numpy(x), 200)
    )


@pytest.mark.onnx
def test_onnx_refuses_to_sample():
    with pytest.raises(Exception, match="Sample outside the network"):
        Onnx().call(farthest_points, uniform(1, (5, 3)), k=2)
