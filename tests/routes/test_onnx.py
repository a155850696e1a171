"""What the table leaves out of ONNX: dynamic axes, and what an export remembers."""

import itertools
from math import inf, nan

import mindspore as ms
import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from mindspore_cdist import (
    cdist,
    diagflat,
    floor_divide,
    nearest,
    pdist,
    portable,
    softmin,
)
from tests import reference
from tests.support import (
    Call,
    assert_accurate,
    assert_identical,
    to_tensor,
    uniform,
    with_named_tensors,
)
from tests.table.cosines import assert_all_cosines, assert_cosines, cosines, directions
from tests.table.hard_rows import HARD, assert_distances, assert_neighbours, hard_rows
from tests.table.routes import Onnx, Route
from tests.table.searches import OPTIONS, lattice, want_neighbours
from tests.table.soft_minima import SETTINGS, Exact

pytestmark = [pytest.mark.cpu, pytest.mark.onnx]


def to_onnx(function, *example, dynamic_axes=None, **settings):
    return Onnx(dynamic_axes).compiled(function, *example, **settings)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("mindspore_cdist._ops.composite.sizes.MOST_TERMS", 16)


def axes_of_size(wanted, inputs):
    return {
        f"input{place}": {axis: f"n{place}{axis}" for axis, size in enumerate(x.shape) if size == wanted}
        for place, x in enumerate(inputs)
        if wanted in x.shape
    }


@pytest.mark.parametrize("name", ["query mask", "few pairs", "everything"])
def test_options_at_any_size(name, small_blocks):
    tensors, constants = OPTIONS[name](5)
    search, inputs = with_named_tensors(nearest, tensors, k=6, **constants), (*lattice(5), *tensors.values())
    run = to_onnx(search, *inputs, dynamic_axes=axes_of_size(5, inputs))
    for rows in (4, 23):
        tensors, _ = OPTIONS[name](rows)
        distances, indices = run(*lattice(rows), *tensors.values())
        want, order = want_neighbours(*lattice(rows), 6, **tensors, **constants)
        assert_identical(indices, order)
        assert_accurate(distances, want)


@pytest.mark.parametrize("name", ["plain", "cosine", "everything"])
def test_softmin_at_any_size(name, small_blocks):
    def inputs(rows):
        return uniform(1, (2, rows, 4)), uniform(2, (rows, 4)), *SETTINGS[name](rows)[0].values()

    tensors, constants = SETTINGS[name](5)
    function = with_named_tensors(softmin, tensors, **constants)
    run = to_onnx(function, *inputs(5), dynamic_axes=axes_of_size(5, inputs(5)))
    for rows in (4, 23):
        Exact(*inputs(rows)[:2], **SETTINGS[name](rows)[0], **constants).assert_values(run(*inputs(rows)))


