"""diagflat and DiagFlat: values, derivatives, vmap, inference and errors."""

import re

import mindspore as ms
import numpy as np
import pytest
from mindspore import ops

from mindspore_cdist import DiagFlat, diagflat, patch, unpatch
from mindspore_cdist._ops.diagflat import _cpu as cpu_route
from tests import reference
from tests.support import (
    FLOATS,
    Call,
    assert_identical,
    bfloat16,
    call,
    gradients,
    to_numpy,
    to_tensor,
    uniform,
)

pytestmark = pytest.mark.cpu

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [np.dtype(dtype) for dtype in (bool, *INTEGERS, *FLOATS, np.complex64, np.complex128)]


def of_each(*inputs):
    return [diagflat(x, -2) for x in inputs]


def test_every_dtype_is_copied_bit_for_bit(mode):
    random = np.random.RandomState(0)
    inputs = [np.frombuffer(random.bytes(40 * dtype.itemsize), dtype) for dtype in DTYPES[1:]]
    inputs[DTYPES.index(bfloat16) - 1] = np.array([1, -0.0, np.inf, 1e-40], bfloat16)
    inputs.append(np.array([True, False, True]))
    for got, x in zip(call(of_each, *inputs), inputs):
        want = reference.diagflat(x, -2)
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


def test_reused_memory_is_cleared():
    x = uniform(1, 700)
    for offset in (30, -30):
        ops.ones((730, 730)).asnumpy()
        assert_identical(call(diagflat, x, offset=offset), reference.diagflat(x, offset))


class TestDerivatives:
    @pytest.mark.parametrize(
        ("shape", "offset", "dtype", "dynamic"),
        [
            ((2, 3), 2, np.float32, None),
            ((2, 3), -1, bfloat16, None),
            ((), -3, np.float64, None),
            ((0, 2), 1, np.float32, None),
            ((2, 3), -2, np.float16, "shape"),
            ((2, 3), 1, np.float32, "rank"),
            ((), 1, np.float32, "rank"),
        ],
    )
    def test_gradient_is_the_diagonal(self, shape, offset, dtype, dynamic, mode):
        x = uniform(1, shape, dtype)
        weights = uniform(2, (x.size + abs(offset),) * 2, dtype)
        (got,) = gradients(diagflat, x, weights=weights, dynamic=dynamic, offset=offset)
        assert_identical(got, np.diagonal(weights, offset).reshape(shape))

    @pytest.mark.parametrize("shape", [(), (2, 2)])
    def test_second_derivative(self, shape, mode):
        def cubes(x):
            y = diagflat(x, 1)
            return y * y * y

        x = np.full(shape, 3, np.float32)
        assert_identical(call(ms.grad(ms.grad(cubes)), x), np.full(shape, 18, np.float32))

    def test_jvp(self):
        x, tangent = uniform(1, (2, 2)), uniform(2, (2, 2))
        _, got = ms.jvp(Call(diagflat, offset=-1), to_tensor(x), to_tensor(tangent))
        assert_identical(to_numpy(got), reference.diagflat(tangent, -1))


class TestVmap:
    @pytest.mark.parametrize(("shape", "axis"), [((3,), 0), ((2, 3, 2), 1)])
    def test_values(self, shape, axis):
        x = uniform(1, shape)
        want = np.stack([reference.diagflat(entry, 1) for entry in np.moveaxis(x, axis, 0)])
        assert_identical(call(ms.vmap(Call(diagflat, offset=1), axis), x), want)

    def test_nested(self):
        x = uniform(1, (2, 3, 2))
        want = np.array([[np.diagflat(entry) for entry in row] for row in x])
        assert_identical(call(ms.vmap(ms.vmap(Call(diagflat))), x), want)

    def test_gradient_of_each_entry(self):
        def weighted(x, weights):
            return diagflat(x, -1) * weights

        x, weights = uniform(1, (3,)), uniform(2, (2, 4, 4))
        got = call(ms.vmap(ms.grad(weighted), (None, 0)), x, weights)
        assert_identical(got, np.diagonal(weights, -1, 1, 2))


def test_patch_keeps_what_mindspore_accepts(mode):
    x = uniform(1, (1,) * 8 + (2,))
    patch("diagflat")
    try:
        assert_identical(call(ops.diagflat, x, offset=True), reference.diagflat(x, 1))
    finally:
        unpatch()


# The input's shape, the offset, and what inference in Python and in C++ must both say.
SHAPE_ERRORS = [
    ((1,) * 9, 0, r"the rank of 'input' must be in \[0, 8\], but got 9\."),
    ((2,), 2**63 - 1, f"the size of the output must fit in int64, but got 2 values and offset {2**63 - 1}."),
    ((2,), -3037000498, "the size of the output must fit in int64, but got 2 values and offset -3037000498."),
    ((2,), 2**20 - 2, r"the output must fit in .* shape \(1048576, 1048576\), which needs 4096\.0 GiB\."),
]


class TestErrors:
    @pytest.mark.parametrize(("shape", "offset", "text"), SHAPE_ERRORS)
    def test_shape_in_python(self, shape, offset, text, mode):
        with pytest.raises(ValueError, match=f"^For 'DiagFlat', {text}"):
            call(diagflat, uniform(1, shape), offset=offset)

    @pytest.mark.parametrize(("shape", "offset", "text"), SHAPE_ERRORS)
    def test_shape_in_cpp(self, shape, offset, text):
        kernel = cpu_route(offset, ms.float32)
        with pytest.raises(RuntimeError, match=f"For 'DiagFlat', {text}"):
            ms.jit(Call(kernel).construct)(to_tensor(uniform(1, shape)))

    @pytest.mark.parametrize(
        ("offset", "error", "text"),
        [
            (1.0, TypeError, "must be an int, but got float."),
            (True, TypeError, "must be an int, but got bool."),
            (None, TypeError, "must be an int, but got NoneType."),
            (-(2**63), ValueError, f"must be in (-2^63, 2^63), but got {-(2**63)}."),
        ],
    )
    def test_offset(self, offset, error, text, mode):
        with pytest.raises(error, match=re.escape(f"For 'DiagFlat', 'offset' {text}")):
            call(diagflat, uniform(1, 2), offset=offset)
        with pytest.raises(error, match=re.escape(f"For 'DiagFlat', 'diagonal' {text}")):
            DiagFlat(offset)

    def test_input_must_be_a_tensor(self):
        with pytest.raises(TypeError, match="'input' must be a Tensor, but got list"):
            diagflat([1, 2])
