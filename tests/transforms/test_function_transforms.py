"""Plain calls, grad, jvp, vjp and vmap of every operator, in every execution."""

import itertools
from functools import partial

import mindspore as ms
import numpy as np
import pytest
from mindspore import ops

import mindspore_cdist
from mindspore_cdist import Cdist, DiagFlat, FloorDiv, Pdist, cdist, diagflat, floor_divide, nearest, pdist
from tests import reference
from tests.mindir import kernels_in
from tests.support import (
    Call,
    assert_accurate,
    assert_close,
    assert_identical,
    bfloat16,
    call,
    to_numpy,
    to_tensor,
    uniform,
)
from tests.table.soft_minima import Exact

pytestmark = pytest.mark.cpu

A, B = uniform(1, (4, 3), np.float64), uniform(2, (4, 3), np.float64)
MANY_A, MANY_B = uniform(3, (5, 4, 3), np.float64), uniform(4, (5, 4, 3), np.float64)


def operators(a, b):
    return (
        cdist(a, b),
        pdist(a, 1.5),
        nearest(a, b, 2, 3)[0],
        diagflat(b, 1),
        floor_divide(a, b),
    )


def uncompiled():
    """`operators` as a new function, since a compiled one keeps its route."""

    def function(a, b):
        return operators(a, b)

    return function


def exact(a, b):
    return (
        reference.cdist(a, b),
        reference.pdist(a, 1.5),
        reference.nearest(a, b, 2, 3)[0],
        reference.diagflat(b, 1),
        np.floor(a / b),
    )


def exact_tangents(a, b, ta, tb, step=1e-7):
    a, b = reference.widened(a), reference.widened(b)
    ahead, behind = exact(a + step * ta, b + step * tb), exact(a - step * ta, b - step * tb)
    return [(one - other) / (2 * step) for one, other in zip(ahead, behind)]


def exact_gradients(a, b, weights):
    """Of the sum of all outputs times their weights, one coordinate at a time."""

    def along(ta, tb):
        return sum((w * t).sum() for w, t in zip(weights, exact_tangents(a, b, ta, tb)))

    units = np.eye(a.size).reshape(-1, *a.shape)
    return [np.reshape([along(u * first, u * (1 - first)) for u in units], a.shape) for first in (1, 0)]


def loss(a, b):
    total = 0
    for y in operators(a, b):
        total = total + (y * y).sum()
    return total / 2


def assert_all_close(got, want):
    assert len(got) == len(want)
    for values, exact_values in zip(got, want):
        assert_close(values, reference.widened(np.asarray(exact_values)), 1e-8, 1e-8)


def stacked(results):
    return [np.stack(each) for each in zip(*results)]


def test_call(execute):
    assert_all_close(execute(operators, A, B), exact(A, B))


def soft(a, b):
    return mindspore_cdist.softmin(a, b, 0.5)


def soft_gradients(a, b):
    return ms.grad(soft, (0, 1))(a, b)


def mapped_soft(a, b):
    return ms.vmap(soft, (0, None))(a, b)


def soft_changes(a, b):
    return ms.jvp(soft, (a, b), (a, b))[1]


def test_jvp_of_softmin(derivative):
    """Along the inputs themselves, each distance changes by its own value."""
    exact = Exact(A, B, 0.5)
    derivative.check(lambda got: assert_close(got, exact.mean, rtol=1e-5), soft_changes, A, B)


def check_soft_gradients(gradients):
    Exact(A, B, 0.5).assert_gradients(dict(zip(["x1", "x2"], gradients)), np.ones(4))


def test_softmin(execute):
    Exact(MANY_A, B, 0.5).assert_values(execute(mapped_soft, MANY_A, B))
    check_soft_gradients(to_numpy(ms.grad(execute.prepare(soft), (0, 1))(to_tensor(A), to_tensor(B))))


def test_grad_of_softmin_inside(derivative):
    derivative.check(check_soft_gradients, soft_gradients, A, B)


def neighbourhoods(a, b):
    """Three farthest points, the first two rows of each ball, and every edge, as one sum."""
    centres = ops.gather(a, mindspore_cdist.farthest_points(a, 3), 0)
    in_balls = mindspore_cdist.ball_query(centres, b, 10.0, 2)[0]
    return in_balls.sum() + mindspore_cdist.radius_graph(a, 10.0)[1].sum()


def exact_neighbourhoods(a, b):
    picks = reference.farthest(reference.cdist(a, a).__getitem__, a, 3)
    return reference.cdist(a[picks], b[:2]).sum() + reference.cdist(a, a).sum()


