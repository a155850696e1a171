"""`sharded_nearest` on three processes. Each runs this file, and the tests judge what they saved."""

import math
import os
from typing import NamedTuple

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops
from mindspore.communication import get_rank, init

from mindspore_cdist import nearest
from mindspore_cdist.distributed import sharded_nearest
from tests import reference
from tests.distributed.cluster import results_of, save_result
from tests.support import (
    FLOATS,
    Call,
    assert_accurate,
    assert_close,
    assert_identical,
    bfloat16,
    call,
    run,
    to_numpy,
    to_tensor,
    uniform,
)
from tests.table.searches import want_neighbours

pytestmark = [pytest.mark.cpu, pytest.mark.subprocess]

RANKS = 3
MODES = {"pynative": ms.PYNATIVE_MODE, "graph": ms.GRAPH_MODE}
# After an exception in a traced function, MindSpore itself hangs as the process exits.
RAISING_CAPTURE_MODES = ("ast", "bytecode")
CAPTURE_MODES = (*RAISING_CAPTURE_MODES, "trace")


class Search(NamedTuple):
    x1: np.ndarray
    x2: np.ndarray
    cuts: tuple  # where the second and the third shard start
    k: int
    p: float = 2.0

    def shard(self, rank):
        return np.split(self.x2, self.cuts, axis=-2)[rank]


def column(*values, dtype=np.float32):
    return np.array(values, dtype)[:, None]


SEARCHES = {
    **{
        np.dtype(dtype).name: Search(uniform(0, (33, 7), dtype), uniform(1, (200, 7), dtype), (11, 150), 20)
        for dtype in FLOATS
    },
    "p=inf": Search(uniform(2, (5, 3)), uniform(3, (30, 3)), (9, 12), 1, math.inf),
    "empty and short shards": Search(
        uniform(4, (5, 3), bfloat16), uniform(5, (9, 3), bfloat16), (0, 2), 9, 1
    ),
    "ties": Search(uniform(6, (8, 4)).round(), uniform(7, (40, 4)).round(), (13, 17), 25, 0),
    "NaN and inf": Search(column(0, np.nan), column(np.nan, np.inf, 2, np.nan, np.inf, 1), (1, 4), 6),
    "beyond float32": Search(
        column(0, dtype=float), column(1 + 1e-12, 1e300, 1, 1e-300, dtype=float), (1, 3), 4, 1.5
    ),
    "denormals": Search(column(0), column(3e-40, 1e-40, 0, 2e-40), (1, 2), 4),
    # Both distances round to 1, but the later one is smaller.
    "equal once rounded": Search(
        np.zeros((1, 2), bfloat16), np.array([[1, 0.02], [9, 9], [1, 0.01]], bfloat16), (1, 2), 2
    ),
    "broadcast to rank 8": Search(uniform(8, (2, 1, 1, 1, 1, 1, 4, 3)), uniform(9, (3, 10, 3)), (5, 5), 3),
    "no queries": Search(uniform(10, (0, 3)), uniform(11, (6, 3)), (2, 4), 2),
    "no features": Search(uniform(12, (2, 0)), uniform(13, (6, 0)), (1, 4), 3),
}
PLAIN = SEARCHES["float32"]
# The search, and the options.
WITH_OPTIONS = {
    "cosine": ("bfloat16", {"metric": "cosine"}),
    "dot": ("ties", {"metric": "dot", "p": 2, "radius": -1}),
    "largest dot": ("float64", {"metric": "dot", "k": 200, "largest": True}),
    "radius": ("ties", {"radius": 2}),
    "largest": ("NaN and inf", {"largest": True}),
    "padded": ("empty and short shards", {"k": 12, "radius": 3.5, "largest": True}),
}

