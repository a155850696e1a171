"""The table's second axis: the code round a call. Each operator runs in each context, on each route.

A wrapper turns a function of two operands into another. It is written once, for tensors and for arrays, so
that NumPy differentiates the same code by finite differences.
"""

import tempfile
from contextlib import nullcontext
from functools import cache, partial

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from tests import reference
from tests.support import Call, assert_close, run, to_numpy, to_tensor, uniform
from tests.table.losses import LOSSES
from tests.table.routes import small_limits

A, B, ROWS, TANGENT = (uniform(seed, (4, 3), scale=0.8) for seed in (11, 12, 13, 14))
POINT, _TANGENT = [A.astype(float), B.astype(float)], to_tensor(TANGENT)


def one_tensor_twice(call):
    def function(a, b):
        h = a + b
        return call(h, h)

    return function


def one_from_the_other(call):
    def function(a, b):
        return call(a, a * a - b)

    return function


def residual_and_slice(call):
    def function(a, b):
        h = a[None] * 0.5
        h += b * 0.25
        return call(h[0, :], b)

    return function


def in_a_branch(call):
    def function(a, b):
        if (a * a).sum() > 0:
            return call(a, b)
        return (a * b).sum()

    return function


def in_a_loop(call):
    """As a model that refines its estimate until a tensor says stop."""

    def function(a, b):
        total, step = (a * a).sum(), (a * 0).sum()
        while step < 2:
            total, a, step = total + call(a, b), a * 0.5, step + 1
        return total

    return function


def updated_afterwards(call):
    def function(a, b):
        h = a * 0.5
        loss = call(h, b)
        h += b
        return loss + (h * h).sum()

    return function


def assigned_afterwards(call):
    def function(a, b):
        first, second = a * 0.5, b * 0.5
        loss = call(first, second)
        first[:2] = b[:2]
        second[1] = 0.25
        return loss + (first * second).sum()

    return function


def recomputed(function):
    cell = Call(function)
    cell.recompute()
    return cell


@cache  # Its effect lasts for the life of the process.
def compile_a_residual():
    ms.jit(ms.grad(residual_and_slice(LOSSES["control"].call)))(to_tensor(A), to_tensor(B))


def after_others(function):
    """The process has had a graph with a view and a write in place, and this Cell has been exported."""
    cell, example = Call(function), (to_tensor(A), to_tensor(B))
    compile_a_residual()
    with tempfile.TemporaryDirectory() as folder:
        ms.export(cell, *example, file_name=f"{folder}/net", file_format="MINDIR")
    return cell


def assert_matches(got, want):
    """To float32's accuracy, relative to the largest value."""
    assert len(got) == len(want)
    size = max(np.abs(exact).max() for exact in want)
    for values, exact in zip(got, want):
        assert_close(values, np.asarray(exact), atol=2e-5 * size)


def check_loss(wrappers, route, operator, prepare=Call, dynamic=None):
    """The value and both gradients, or in a file the value."""
    function, exact = operator.call, operator.formula
    for wrapper in wrappers:
        function, exact = wrapper(function), wrapper(exact)
    if not route.has_gradients:
        assert_matches([route.call(function, A, B)], [exact(*POINT)])
        return
    value, gradients = run(Call(ms.value_and_grad(prepare(function), (0, 1))), A, B, dynamic=dynamic)
    assert_matches([value], [exact(*POINT)])
    assert_matches(gradients, reference.by_differences(exact, POINT))


def assert_second_derivative(function, exact):
    """The Hessian times TANGENT in both operands."""
    gradient = ms.grad(function, (0, 1))

    def directional(a, b):
        by_a, by_b = gradient(a, b)
        return ((by_a + by_b) * _TANGENT).sum()

    def exact_directional(a, b):
        ahead, behind = (
            exact(a + step * TANGENT, b + step * TANGENT) for step in np.float64([[5e-5], [-5e-5]])
        )
        return (ahead - behind) / 1e-4

    assert_matches(
        run(Call(ms.grad(directional, (0, 1))), A, B),
        reference.by_differences(exact_directional, POINT, 5e-5),
    )


def check_gradient_penalty(route, operator):
    assert_second_derivative(one_from_the_other(operator.call), one_from_the_other(operator.formula))


def check_compiled_block(route, operator):
    """An ms.jit block of a PyNative network, which is trained and then given a gradient penalty."""
    block, exact = ms.jit(one_from_the_other(operator.call)), one_from_the_other(operator.formula)
    assert_matches(run(ms.grad(block, (0, 1)), A, B), reference.by_differences(exact, POINT))
    if operator.has_fixed_size:  # For the others, "gradient_penalty" reports what a graph makes of it.
        assert_second_derivative(block, exact)