def check_neighbourhood_gradient(gradient):
    want = reference.by_differences(partial(exact_neighbourhoods, b=B), [reference.widened(A)])
    assert_all_close([gradient], want)


def test_neighbourhoods(execute):
    def function(a, b):
        return neighbourhoods(a, b)

    assert_all_close([execute(neighbourhoods, A, B)], [exact_neighbourhoods(A, B)])
    check_neighbourhood_gradient(to_numpy(ms.grad(execute.prepare(function))(to_tensor(A), to_tensor(B))))


def test_grad_of_neighbourhoods_inside(derivative):
    def gradient(a, b):
        return ms.grad(neighbourhoods)(a, b)

    derivative.check(check_neighbourhood_gradient, gradient, A, B)


def test_bytecode_capture_is_one_graph(patched):
    def function(a, b):
        return operators(a, b), ops.cdist(a, b), ops.pdist(a)

    got = to_numpy(ms.jit(function, capture_mode="bytecode", fullgraph=True)(to_tensor(A), to_tensor(B)))
    assert_all_close(got[0] + got[1:], (*exact(A, B), reference.cdist(A, B), reference.pdist(A)))


def test_operator_objects(execute):
    built_before = Cdist(3)

    def distances(a, b):
        return built_before(a, b), Pdist(1)(a), DiagFlat(1)(b), FloorDiv()(a, b)

    assert_all_close(
        execute(distances, A, B), (reference.cdist(A, B, 3), reference.pdist(A, 1), *exact(A, B)[3:])
    )


def test_patched_names(execute, patched):
    def distances(a, b):
        return ops.cdist(a, b, 1), ops.Cdist(3)(a, b), ops.pdist(b)

    want = reference.cdist(A, MANY_B, 1), reference.cdist(A, MANY_B, 3), reference.pdist(MANY_B)
    assert_all_close(execute(distances, A, MANY_B), want)


@pytest.mark.portable
def test_portable(execute):
    with mindspore_cdist.portable():
        assert_all_close(execute(uncompiled(), A, B), exact(A, B))


def test_grad_inside(derivative):
    def gradient(a, b):
        return ms.grad(loss, (0, 1))(a, b)

    derivative.check(partial(assert_all_close, want=exact_gradients(A, B, exact(A, B))), gradient, A, B)


def test_grad_outside(execute):
    def function(a, b):
        return loss(a, b)

    gradient = ms.grad(execute.prepare(function), (0, 1))
    for a, b in ((A, B), (B, A)):
        got = [values.asnumpy() for values in gradient(to_tensor(a), to_tensor(b))]
        assert_all_close(got, exact_gradients(a, b, exact(a, b)))


def test_jvp(derivative):
    def tangents(a, b, ta, tb):
        return ms.jvp(operators, (a, b), (ta, tb))[1]

    ta, tb = MANY_A[0], MANY_B[0]
    derivative.check(partial(assert_all_close, want=exact_tangents(A, B, ta, tb)), tangents, A, B, ta, tb)


def test_vjp(derivative):
    def pulled_back(a, b):
        outputs, pull_back = ms.vjp(operators, a, b)
        return pull_back(outputs)

    derivative.check(partial(assert_all_close, want=exact_gradients(A, B, exact(A, B))), pulled_back, A, B)


def test_vmap(execute):
    def mapped(a, b):
        return ms.vmap(operators)(a, b)

    assert_all_close(execute(mapped, MANY_A, MANY_B), stacked(map(exact, MANY_A, MANY_B)))


@pytest.mark.slow
def test_vmap_of_grad(execute):
    def per_sample(a, b):
        return ms.vmap(ms.grad(loss, (0, 1)), (0, None))(a, b)

    want = stacked(exact_gradients(a, B, exact(a, B)) for a in MANY_A)
    assert_all_close(execute(per_sample, MANY_A, B), want)


@pytest.mark.slow
def test_grad_of_vmap():
    def total(a, b):
        return ms.vmap(loss, (0, None))(a, b).sum()

    by_a, by_b = stacked(exact_gradients(a, B, exact(a, B)) for a in MANY_A)
    assert_all_close(call(ms.grad(total, (0, 1)), MANY_A, B), (by_a, by_b.sum(0)))


def test_vmap_is_one_launch(tmp_path):
    def mapped(a, b):
        return ms.vmap(operators, (0, None))(a, b)

    ms.export(
        Call(mapped), to_tensor(MANY_A), to_tensor(B), file_name=str(tmp_path / "map"), file_format="MINDIR"
    )
    symbols = [kernel["reg_op_name"] for kernel in kernels_in(tmp_path / "map.mindir")]
    assert sorted(symbols) == ["Cdist", "DiagFlat", "FloorDiv", "Nearest", "Pdist"]