# What rank 1 alone does differently, the error that it gets, and the text that every rank gets.
MISTAKES = {
    "k": ({"k": 3}, ValueError, "'k' must be equal on all ranks, but got 2 on rank 0, 3 on rank 1"),
    "p": ({"p": 2 + 1e-12}, ValueError, "'p' must be equal on all ranks"),
    "radius": ({"radius": 1}, ValueError, "'radius' must be equal on all ranks"),
    "queries": ({"x1": uniform(0, (0, 3))}, ValueError, "the shape of 'x1' must be equal on all ranks"),
    "batch": ({"x2": uniform(0, (2, 4, 3))}, ValueError, "batch dimensions of 'x2_shard' must be equal"),
    "dtype": (
        {"x1": uniform(0, (5, 3), float), "x2": uniform(0, (4, 3), float)},
        ValueError,
        "the dtype must be equal on all ranks",
    ),
    "features": ({"x2": uniform(0, (4, 7))}, ValueError, "must be equal, but got 3 and 7"),
    "negative p": ({"p": -1}, ValueError, "'p' must be in [0, inf], but got -1"),
    "float k": ({"k": 2.0}, TypeError, "'k' must be an int"),
    "huge k": ({"k": 2**50}, ValueError, "the output must fit"),
    "no tensor": ({"x2": None}, TypeError, "'x2_shard' must be a Tensor"),
    "group": ({"group": 0}, TypeError, "'group' must be a str or None"),
}


def outcome(function, *arguments, **settings):
    try:
        return function(*arguments, **settings)
    except Exception as error:
        return type(error), str(error)


def with_mistake(rank, changes):
    given = {"x1": uniform(0, (5, 3)), "x2": uniform(1, (4, 3)), "k": 2, **(changes if rank == 1 else {})}
    return outcome(call, sharded_nearest, given.pop("x1"), given.pop("x2"), **given)


class MinedLoss(nn.Cell):
    """Differentiable in its first term only."""

    def construct(self, x1, shard, x2):
        distances, indices = sharded_nearest(x1, shard)
        return (x1 - x2[indices[:, 0]]).square().sum() + distances.sum()


def two_searches(x1, shard):
    return sharded_nearest(x1, shard, 2)[1], sharded_nearest(x1, shard, 3, 1)[1]


def five_nearest(x1, shard):
    return sharded_nearest(x1, shard, 5)


def zero_nearest(x1, shard):
    return sharded_nearest(x1, shard, 0)


def main():
    init()
    rank, found = get_rank(), {}
    x1, shard = PLAIN.x1, PLAIN.shard(rank)
    for mode, context in MODES.items():
        ms.set_context(mode=context)
        # The mistakes come first, so that every search also shows that the group still works.
        for name, (changes, _, _) in MISTAKES.items():
            found[mode, "mistake", name] = with_mistake(rank, changes)
        found[mode, "k too large"] = outcome(call, sharded_nearest, x1, shard, k=201)
        for name, search in SEARCHES.items():
            found[mode, name] = call(sharded_nearest, search.x1, search.shard(rank), k=search.k, p=search.p)
        for name, (case, options) in WITH_OPTIONS.items():
            search = SEARCHES[case]
            settings = {"k": search.k, "p": search.p, **options}
            found[mode, name] = call(sharded_nearest, search.x1, search.shard(rank), **settings)
        found[mode, "gradient"] = run(ms.grad(MinedLoss()), x1, shard, PLAIN.x2)
        found[mode, "two searches"] = call(two_searches, x1, PLAIN._replace(cuts=(0, 2)).shard(rank))
    found["dynamic"] = outcome(run, Call(five_nearest), x1, shard, dynamic="shape" if rank == 1 else None)

    ms.set_context(mode=ms.PYNATIVE_MODE)
    for capture in RAISING_CAPTURE_MODES:
        mistaken = ms.jit(zero_nearest if rank == 1 else five_nearest, capture_mode=capture)
        found[capture, "mistake"] = outcome(run, mistaken, x1[:4], shard)
    for capture in CAPTURE_MODES:
        compiled = ms.jit(five_nearest, capture_mode=capture)
        found[capture] = [run(compiled, queries, shard) for queries in (x1, -x1)]
    view = ops.transpose(to_tensor(shard.T), (1, 0))
    found["growing"] = [to_numpy(five_nearest(to_tensor(x1), view[:rows])) for rows in (2, 3, 7)]
    save_result(rank, found)


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    # The workers of xdist share one launch, in the folder above their own.
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "sharded_nearest"
    folder.mkdir(exist_ok=True)
    return results_of(__file__, RANKS, folder)