class Prototypes(nn.Cell):
    """A Parameter against rows that are a constant of the graph."""

    def __init__(self, call, is_first):
        super().__init__()
        self.call, self.is_first = call, is_first
        self.weight, self.rows = ms.Parameter(to_tensor(B)), to_tensor(ROWS)

    def construct(self, scale):
        loss = self.call(self.weight, self.rows) if self.is_first else self.call(self.rows, self.weight)
        return loss * scale


class Descent(nn.Cell):
    """A step of SGD, whose own kernel the mock CANN lacks."""

    def __init__(self, network):
        super().__init__()
        self.weight, self.gradient = network.weight, ms.grad(network, None, network.weight)

    def construct(self, rate):
        return ops.assign(self.weight, self.weight - self.gradient(rate))


def check_training(is_first, route, operator):
    def exact(weight):
        return operator.formula(*(weight, ROWS.astype(float))[:: 1 if is_first else -1])

    network, rate = Prototypes(operator.call, is_first), np.array(2.0**-8, np.float32)
    if not route.has_gradients:
        assert_matches([route.call(network, rate)], [exact(POINT[1]) * rate])
        return
    step = Descent(network)
    for _ in range(2):
        before = to_numpy(network.weight).astype(float)
        step(to_tensor(rate))
        change = rate * reference.by_differences(exact, [before])[0]
        assert_close(to_numpy(network.weight), before - change, atol=1e-7 + 2e-5 * np.abs(change).max())


class MomentumQueue(nn.Cell):
    """As in MoCo: a view of a queue that has no gradient, and is refilled in the forward pass."""

    def __init__(self, call):
        super().__init__()
        self.call, self.queue = call, ms.Parameter(to_tensor(B.T), requires_grad=False)

    def construct(self, a):
        loss = self.call(a, self.queue.T)
        ops.assign(self.queue, ops.stop_gradient(a.T * 2))
        return loss


def check_queue(route, operator):
    network = MomentumQueue(operator.call)
    assert_matches([run(Call(ms.grad(network)), A)], reference.by_differences(operator.formula, POINT)[:1])
    assert_close(to_numpy(network.queue), 2 * A.T)


WRAPPERS = (
    one_tensor_twice,
    one_from_the_other,
    residual_and_slice,
    in_a_branch,
    in_a_loop,
    updated_afterwards,
    assigned_afterwards,
)
SINGLE = {
    **{wrapper.__name__: partial(check_loss, [wrapper]) for wrapper in WRAPPERS},
    "recomputed": partial(check_loss, [], prepare=recomputed),
    "after_others": partial(check_loss, [], prepare=after_others),
    "dynamic_shapes": partial(check_loss, [], dynamic="shape"),
}
# The same, in fewer calls, for a composite graph, where each call takes seconds to compile.
NESTED = {
    "twice_after_a_residual_recomputed": partial(
        check_loss, [one_tensor_twice, residual_and_slice, updated_afterwards], prepare=recomputed
    ),
    "derived_in_a_loop_in_a_branch": partial(check_loss, [one_from_the_other, in_a_loop, in_a_branch]),
    "dynamic_after_others": partial(check_loss, [], prepare=after_others, dynamic="shape"),
}
TRAINED = {
    "parameter_and_constant": partial(check_training, True),
    "constant_and_parameter": partial(check_training, False),
}
EVERYWHERE = {**TRAINED, "momentum_queue": check_queue, "gradient_penalty": check_gradient_penalty}
PYNATIVE = {**SINGLE, **EVERYWHERE, "compiled_block": check_compiled_block}
CONTEXTS = {
    **{(route, "pynative"): PYNATIVE for route in ("kernels", "portable", "ascend")},
    ("kernels", "graph"): {**SINGLE, **NESTED, **EVERYWHERE},
    **{(route, "graph"): {**NESTED, **EVERYWHERE} for route in ("portable", "ascend")},
    ("onnx", "graph"): {
        **TRAINED,
        "twice_and_derived": partial(check_loss, [one_tensor_twice, one_from_the_other]),
    },
}


def _case(check, operator, route):
    with small_limits() if operator.is_large else nullcontext():
        check(route, operator)


def cases_of(route, mode):
    return {
        f"{context}/{name}": partial(_case, check, operator)
        for context, check in CONTEXTS[route, mode].items()
        for name, operator in LOSSES.items()
        if operator.has_onnx or route != "onnx"
        if route == "kernels" or mode == "pynative" or context in (operator.changes or [context])
    }
