"""floor_divide_ writes into tensors, Parameters and views, or raises and leaves them as they were."""

import re

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from mindspore_cdist import floor_divide_, portable
from mindspore_cdist._infer.floor_divide import Division
from mindspore_cdist._ops.floor_divide import _cpu as cpu_route
from mindspore_cdist._ops.framework.version import VERSION
from tests import reference
from tests.operators.test_floor_divide import DTYPES, nonzero
from tests.support import (
    Call,
    assert_identical,
    call,
    gradients,
    make_dynamic,
    run_python,
    to_numpy,
    to_tensor,
    uniform,
)

pytestmark = pytest.mark.cpu

VIEWS = {
    "first row": lambda x: x[0],
    "last row": lambda x: x[2],
    "column": lambda x: x[:, 1],
    "element": lambda x: x[1, 2],
    "steps": lambda x: x[1:, ::2],
    "transposed": lambda x: x.T,
    "reshaped": lambda x: x.reshape(2, 6),
    "view of a view": lambda x: x.T[1:][:, 1],
}


def matrix(dtype="i4"):
    return np.arange(-40, 44, 7).reshape(3, 4).astype(dtype)


def test_every_dtype(mode):
    def divide_each(*operands):
        return [floor_divide_(operands[i], operands[i + 1]) for i in range(0, len(operands), 2)]

    arrays = [nonzero(seed, 9, dtype) for dtype in DTYPES.values() for seed in (1, 2)]
    tensors = list(map(to_tensor, arrays))
    for got, tensor, a, b in zip(call(divide_each, *tensors), tensors[::2], arrays[::2], arrays[1::2]):
        assert_identical(got, reference.floor_divide(a, b, a.dtype))
        assert_identical(to_numpy(tensor), got)


@pytest.mark.parametrize(
    ("a", "b", "want"),
    [
        (np.int8([100, -100]), np.int32([1000]), np.int8([0, -1])),
        (np.float16([1, 3]), np.float64([0.1]), np.float16([9, 29])),
        (np.array(7, "f4"), np.array(-2, "f4"), np.array(-4, "f4")),
        (np.ones((0, 2), "f4"), np.ones(2, "f4"), np.ones((0, 2), "f4")),
    ],
)
def test_input_keeps_its_dtype_and_shape(a, b, want, mode):
    x = to_tensor(a)
    call(floor_divide_, x, b)
    assert_identical(to_numpy(x), want)


def test_returns_the_input_itself():
    x = to_tensor(matrix())
    for target in (x, x[1]):
        assert floor_divide_(target, 2) is target


class Halving(nn.Cell):
    def __init__(self):
        super().__init__()
        self.counts = ms.Parameter(to_tensor(matrix()), requires_grad=False)

    def construct(self, divisor):
        before = self.counts + 0
        floor_divide_(self.counts, divisor)
        return before, self.counts + 0