def assert_nearest(result, x1, x2, k, p=2.0):
    distances, indices = reference.nearest(x1, x2, k, p)
    assert_accurate(result[0], distances)
    assert_identical(result[1], indices)
    assert_identical(result[0], call(nearest, x1, x2, k=k, p=p)[0])


@pytest.mark.parametrize("context", MODES)
@pytest.mark.parametrize("name", SEARCHES)
def test_every_rank_gets_the_nearest_of_all_shards(ranks, context, name):
    search = SEARCHES[name]
    for found in ranks:
        assert_nearest(found[context, name], search.x1, search.x2, search.k, search.p)


@pytest.mark.parametrize("context", MODES)
@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_options(ranks, context, name):
    case, options = WITH_OPTIONS[name]
    x1, x2, _, k, p = SEARCHES[case]
    settings = {"k": k, "p": p, **options}
    for found in ranks:
        assert_identical(found[context, name][0], call(nearest, x1, x2, **settings)[0])
        assert_identical(found[context, name][1], want_neighbours(x1, x2, **settings)[1])


@pytest.mark.parametrize("context", MODES)
@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_on_one_rank_raises_on_all(ranks, context, name):
    _, own_error, text = MISTAKES[name]
    errors, messages = zip(*(found[context, "mistake", name] for found in ranks))
    assert errors == (ValueError, own_error, ValueError)
    assert all(text in message for message in messages), messages


@pytest.mark.parametrize("context", MODES)
def test_k_is_bounded_by_the_rows_of_all_shards(ranks, context):
    for error, message in (found[context, "k too large"] for found in ranks):
        assert error is ValueError
        assert "'k' must be in [1, 200], the rows of all shards, but got 201" in message


@pytest.mark.parametrize("context", MODES)
def test_results_are_constants_to_a_gradient(ranks, context):
    neighbours = PLAIN.x2[reference.nearest(PLAIN.x1, PLAIN.x2, 1)[1][:, 0]]
    for found in ranks:
        assert_close(found[context, "gradient"], 2 * (PLAIN.x1 - neighbours), rtol=1e-6)


@pytest.mark.parametrize("context", MODES)
def test_two_searches_in_one_network_do_not_mix(ranks, context):
    for first, second in (found[context, "two searches"] for found in ranks):
        assert_identical(first, reference.nearest(PLAIN.x1, PLAIN.x2, 2)[1])
        assert_identical(second, reference.nearest(PLAIN.x1, PLAIN.x2, 3, 1)[1])


def test_a_dynamic_shape_on_one_rank_raises_on_all(ranks):
    for error, message in (found["dynamic"] for found in ranks):
        assert error is ValueError
        assert "the shapes in a graph must be static" in message


@pytest.mark.parametrize("capture", RAISING_CAPTURE_MODES)
def test_a_mistake_under_jit_raises_on_all(ranks, capture):
    for error, message in (found[capture, "mistake"] for found in ranks):
        assert error is ValueError
        assert "'k' must be in [1, " in message


@pytest.mark.parametrize("capture", CAPTURE_MODES)
def test_jit_searches_anew_on_each_call(ranks, capture):
    for found in ranks:
        assert_nearest(found[capture][0], PLAIN.x1, PLAIN.x2, 5)
        assert_nearest(found[capture][1], -PLAIN.x1, PLAIN.x2, 5)


def test_shards_may_be_views_and_may_grow(ranks):
    for step, rows in enumerate((2, 3, 7)):
        whole = np.concatenate([PLAIN.shard(rank)[:rows] for rank in range(RANKS)])
        for found in ranks:
            assert_nearest(found["growing"][step], PLAIN.x1, whole, 5)


def test_a_call_without_a_group_says_what_is_missing():
    with pytest.raises(RuntimeError, match=r"communication.init\(\) must be called first"):
        call(sharded_nearest, PLAIN.x1, PLAIN.x2)


if __name__ == "__main__":
    main()
