"""`sharded_nearest` on three processes. Each runs this file, and the tests judge what they saved."""

import math
import os
from typing import NamedTuple

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops
from mindspore.communication import get_rank, init

from mindspore_cdist import nearest, portable
from mindspore_cdist.distributed import sharded_nearest
from tests import reference
from tests.distributed.cluster import results_of, save_result
from tests.support import (
    FLOATS,
    Call,
    assert_accurate,
    assert_close,
    assert_gradients,
    assert_identical,
    bfloat16,
    call,
    run,
    to_numpy,
    to_tensor,
    uniform,
)
from tests.table.searches import want_neighbours

pytestmark = [pytest.mark.cpu, pytest.mark.slow]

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
    # The gradient must not multiply the rows that lost by 0.
    "NaN that loses": Search(column(0, 3), column(np.nan, 1, np.inf, 2.5, np.nan), (1, 3), 2),
    "no queries": Search(uniform(10, (0, 3)), uniform(11, (6, 3)), (2, 4), 2),
    "no features": Search(uniform(12, (2, 0)), uniform(13, (6, 0)), (1, 4), 3),
}
PLAIN = SEARCHES["float32"]
UNEVEN = PLAIN._replace(cuts=(0, 2))  # An empty shard, and a short one.
QUERIES = to_tensor(PLAIN.x1)
POSITIONS = 1, 0, (0, 1)  # What each rank differentiates.
RATE, STEPS = 2**-6, 3
# The search, and the options.
WITH_OPTIONS = {
    "cosine": ("bfloat16", {"metric": "cosine"}),
    "dot": ("ties", {"metric": "dot", "p": 2, "radius": -1}),
    "largest dot": ("float64", {"metric": "dot", "k": 200, "largest": True}),
    "radius": ("ties", {"radius": 2}),
    "largest": ("NaN and inf", {"largest": True}),
    "padded": ("empty and short shards", {"k": 12, "radius": 3.5, "largest": True}),
}

# Their gradients are not finite.
WITHOUT_GRADIENTS = ("NaN and inf", "largest")


def search_and_settings(name):
    case, options = WITH_OPTIONS.get(name, (name, {}))
    search = SEARCHES[case]
    return search, {"k": search.k, "p": search.p, **options}


def weights_of(search, k):
    batch = np.broadcast_shapes(search.x1.shape[:-2], search.x2.shape[:-2])
    return uniform(20, (*batch, search.x1.shape[-2], k), search.x1.dtype)


