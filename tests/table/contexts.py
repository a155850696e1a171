"""The table's second axis: the code round a call. Each operator runs in each context, on each route.

A context's loss is written once, for tensors and for arrays, so that NumPy differentiates it by differences.
"""

import tempfile
from contextlib import nullcontext
from functools import partial

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from tests import reference
from tests.support import Call, assert_close, make_dynamic, run, to_numpy, to_tensor, uniform
from tests.table.operators import OPERATORS
from tests.table.routes import small_limits

A, B, ROWS, TANGENT = (uniform(seed, (4, 3), scale=0.8) for seed in (11, 12, 13, 14))
_TANGENT = to_tensor(TANGENT)
POINT = [x.astype(np.float64) for x in (A, B)]


def assert_matches(got, want):
    """To float32's accuracy, relative to the largest value."""
    assert len(got) == len(want)
    size = max(np.abs(exact).max() for exact in want)
    for values, exact in zip(got, want):
        assert_close(values, np.asarray(exact), atol=2e-5 * size)


def closed_over(loss, call):
    def of_operands(a, b):
        return loss(call, a, b)

    return of_operands


def check_first(loss, route, operator, prepare=Call):
    """The loss and both gradients, or only the loss in a file."""
    function, exact = closed_over(loss, operator.call), partial(loss, operator.formula)
    if not route.has_gradients:
        assert_matches([route.call(function, A, B)], [exact(*POINT)])
        return
    value, gradients = run(Call(ms.value_and_grad(prepare(function), (0, 1))), A, B)
    assert_matches([value], [exact(*POINT)])
    assert_matches(gradients, reference.by_differences(exact, POINT))


def plain(call, a, b):
    return call(a, b)


def one_tensor_twice(call, a, b):
    h = a * b
    return call(h, h)


def one_from_the_other(call, a, b):
    return call(a, a * a - b)


def residual_and_slice(call, a, b):
    h = a[None] * 0.5
    h += b * 0.25
    return call(h[0, :], b)


def in_a_branch(call, a, b):
    if (a * a).sum() > 0:
        return call(a, b)
    return (a * b).sum()


def in_a_loop(call, a, b):
    """As a model that refines its estimate until a tensor says stop."""
    total, step = (a * a).sum(), (a * 0).sum()
    while step < 2:
        total, a, step = total + call(a, b), a * 0.5, step + 1
    return total


def written_afterwards(call, a, b):
    first, second = a * 0.5, b * 0.5
    loss = call(first, second)
    first[:2] = b[:2]
    second[1] = 0.25
    return loss + (first * second).sum()


def recomputed(function):
    cell = Call(function)
    cell.recompute()
    return cell


def second_differences(exact):
    """The Hessian times TANGENT in both operands."""

    def slope(a, b):
        ahead, behind = (exact(a + step * TANGENT, b + step * TANGENT) for step in (5e-5, -5e-5))
        return (ahead - behind) / 1e-4

    return reference.by_differences(slope, POINT, 5e-5)


def hessian_product(function):
    gradient = ms.grad(function, (0, 1))

    def slope(a, b):
        by_a, by_b = gradient(a, b)
        return ((by_a + by_b) * _TANGENT).sum()

    return ms.grad(slope, (0, 1))


def check_second(route, operator):
    """As in a gradient penalty, whose operands are computed."""
    function = closed_over(one_from_the_other, operator.call)
    got = run(Call(hessian_product(function)), A, B)
    assert_matches(got, second_differences(partial(one_from_the_other, operator.formula)))


class Trained(nn.Cell):
    """A Parameter against rows that are a constant of the graph."""

    def __init__(self, call, is_first):
        super().__init__()
        self.call, self.is_first, self.rows, self.weight = (
            call,
            is_first,
            to_tensor(ROWS),
            ms.Parameter(to_tensor(B)),
        )

    def construct(self, a):
        return (
            self.call(self.weight, self.rows) if self.is_first else self.call(self.rows, self.weight)
        ) + a.sum()