def test_parameter_is_written_in_program_order(mode):
    net = Halving()
    for step in (1, 2):
        before, after = to_numpy(net(ms.Tensor(2, ms.int32)))
        assert_identical(before, matrix() // step)
        assert_identical(after, matrix() // (2 * step))
    assert_identical(to_numpy(net.counts), matrix() // 4)


@pytest.mark.parametrize("dynamic", ["shape", "rank"])
def test_dynamic_shapes(dynamic, mode):
    b = np.int32([1, 2, -3, 4])
    cell = make_dynamic(Call(floor_divide_), [matrix(), b], dynamic)
    for a in (matrix(), matrix()[:2]):
        x = to_tensor(a)
        cell(x, to_tensor(b))
        assert_identical(to_numpy(x), a // b)


def test_gradient_stops_at_the_write(mode):
    def overwritten(x):
        y = x * 5
        floor_divide_(y, 2)
        return y + x

    x = uniform(1, (2, 3))
    assert_identical(gradients(overwritten, x)[0], np.ones_like(x))


class TestViews:
    @pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
    @pytest.mark.parametrize("code", ["i1", "bf", "f4", "c16"])
    @pytest.mark.parametrize("holder", [lambda x: x, ms.Parameter], ids=["Tensor", "Parameter"])
    def test_base_is_written(self, view, code, holder):
        base, want = holder(to_tensor(matrix(DTYPES[code]))), matrix()
        target = view(base)
        floor_divide_(target, 3)
        want.flat[view(np.arange(12).reshape(3, 4))] //= 3
        assert_identical(to_numpy(base), want.astype(DTYPES[code]))
        assert_identical(to_numpy(target), np.asarray(view(want)).astype(DTYPES[code]))

    def test_earlier_views_see_a_write_to_the_base(self, mode):
        base = to_tensor(matrix())
        column = base[:, 1]
        call(floor_divide_, base, other=3)
        assert_identical(to_numpy(column), matrix()[:, 1] // 3)

    def test_queued_operators_read_the_old_values(self):
        base = to_tensor(matrix())
        queued = [base + step for step in range(50)]
        floor_divide_(base[1], 100)
        assert_identical(to_numpy(queued[-1]), matrix() + 49)

    def test_overlapping_divisor(self):
        base, want = to_tensor(matrix()), matrix()
        floor_divide_(base[1:], base[:-1])
        want[1:] = want[1:] // want[:-1]
        assert_identical(to_numpy(base), want)

    @pytest.mark.portable
    def test_portable_route(self):
        base = to_tensor(matrix())
        with portable():
            floor_divide_(base.T, 3)
        assert_identical(to_numpy(base), matrix() // 3)

    def test_a_graph_writes_a_reshaped_view_and_refuses_a_part(self):
        @ms.jit
        def halve(x):
            return floor_divide_(x, 2)

        base = to_tensor(matrix())
        halve(base.reshape(12))
        with pytest.raises(RuntimeError, match="InplaceCopy"):
            to_numpy(halve(base[1]))
        assert_identical(to_numpy(base), matrix() // 2)

    def test_broadcast_view_is_refused(self):
        with pytest.raises(ValueError, match="must not share memory"):
            floor_divide_(ops.broadcast_to(to_tensor(matrix()), (2, 3, 4)), 2)

    def test_autodiff_notices_a_write_to_a_saved_tensor(self):
        weights = to_tensor(matrix("f4"))

        def product(x):
            y = x * weights
            floor_divide_(weights[1], 2)
            return y

        reason = "modified by an inplace operation" if VERSION >= (2, 10) else "needs MindSpore 2.10"
        with pytest.raises((RuntimeError, ValueError), match=reason):
            ms.grad(product)(to_tensor(matrix("f4")))

    def test_view_is_refused_while_differentiating(self):
        def doubled(x):
            y = x * 2
            # MindSpore would go on recording after an exception that left ms.grad.
            with pytest.raises(ValueError, match="must be a whole tensor"):
                floor_divide_(ms.mint.narrow(y, 0, 1, 1), 2)
            return y

        assert_identical(to_numpy(ms.grad(doubled)(to_tensor(matrix("f4")))), np.full((3, 4), 2, "f4"))


ENLARGING = [((3, 1), (4,)), ((4,), (1, 4)), ((), (1,)), ((1,), (0,))]


def enlarging_error(left, right):
    text = f"For 'FloorDiv', 'other' must broadcast to the shape of 'input', {left}, but got {right}."
    return re.escape(text)


# MindSpore does not end a trace that has raised, so this needs a process of its own, and an abrupt exit.
TRACED = """
import os
import mindspore as ms
from mindspore_cdist import floor_divide_

try:
    ms.jit(lambda x: floor_divide_(x, 2), capture_mode="trace")(ms.Tensor([4.0]))
except ValueError as error:
    print(error, flush=True)
finally:
    os._exit(0)
"""


class TestErrors:
    @pytest.mark.parametrize(("left", "right"), ENLARGING)
    def test_enlarging_in_python(self, left, right, mode):
        with pytest.raises(ValueError, match=enlarging_error(left, right)):
            call(floor_divide_, np.ones(left), np.ones(right))

    @pytest.mark.parametrize(("left", "right"), ENLARGING)
    def test_enlarging_in_cpp(self, left, right):
        kernel = cpu_route(Division(ms.float32, ms.float32, ms.float32), in_place=True)
        with pytest.raises(RuntimeError, match=enlarging_error(left, right)):
            ms.jit(kernel)(ops.ones(left, ms.float32), ops.ones(right, ms.float32))

    @pytest.mark.parametrize(("dtype", "other"), [("i4", 2.0), ("?", 2), ("f4", 1j)])
    def test_higher_kind(self, dtype, other, mode):
        with pytest.raises(TypeError, match="must not be of a higher kind than 'input'"):
            call(floor_divide_, matrix(dtype), other=other)

    def test_input_must_be_a_tensor(self):
        with pytest.raises(TypeError, match="'input' must be a Tensor, but got int"):
            floor_divide_(7, to_tensor(matrix()))

    @pytest.mark.slow
    def test_a_trace_would_lose_the_write(self, tmp_path):
        script = tmp_path / "traced.py"
        script.write_text(TRACED)
        assert "needs another capture mode" in run_python(script)

    def test_zero_divisor_leaves_the_input_as_it_was(self, mode):
        a, b = np.full(100_000, 9, "i4"), np.full(100_000, 2, "i4")
        b[-1] = 0
        x = to_tensor(a)
        with pytest.raises(
            ZeroDivisionError if mode == "pynative" else RuntimeError, match="division by zero"
        ):
            call(floor_divide_, x, b)
        assert_identical(to_numpy(x), a)
        call(floor_divide_, x, other=2)
        assert_identical(to_numpy(x), a // 2)