# What rank 1 alone does differently, the error that it gets, and the text that every rank gets.
MISTAKES = {
    "k": ({"k": 3}, ValueError, "'k' must be equal on all ranks, but got 2 on rank 0, 3 on rank 1"),
    "p": ({"p": 2 + 1e-12}, ValueError, "'p' must be equal on all ranks"),
    "radius": ({"radius": 1}, ValueError, "'radius' must be equal on all ranks"),
    "queries": ({"x1": uniform(0, (0, 3))}, ValueError, "the shape of 'x1' must be equal on all ranks"),
    "last bit of a query": (
        {
            "x1": np.where(
                np.eye(5, 3, -4), np.nextafter(uniform(0, (5, 3)), 2, dtype="f"), uniform(0, (5, 3))
            )
        },
        ValueError,
        "'x1' must be equal on all ranks, bit for bit, but got other values on rank 1",
    ),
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
        distances, indices = ops.stop_gradient(sharded_nearest(x1, shard))
        return (x1 - x2[indices[:, 0]]).square().sum() + distances.sum()


class WithGradients(nn.Cell):
    """A search's results, and the gradients of its weighted distances."""

    def __init__(self, **settings):
        super().__init__()
        self.search = Call(sharded_nearest, **settings)

    def weighted(self, x1, shard, weights):
        distances, indices = self.search(x1, shard)
        wide = ms.float64 if x1.dtype == ms.float64 else ms.float32  # The CPU cannot multiply bfloat16.
        return ops.cast(distances, wide) * ops.cast(weights, wide), distances, indices

    def construct(self, x1, shard, weights):
        values, gradients = ms.value_and_grad(self.weighted, (0, 1), has_aux=True)(x1, shard, weights)
        return values[1], values[2], gradients[0], gradients[1]


def two_searches(x1, shard):
    return sharded_nearest(x1, shard, 2)[0].sum() + sharded_nearest(x1[:5], shard, 3, 1)[0].sum()


def one_tensor_twice(x):
    return sharded_nearest(x, x, 7)[0].sum()


def sum_of_two(x1, shard):
    return sharded_nearest(x1, shard, 2)[0].sum()


RECOMPUTED = Call(sum_of_two)
RECOMPUTED.recompute()


def after_a_residual_and_a_slice(x1, shard):
    """The same search is recomputed, and made in a branch."""
    h = x1 * 2
    h += x1
    total = RECOMPUTED(h[1:], shard)
    if (x1 * x1).sum() > 0:
        total = total + sharded_nearest(h[1:], shard, 2)[0].sum()
    return total / 2


def sum_of_five(x1, shard):
    return sharded_nearest(x1, shard, 5)[0].sum()


def to_constant_queries(shard):
    return sum_of_five(QUERIES, shard)


def squared_gradient(x1, shard):
    return ms.grad(sum_of_five, 1)(x1, shard).square().sum()


class Codebook(nn.Cell):
    def __init__(self, x1, shard):
        super().__init__()
        self.x1, self.rows = ms.Parameter(to_tensor(x1), "x1"), ms.Parameter(to_tensor(shard), "rows")

    def construct(self):
        return sum_of_five(self.x1, self.rows)


def trained(x1, shard):
    network = Codebook(x1, shard)
    step = nn.TrainOneStepCell(network, nn.SGD(network.trainable_params(), RATE))
    for _ in range(STEPS):
        step()
    return to_numpy((network.x1, network.rows))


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
        for name in (*SEARCHES, *WITH_OPTIONS):
            search, settings = search_and_settings(name)
            inputs = search.x1, search.shard(rank), weights_of(search, settings["k"])
            found[mode, name] = run(WithGradients(**settings), *inputs)
        with portable():
            inputs = x1, UNEVEN.shard(rank), weights_of(UNEVEN, UNEVEN.k)
            found[mode, "portable"] = run(WithGradients(k=UNEVEN.k), *inputs)
        # Rank 0 has no backward pass, so a message from any other would go unanswered.
        found[mode, "stopped"] = run(ms.grad(MinedLoss()) if rank else MinedLoss(), x1, shard, PLAIN.x2)
        found[mode, "two searches"] = call(ms.grad(two_searches, POSITIONS[rank]), x1, UNEVEN.shard(rank))
        found[mode, "twice"] = call(ms.grad(one_tensor_twice), x1)
        found[mode, "constant"] = call(ms.grad(to_constant_queries), UNEVEN.shard(rank))
        found[mode, "trained"] = trained(x1, shard)
    found["dynamic"] = outcome(run, Call(five_nearest), x1, shard, dynamic="shape" if rank == 1 else None)

    ms.set_context(mode=ms.PYNATIVE_MODE)
    for capture in RAISING_CAPTURE_MODES:
        mistaken = ms.jit(zero_nearest if rank == 1 else five_nearest, capture_mode=capture)
        found[capture, "mistake"] = outcome(run, mistaken, x1[:4], shard)
    for capture in CAPTURE_MODES:
        compiled = ms.jit(five_nearest, capture_mode=capture)
        found[capture] = [run(compiled, queries, shard) for queries in (x1, -x1)]
        found[capture, "gradient"] = run(
            ms.grad(ms.jit(sum_of_five, capture_mode=capture), (0, 1)), x1, shard
        )
    found["only rank 1"] = run(ms.grad(sum_of_five, 1) if rank == 1 else sum_of_five, x1, shard)
    view = ops.transpose(to_tensor(shard.T), (1, 0))
    found["growing"] = [to_numpy(five_nearest(to_tensor(x1), view[:rows])) for rows in (2, 3, 7)]
    # These come last. After an in-place write MindSpore compiles every graph differently, and after an
    # exception inside ms.grad it goes on recording.
    for mode, wrap in ("pynative", lambda function: function), ("graph", ms.jit):
        found[mode, "residual"] = outcome(run, wrap(ms.grad(after_a_residual_and_a_slice, (0, 1))), x1, shard)
    found["graph", "second"] = outcome(run, ms.jit(ms.grad(squared_gradient)), x1, shard)
    found["pynative", "second"] = outcome(run, ms.grad(squared_gradient), x1, shard)
    found["x1 on rank 1"] = outcome(run, ms.grad(sum_of_five) if rank == 1 else sum_of_five, x1, shard)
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
    (x1, x2, *_), settings = search_and_settings(name)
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


def want_gradients(x1, x2, weights=1, **settings):
    """Of the weighted distances by x1 and x2, and the sums of their terms' sizes."""
    indices = want_neighbours(x1, x2, **settings)[1]
    dense = np.zeros((*indices.shape[:-1], x2.shape[-2] + 1))  # Empty places fall in the last column.
    np.put_along_axis(dense, indices, np.asarray(weights, float), -1)
    dense, x2 = dense[..., :-1], np.where(np.isfinite(x2), x2, x2.dtype.type(9))  # Such rows have no weight.
    if "metric" not in settings:
        return reference.cdist_grad_with_bounds(x1, x2, settings.get("p", 2), weights=dense)
    want = getattr(reference, f"{settings['metric']}_grad")(x1, x2, dense)
    return want, [np.abs(each) for each in reference.dot_grad(np.abs(x1), np.abs(x2), np.abs(dense))]


def assert_own_gradients(got, want, search, rank, positions=(0, 1)):
    """`want` is from `want_gradients`, for all the shards."""
    own = [(by_x1, search._replace(x2=by_x2).shard(rank)) for by_x1, by_x2 in want]
    assert all(each.dtype == search.x1.dtype for each in got)
    assert_gradients(got, *[[pair[position] for position in positions] for pair in own])


@pytest.mark.parametrize("context", MODES)
@pytest.mark.parametrize(
    "name", [name for name in (*SEARCHES, *WITH_OPTIONS) if name not in WITHOUT_GRADIENTS]
)
def test_each_rank_gets_the_gradients_of_x1_and_its_own_rows(ranks, context, name):
    search, settings = search_and_settings(name)
    want = want_gradients(search.x1, search.x2, weights_of(search, settings["k"]), **settings)
    for rank, found in enumerate(ranks):
        assert_own_gradients(found[context, name][2:], want, search, rank)
        assert_identical(found[context, name][2], ranks[0][context, name][2])


@pytest.mark.parametrize("context", MODES)
def test_gradients_on_a_composite_route(ranks, context):
    want = want_gradients(UNEVEN.x1, UNEVEN.x2, weights_of(UNEVEN, UNEVEN.k), k=UNEVEN.k)
    for rank, found in enumerate(ranks):
        assert_accurate(found[context, "portable"][0], reference.nearest(UNEVEN.x1, UNEVEN.x2, UNEVEN.k)[0])
        assert_own_gradients(found[context, "portable"][2:], want, UNEVEN, rank)


@pytest.mark.parametrize("context", MODES)
def test_stopped_results_are_constants_and_need_no_other_rank(ranks, context):
    neighbours = PLAIN.x2[reference.nearest(PLAIN.x1, PLAIN.x2, 1)[1][:, 0]]
    for found in ranks[1:]:
        assert_close(found[context, "stopped"], 2 * (PLAIN.x1 - neighbours), rtol=1e-6)


@pytest.mark.parametrize("context", MODES)
def test_two_searches_do_not_mix_where_ranks_differentiate_different_inputs(ranks, context):
    first, second = want_gradients(PLAIN.x1, PLAIN.x2, k=2), want_gradients(PLAIN.x1[:5], PLAIN.x2, k=3, p=1)
    want = [(a[0] + np.pad(b[0], [(0, 28), (0, 0)]), a[1] + b[1]) for a, b in zip(first, second)]
    for rank, found in enumerate(ranks):
        got = found[context, "two searches"]
        assert_own_gradients(got if rank == 2 else [got], want, UNEVEN, rank, np.atleast_1d(POSITIONS[rank]))


@pytest.mark.parametrize("context", MODES)
def test_one_tensor_as_both_inputs(ranks, context):
    copies = Search(PLAIN.x1, np.tile(PLAIN.x1, (RANKS, 1)), RANKS, 7)
    want = want_gradients(copies.x1, copies.x2, k=copies.k)
    for rank, found in enumerate(ranks):
        summed = [[by_x1 + copies._replace(x2=by_x2).shard(rank)] for by_x1, by_x2 in want]
        assert_gradients([found[context, "twice"]], *summed)


@pytest.mark.parametrize("context", MODES)
def test_constant_queries(ranks, context):
    for rank, found in enumerate(ranks):
        want = want_gradients(PLAIN.x1, PLAIN.x2, k=5)
        assert_own_gradients([found[context, "constant"]], want, UNEVEN, rank, [1])


@pytest.mark.parametrize("context", MODES)
def test_after_a_residual_and_a_slice(ranks, context):
    want = want_gradients(3 * PLAIN.x1[1:], PLAIN.x2, k=2)
    want = [(3 * np.pad(by_x1, [(1, 0), (0, 0)]), by_x2) for by_x1, by_x2 in want]
    for rank, found in enumerate(ranks):
        assert isinstance(found[context, "residual"][0], np.ndarray), found[context, "residual"]
        assert_own_gradients(found[context, "residual"], want, PLAIN, rank)


@pytest.mark.parametrize("context", MODES)
def test_training_keeps_x1_equal_on_all_ranks(ranks, context):
    x1, x2 = PLAIN.x1, PLAIN.x2
    for _ in range(STEPS):
        x1, x2 = (x - RATE * dx for x, dx in zip((x1, x2), want_gradients(x1, x2, k=5)[0]))
    for rank, found in enumerate(ranks):
        assert_close(found[context, "trained"][0], x1, atol=1e-6)
        assert_close(found[context, "trained"][1], PLAIN._replace(x2=x2).shard(rank), atol=1e-6)


@pytest.mark.parametrize("context", MODES)
def test_a_second_derivative_is_refused(ranks, context):
    for error, message in (found[context, "second"] for found in ranks):
        assert error is RuntimeError
        assert "derivatives are available to the first order" in message


def test_pynative_mode_waits_for_no_rank_without_a_backward_pass(ranks):
    assert_own_gradients([ranks[1]["only rank 1"]], want_gradients(PLAIN.x1, PLAIN.x2, k=5), PLAIN, 1, [1])
    error, message = ranks[1]["x1 on rank 1"]
    assert error is RuntimeError
    assert "the gradient of 'x1' needs every rank's backward pass" in message


@pytest.mark.parametrize("capture", CAPTURE_MODES)
def test_gradients_of_a_compiled_function(ranks, capture):
    for rank, found in enumerate(ranks):
        assert_own_gradients(found[capture, "gradient"], want_gradients(PLAIN.x1, PLAIN.x2, k=5), PLAIN, rank)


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