def test_cosines_and_padding():
    def everything(x1, x2):
        return *cosines(x1, x2), pdist(x2, squared=True), nearest(x1, x2, 20, radius=inf)[1]

    axes = {"input0": {0: "queries"}, "input1": {0: "rows"}}
    run = to_onnx(everything, uniform(1, (2, 5)), uniform(2, (2, 5)), dynamic_axes=axes)
    x1, x2 = directions(9, 5, largest_exponent=60)
    x1[6, 1], x2[7, 0] = inf, nan
    matrix, pairs, distances, indices, squares, padded = run(x1, x2)
    assert_all_cosines((matrix, pairs, distances, indices), x1, x2)
    assert_accurate(squares, reference.pdist(x2) ** 2)
    assert (padded[:, 9:] == -1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_squares_and_cosines_by_differences(dtype):
    def by_differences(x1, x2):
        mode = "donot_use_mm_for_euclid_dist"
        return cdist(x1, x2, 2, mode, squared=True), cdist(x1, x2, 2, mode, metric="cosine")

    x1, x2 = directions(9, 5, dtype, largest_exponent=30)
    x1[6, 1], x2[7, 0] = inf, nan
    squares, cosine = to_onnx(by_differences, x1, x2)(x1, x2)
    assert_accurate(squares, reference.cdist(x1, x2) ** 2)
    assert_cosines(cosine, reference.cosine(x1, x2))


def test_search_of_no_rows():
    x = uniform(1, (2, 5))
    run = to_onnx(nearest, x, x, k=2, radius=inf, dynamic_axes={"input1": {0: "rows"}})
    assert [part.tolist() for part in run(x, x[:0])] == [[[inf] * 2] * 2, [[-1] * 2] * 2]


def test_refuses_an_integer_zero_divisor():
    a = np.int32([6, 1])
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        to_onnx(floor_divide, a, a)(a, a * 0)


def query(x1, x2):
    distances, indices = nearest(x1, x2, 2)
    return cdist(x1, x2), pdist(x1), distances, indices


def test_dynamic_batch():
    x2 = uniform(2, (5, 3))
    run = to_onnx(query, uniform(1, (2, 4, 3)), x2, dynamic_axes={"input0": {0: "batch"}})
    x1 = uniform(3, (7, 4, 3))
    got = run(x1, x2)
    distances, indices = reference.nearest(x1, x2, 2)
    for values, want in zip(got, (reference.cdist(x1, x2), reference.pdist(x1), distances)):
        assert_accurate(values, want)
    assert_identical(got[3], indices)
    assert [values.shape for values in run(x1[:0], x2)] == [(0, 4, 5), (0, 6), (0, 4, 2), (0, 4, 2)]


def test_cdist_takes_any_rows():
    axes = {"input0": {0: "P"}, "input1": {0: "R"}}
    run = to_onnx(cdist, uniform(1, (4, 3)), uniform(2, (5, 3)), dynamic_axes=axes)
    x1, x2 = uniform(3, (9, 3)), uniform(4, (2, 3))
    assert_accurate(run(x1, x2), reference.cdist(x1, x2))


def test_takes_every_size_from_a_small_example():
    def everything(x1, x2, mask):
        return cdist(x1, x2), pdist(x2), pdist(x2, 1), *nearest(x1, x2, 3, x2_mask=mask)

    axes = {"input0": {0: "B", 1: "P"}, "input1": {0: "C", 1: "R"}, "input2": {0: "R"}}
    run = to_onnx(
        everything, uniform(1, (2, 2, 9)), uniform(2, (2, 2, 9)), np.ones(2, bool), dynamic_axes=axes
    )
    for kind, (batch1, batch2) in zip(HARD, itertools.cycle([(1, 1), (3, 1), (1, 2)])):
        x1, x2 = hard_rows(kind)
        x1, x2, mask = x1.reshape(batch1, -1, 9), x2.reshape(batch2, -1, 9), uniform(1, 70 // batch2) > -0.8
        matrix, pairs, manhattan, *neighbours = run(x1, x2, mask)
        assert_distances(matrix, reference.cdist(x1, x2))
        assert_distances(pairs, reference.pdist(x2))
        assert_distances(manhattan, reference.pdist(x2, 1))
        assert_neighbours(neighbours, x1, x2, 3, mask)
    assert run(x1[:, :0], x2, mask)[0].shape == (len(x2), 0, x2.shape[1])


@pytest.mark.usefixtures("small_blocks")
def test_knn_graph_takes_any_number_of_points():
    run = to_onnx(
        nearest, *[uniform(1, (8, 3))] * 2, k=4, dynamic_axes={"input0": {0: "N"}, "input1": {0: "N"}}
    )
    few, many = uniform(2, (5, 3)), uniform(3, (5000, 3))
    assert_neighbours(run(few, few), few, few, 4)
    assert_neighbours([found[::25] for found in run(many, many)], many[::25], many, 4)
    with pytest.raises((Fail, InvalidArgument), match="k argument"):
        run(few[:3], few[:3])


def test_export_does_not_depend_on_an_earlier_one():
    x, names = uniform(1, (3, 2)), ["input0", "input1"]
    cell = Call(nearest, k=5, p=1)
    Onnx({"input1": {0: "rows"}}).exported(cell, (x, x), names)
    with pytest.raises(ValueError, match=r"'k' must be in \[1, 3\]"):
        Onnx().exported(cell, (x, x), names)


def to_others(x1, x2):
    return *nearest(x1, x2, p=1, exclude_self=True), softmin(x1, x2, p=1, exclude_self=True)


@pytest.mark.parametrize("kind", ["onnx", "portable"])
@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_a_chunk_of_queries_cannot_exclude_itself(kind, mode):
    x, axes = uniform(1, (3, 2)), {"input0": {0: "P"}, "input1": {0: "R"}}
    with portable():
        run = (Onnx(axes) if kind == "onnx" else Route("shape")).compiled(to_others, x, x)
        assert_identical(run(x, x)[1], want_neighbours(x, x, 1, 1, exclude_self=True)[1])
        distances, indices, soft = run(x[1:], x)
    assert np.isnan(distances).all() and np.isnan(soft).all() and (indices == -1).all()


def test_diagflat_takes_any_number_of_values():
    run, x = (
        to_onnx(diagflat, uniform(1, (4, 3)), offset=2, dynamic_axes={"input0": {0: "rows"}}),
        uniform(2, (6, 3)),
    )
    assert_identical(run(x), reference.diagflat(x, 2))


def test_export_takes_the_portable_route_by_itself(tmp_path):
    x, path = uniform(1, (4, 3)), str(tmp_path / "model.onnx")
    ms.onnx.export(Call(pdist), to_tensor(x), file_name=path, input_names=["x"])
    assert_accurate(onnxruntime.InferenceSession(path).run(None, {"x": x})[0], reference.pdist(x))