@pytest.mark.portable
def test_portable_vmap():
    with mindspore_cdist.portable():
        got = call(ms.vmap(uncompiled(), (1, 0)), MANY_A.swapaxes(0, 1), MANY_B)
    assert_all_close(got, stacked(map(exact, MANY_A, MANY_B)))


@pytest.mark.portable
def test_portable_vmap_with_a_shared_codebook():
    def search(a, b):
        return cdist(a, b), nearest(a, b, 2, 3)[0]

    with mindspore_cdist.portable():
        got = call(ms.vmap(search, (0, None)), MANY_A, B)
    assert_all_close(got, stacked(exact(a, B)[:3:2] for a in MANY_A))


@pytest.mark.parametrize("axes", [(None, 1), (2, 1)], ids=str)
def test_vmap_over_any_axes(axes):
    a, b = (
        one if axis is None else np.moveaxis(many, 0, axis)
        for one, many, axis in zip((A, B), (MANY_A, MANY_B), axes)
    )
    pairs = [(A if axes[0] is None else x, B if axes[1] is None else y) for x, y in zip(MANY_A, MANY_B)]
    assert_all_close(call(ms.vmap(operators, axes), a, b), stacked(exact(x, y) for x, y in pairs))


@pytest.mark.slow
def test_nested_vmap():
    got = call(ms.vmap(ms.vmap(operators, (None, 0)), (0, None)), MANY_A[:2], MANY_B)
    assert_all_close(got, stacked(stacked(exact(a, b) for b in MANY_B) for a in MANY_A[:2]))


def test_vmap_keeps_the_broadcasting_of_mixed_ranks():
    def search(a, b, mask):
        distances, indices = nearest(a, b, 2, x2_mask=mask)
        return cdist(a, b), distances, indices

    a, b, mask = MANY_A.astype(bfloat16), uniform(5, (5, 5, 6, 3), bfloat16), uniform(6, (6, 5)) > 0
    got = call(ms.vmap(search, (0, 0, 1)), a, b, mask)
    want = stacked(
        (reference.cdist(x, y), *reference.nearest(x, y, 2, x2_mask=m)) for x, y, m in zip(a, b, mask.T)
    )
    assert_accurate(got[0], want[0])
    assert_accurate(got[1], want[1])
    assert_identical(got[2], want[2])


def test_jacobians():
    units = np.eye(A.size).reshape(-1, *A.shape)
    want = np.stack([exact_tangents(A, B, unit, 0)[0] for unit in units], -1).reshape(4, 4, 4, 3)

    def distances(a, b):
        return cdist(a, b)

    for jacobian in (ms.jacrev, ms.jacfwd):
        assert_close(call(jacobian(distances), A.astype(np.float32), B.astype(np.float32)), want, atol=1e-5)


@pytest.mark.parametrize(
    ("route", "axes"),
    [("kernels", axes) for axes in itertools.product((0, None), repeat=3) if 0 in axes]
    + [("portable", (None, None, 0)), ("portable", (0, 0, None))],  # There the rules are MindSpore's own.
    ids=str,
    indirect=["route"],
)
def test_derivatives_of_vmap_over_each_subset_of_inputs(axes, route):
    masks = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [0, 1, 1, 1], [1, 0, 1, 0], [1, 1, 1, 1]], bool)
    a, b, mask = (many if axis == 0 else many[0] for many, axis in zip((MANY_A, MANY_B, masks), axes))
    weights, kept = uniform(7, (5, 4, 2), np.float64), to_tensor(mask)

    def search(a, b, mask):
        return nearest(a, b, 2, x2_mask=mask)[0]

    def mapped(a, b):
        return ms.vmap(search, axes)(a, b, kept)

    def total(a, b, weights):
        return (mapped(a, b) * weights).sum()

    def derivatives(a, b, weights):
        return ms.grad(total, (0, 1))(a, b, weights), ms.jvp(mapped, (a, b), (a * a, b * b))[1]

    def exact_search(a, b):
        return reference.nearest(np.broadcast_to(a, MANY_A.shape), b, 2, x2_mask=mask)

    (by_a, by_b), tangent = call(derivatives, a, b, weights)
    want = reference.nearest_grad(np.broadcast_to(a, MANY_A.shape), b, exact_search(a, b)[1], weights=weights)
    ahead, behind = (
        exact_search(a + step * a * a, b + step * b * b)[0] for step in np.longdouble([1e-7, -1e-7])
    )
    assert_all_close(
        (by_a, by_b, tangent), (reference.sum_to(want[0], a.shape), want[1], (ahead - behind) / 2e-7)
    )
