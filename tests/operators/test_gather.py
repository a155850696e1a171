"""What the table leaves out of gather, segment_sum and edge_vectors: large calls, and transforms."""

import warnings

import mindspore as ms
import numpy as np
import pytest

import mindspore_cdist as mc
from tests import reference
from tests.support import (
    assert_accurate,
    assert_close,
    assert_identical,
    bfloat16,
    call,
    run_in_new_process,
    to_numpy,
    to_tensor,
    uniform,
)
from tests.table.gathers import both, some_indices
from tests.table.losses import EDGES, SHIFTS
from tests.table.routes import Onnx, on_openvino

pytestmark = pytest.mark.cpu


@pytest.mark.kernel
@pytest.mark.parametrize("features", [1, 3, 9, 10, 67, 1100])
@pytest.mark.parametrize("dtype", [bfloat16, np.float32, np.float64])
def test_many_places(features, dtype):
    """Enough for several partitions, and for a float32 sum to drift."""
    indices = some_indices(1, (2, 200_000 // features), 7)
    x, values = (uniform(2, (*shape, features), dtype, shift=2) for shape in ((2, 7), indices.shape))
    rows, sums = call(both, x, indices, values, count=7, batch_dims=1)
    assert_identical(rows, reference.gather(x, indices, 1))
    assert_accurate(sums, reference.segment_sum(values, indices, 7, 1))


def test_fourth_derivative(mode, route):
    """Of the sum of x^5 over two uses of each row."""
    indices = ms.Tensor([0, 1, -1, 1, 0])

    def derivative(function):
        gradient = ms.grad(function)

        def summed(x):
            return mc.segment_sum(gradient(x), indices[:2] * 0, 1)

        return summed

    def function(x):
        rows = mc.gather(x, indices)
        return mc.segment_sum(rows * rows * rows * rows * rows, indices * 0, 1)

    for _ in range(4):
        function = derivative(function)
    assert_close(call(function, np.float32([0.5, 2])), np.array([2 * 120 * 2.5]))


def test_indices_may_be_edited_before_the_backward_pass(route):
    def function(x):
        indices = ms.Tensor([1, 1, -1])
        y = mc.segment_sum(mc.gather(x, indices), indices, np.int64(2))
        indices.copy_(ms.Tensor([0, 0, 0]))
        return y

    assert to_numpy(ms.grad(function)(ms.Tensor([1.0, 2.0]))).tolist() == [0, 2]


def test_a_count_from_a_dynamic_shape(mode, route):
    def function(values, indices, x):
        return mc.segment_sum(values, indices, x.shape[0])

    values, indices = uniform(1, (5, 2)), some_indices(1, 5, 3)
    got = call(function, values, indices, uniform(1, (4, 2)), dynamic="shape")
    assert_close(got, reference.segment_sum(values, indices, 4), atol=1e-6)


class Messages(ms.nn.Cell):
    def construct(self, x, cell, edges, shifts):
        vectors = mc.edge_vectors(x, edges, shifts, cell)
        return mc.segment_sum(vectors * mc.gather(x, edges[0]), edges[1], 4)


@pytest.mark.parametrize("level", ["O1", "O2", "O3", "auto"])
def test_mixed_precision(level, mode, monkeypatch, tmp_path):
    """O2 and O3 round the operands to float16."""
    monkeypatch.chdir(tmp_path)  # Level O1 writes the rewritten network into the working directory.

    def exact(x, cell):
        vectors = reference.edge_vectors(x, EDGES, cell, SHIFTS)
        return (vectors * reference.gather(x, EDGES[0])).sum()

    x, cell = uniform(1, (4, 3)), uniform(2, (3, 3))
    got = call(ms.grad(ms.amp.auto_mixed_precision(Messages(), level), (0, 1)), x, cell, EDGES, SHIFTS)
    for values, want in zip(got, reference.by_differences(exact, [np.float64(x), np.float64(cell)])):
        assert_close(values, want, atol=3e-3 * np.abs(want).max())


def in_batches(x, indices, values):
    return both(x, indices, values, 6, 1)


@pytest.mark.onnx
def test_onnx_takes_every_size_from_a_small_example():
    """The last segment is long enough for every level of the sum."""
    axes = {f"input{place}": {0: "batch", 1: "places" if place else "rows"} for place in range(3)}
    example = uniform(1, (2, 6, 2)), some_indices(1, (2, 3), 6), uniform(1, (2, 3, 2))
    first = Onnx(axes)
    files = [
        first.compiled(in_batches, *example),
        Onnx(axes, on_openvino, first.files).compiled(in_batches, *example),
    ]
    for batch, rows, places in (3, 9, 40), (1, 6, 0), (1, 7, 150_000):
        indices = np.minimum(some_indices(1, (batch, places), 6 if places < 99 else 50), 5)
        x, values = uniform(2, (batch, rows, 2)), uniform(3, (batch, places, 2), shift=2)
        for file in files:
            got = file(x, indices, values)
            assert_identical(got[0], reference.gather(x, indices, 1))
            assert_accurate(got[1], reference.segment_sum(values, indices, 6, 1))
    for other_x, other_values in (uniform(1, (3, 6, 2)), example[2]), (example[0], uniform(1, (2, 9, 2))):
        with pytest.raises(Exception, match="Sub node"):
            files[0](other_x, example[1], other_values)


def count_warnings():
    def lengths(x):
        return mc.radius_graph(x, 9.0)[1] ** 2

    x = to_tensor(uniform(1, (3, 2)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ms.grad(lengths)(x)
        assert not [each for each in caught if "drop terms" in str(each.message)]
        for rows in x, x[:2]:
            ms.grad(ms.grad(lengths))(rows)
    (warning,) = [each for each in caught if "drop terms" in str(each.message)]
    assert "max_edges" in str(warning.message) and "ms.jit" in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.slow
def test_a_second_derivative_of_radius_graph_warns_once():
    run_in_new_process(count_warnings)