class Descent(nn.Cell):
    """A step of SGD, which the mock has no kernel for."""

    def __init__(self, network):
        super().__init__()
        self.network, self.gradient = network, ms.grad(network, None, network.weight)

    def construct(self, a):
        return ops.assign(self.network.weight, self.network.weight - self.gradient(a) / 256)


def check_training(is_first, route, operator):
    def exact(weight):
        return (
            operator.formula(weight, ROWS.astype(float))
            if is_first
            else operator.formula(ROWS.astype(float), weight)
        )

    network = Trained(operator.call, is_first)
    if not route.has_gradients:
        assert_matches([route.call(network, A)], [exact(POINT[1]) + A.sum()])
        return
    step = Descent(network)
    for _ in range(2):
        before = to_numpy(network.weight).astype(float)
        step(to_tensor(A))
        want = before - reference.by_differences(exact, [before])[0] / 256
        assert_close(to_numpy(network.weight), want, atol=1e-7 + 2e-5 * np.abs(want - before).max())


class MomentumQueue(nn.Cell):
    """As in MoCo and BYOL: a target without a gradient, and a queue that is updated in the forward pass."""

    def __init__(self, call):
        super().__init__()
        self.call, self.queue = call, ms.Parameter(to_tensor(B.T), requires_grad=False)

    def construct(self, a):
        loss = self.call(a, self.queue.T)
        ops.assign(self.queue, ops.stop_gradient(a.T * 2))
        return loss


def check_queue(route, operator):
    network = MomentumQueue(operator.call)
    want = reference.by_differences(operator.formula, POINT)[0]
    assert_matches([run(Call(ms.grad(network)), A)], [want])
    assert_close(to_numpy(network.queue), 2 * A.T)


def check_after_others(route, operator):
    """The process has had a graph with a write in place and a view, and the same Cell has been exported."""

    def exported(function):
        cell = Call(function)
        with tempfile.TemporaryDirectory() as folder:
            ms.export(cell, to_tensor(A), to_tensor(B), file_name=f"{folder}/net", file_format="MINDIR")
        return cell

    ms.jit(ms.grad(closed_over(residual_and_slice, OPERATORS["control"].call)))(to_tensor(A), to_tensor(B))
    check_first(plain, route, operator, exported)


def check_compiled_block(route, operator):
    """An ms.jit block in a PyNative network, which is first trained and then given a gradient penalty."""
    block = ms.jit(closed_over(one_from_the_other, operator.call))
    exact = partial(one_from_the_other, operator.formula)
    assert_matches(run(ms.grad(block, (0, 1)), A, B), reference.by_differences(exact, POINT))
    assert_matches(run(hessian_product(block), A, B), second_differences(exact))


def check_dynamic_shapes(route, operator):
    gradient = Call(ms.grad(Call(operator.call), (0, 1)))
    assert_matches(
        run(make_dynamic(gradient, (A, B), "shape"), A, B), reference.by_differences(operator.formula, POINT)
    )


CONTEXTS = {
    **{
        loss.__name__: partial(check_first, loss)
        for loss in (
            one_tensor_twice,
            one_from_the_other,
            residual_and_slice,
            in_a_branch,
            in_a_loop,
            written_afterwards,
        )
    },
    "parameter_and_constant": partial(check_training, True),
    "constant_and_parameter": partial(check_training, False),
    "second_derivative": check_second,
    "momentum_queue": check_queue,
    "after_others": check_after_others,
    "recomputed": partial(check_first, plain, prepare=recomputed),
    "compiled_block": check_compiled_block,
    "dynamic_shapes": check_dynamic_shapes,
}


def in_context(check, operator, route):
    with small_limits() if operator.is_large else nullcontext():
        check(route, operator)


CASES = {
    f"{context}-{name}": partial(in_context, check, operator)
    for context, check in CONTEXTS.items()
    for name, operator in OPERATORS.items()
}
