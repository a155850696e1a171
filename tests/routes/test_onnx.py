"""Networks export to ONNX and MindIR under portable(), and to MindIR with the kernels inside."""

import itertools
from importlib.resources import files
from math import inf, nan

import mindspore as ms
import numpy as np
import onnxruntime
import pytest
from mindspore import nn
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from mindspore_cdist import (
    ball_query,
    cdist,
    diagflat,
    farthest_points,
    floor_divide,
    nearest,
    pdist,
    portable,
    radius_graph,
    softmin,
)
from tests import reference
from tests.support import (
    Call,
    assert_accurate,
    assert_identical,
    run,
    run_python,
    to_tensor,
    uniform,
    with_named_tensors,
)
from tests.table.cosines import assert_all_cosines, assert_cosines, cosines, directions
from tests.table.hard_rows import HARD, assert_distances, assert_neighbours, hard_rows
from tests.table.routes import Onnx, Route
from tests.table.searches import OPTIONS, lattice, want_neighbours
from tests.table.soft_minima import SETTINGS, Exact
from tests.transforms.mindir import kernels_in

pytestmark = pytest.mark.cpu


def to_onnx(function, *example, dynamic_axes=None, **settings):
    return Onnx(dynamic_axes).compiled(function, *example, **settings)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("mindspore_cdist._ops.composite.sizes.MOST_TERMS", 16)


def axes_of_size(wanted, inputs):
    return {
        f"input{place}": {axis: f"n{place}{axis}" for axis, size in enumerate(x.shape) if size == wanted}
        for place, x in enumerate(inputs)
        if wanted in x.shape
    }


@pytest.mark.parametrize("name", ["query mask", "few pairs", "everything"])
@pytest.mark.onnx
def test_onnx_options_at_any_size(name, small_parts):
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
@pytest.mark.onnx
def test_onnx_softmin_at_any_size(name, small_parts):
    def inputs(rows):
        return uniform(1, (2, rows, 4)), uniform(2, (rows, 4)), *SETTINGS[name](rows)[0].values()

    tensors, constants = SETTINGS[name](5)
    function = with_named_tensors(softmin, tensors, **constants)
    run = to_onnx(function, *inputs(5), dynamic_axes=axes_of_size(5, inputs(5)))
    for rows in (4, 23):
        Exact(*inputs(rows)[:2], **SETTINGS[name](rows)[0], **constants).assert_values(run(*inputs(rows)))


@pytest.mark.onnx
def test_onnx_cosines_and_padding():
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
@pytest.mark.onnx
def test_onnx_squares_and_cosines_by_differences(dtype):
    def by_differences(x1, x2):
        mode = "donot_use_mm_for_euclid_dist"
        return cdist(x1, x2, 2, mode, squared=True), cdist(x1, x2, 2, mode, metric="cosine")

    x1, x2 = directions(9, 5, dtype, largest_exponent=30)
    x1[6, 1], x2[7, 0] = inf, nan
    squares, cosine = to_onnx(by_differences, x1, x2)(x1, x2)
    assert_accurate(squares, reference.cdist(x1, x2) ** 2)
    assert_cosines(cosine, reference.cosine(x1, x2))


@pytest.mark.onnx
def test_onnx_search_of_no_rows():
    x = uniform(1, (2, 5))
    run = to_onnx(nearest, x, x, k=2, radius=inf, dynamic_axes={"input1": {0: "rows"}})
    assert [part.tolist() for part in run(x, x[:0])] == [[[inf] * 2] * 2, [[-1] * 2] * 2]


@pytest.mark.onnx
def test_onnx_refuses_an_integer_zero_divisor():
    a = np.int32([6, 1])
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        to_onnx(floor_divide, a, a)(a, a * 0)


def query(x1, x2):
    distances, indices = nearest(x1, x2, 2)
    return cdist(x1, x2), pdist(x1), distances, indices


@pytest.mark.onnx
def test_onnx_dynamic_batch():
    x2 = uniform(2, (5, 3))
    run = to_onnx(query, uniform(1, (2, 4, 3)), x2, dynamic_axes={"input0": {0: "batch"}})
    x1 = uniform(3, (7, 4, 3))
    got = run(x1, x2)
    distances, indices = reference.nearest(x1, x2, 2)
    for values, want in zip(got, (reference.cdist(x1, x2), reference.pdist(x1), distances)):
        assert_accurate(values, want)
    assert_identical(got[3], indices)
    assert [values.shape for values in run(x1[:0], x2)] == [(0, 4, 5), (0, 6), (0, 4, 2), (0, 4, 2)]


@pytest.mark.onnx
def test_onnx_cdist_takes_any_rows():
    axes = {"input0": {0: "P"}, "input1": {0: "R"}}
    run = to_onnx(cdist, uniform(1, (4, 3)), uniform(2, (5, 3)), dynamic_axes=axes)
    x1, x2 = uniform(3, (9, 3)), uniform(4, (2, 3))
    assert_accurate(run(x1, x2), reference.cdist(x1, x2))


@pytest.mark.onnx
def test_onnx_takes_every_size_from_a_small_example():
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


@pytest.mark.usefixtures("small_parts")
@pytest.mark.onnx
def test_onnx_knn_graph_takes_any_number_of_points():
    run = to_onnx(
        nearest, *[uniform(1, (8, 3))] * 2, k=4, dynamic_axes={"input0": {0: "N"}, "input1": {0: "N"}}
    )
    few, many = uniform(2, (5, 3)), uniform(3, (5000, 3))
    assert_neighbours(run(few, few), few, few, 4)
    assert_neighbours([found[::25] for found in run(many, many)], many[::25], many, 4)
    with pytest.raises((Fail, InvalidArgument), match="k argument"):
        run(few[:3], few[:3])


@pytest.mark.onnx
def test_onnx_export_does_not_depend_on_an_earlier_one():
    x, names = uniform(1, (3, 2)), ["input0", "input1"]
    cell = Call(nearest, k=5, p=1)
    Onnx({"input1": {0: "rows"}}).exported(cell, (x, x), names)
    with pytest.raises(ValueError, match=r"'k' must be in \[1, 3\]"):
        Onnx().exported(cell, (x, x), names)


def to_others(x1, x2):
    return *nearest(x1, x2, p=1, exclude_self=True), softmin(x1, x2, p=1, exclude_self=True)


@pytest.mark.parametrize(
    "kind", [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("onnx", "portable")]
)
@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_a_chunk_of_queries_cannot_exclude_itself(kind, mode):
    x, axes = uniform(1, (3, 2)), {"input0": {0: "P"}, "input1": {0: "R"}}
    with portable():
        run = (Onnx(axes) if kind == "onnx" else Route("shape")).compiled(to_others, x, x)
        assert_identical(run(x, x)[1], want_neighbours(x, x, 1, 1, exclude_self=True)[1])
        distances, indices, soft = run(x[1:], x)
    assert np.isnan(distances).all() and np.isnan(soft).all() and (indices == -1).all()


@pytest.mark.onnx
def test_onnx_diagflat_takes_any_number_of_values():
    run, x = (
        to_onnx(diagflat, uniform(1, (4, 3)), offset=2, dynamic_axes={"input0": {0: "rows"}}),
        uniform(2, (6, 3)),
    )
    assert_identical(run(x), reference.diagflat(x, 2))


@pytest.mark.portable
@pytest.mark.onnx
def test_onnx_export_takes_the_portable_route_by_itself(tmp_path):
    x, path = uniform(1, (4, 3)), str(tmp_path / "model.onnx")
    ms.onnx.export(Call(pdist), to_tensor(x), file_name=path, input_names=["x"])
    assert_accurate(onnxruntime.InferenceSession(path).run(None, {"x": x})[0], reference.pdist(x))


class Network(nn.Cell):
    def __init__(self, codebook):
        super().__init__()
        self.codebook = ms.Parameter(to_tensor(codebook))

    def construct(self, x):
        distances, indices = nearest(x, self.codebook, 2)
        return (
            cdist(x, self.codebook, 1.7),
            pdist(x),
            distances,
            softmin(x, self.codebook, 0.3),
            indices,
            diagflat(x, 1),
            floor_divide(x, 0.25),
        )


def to_mindir(network, path, *inputs):
    ms.export(network, *inputs, file_name=str(path), file_format="MINDIR")
    return kernels_in(path)


@pytest.mark.portable
def test_portable_mindir_of_a_branch_holds_no_kernel(tmp_path):
    def branching(x):
        if x.sum() > 0:
            return cdist(x, x, 1)
        return cdist(x, x * 2, 1)

    with portable():
        ms.export(
            Call(branching),
            to_tensor(uniform(1, (3, 2))),
            file_name=str(tmp_path / "net"),
            file_format="MINDIR",
        )
    assert b"libmindspore_cdist" not in (tmp_path / "net.mindir").read_bytes()


@pytest.mark.portable
def test_portable_mindir_refuses_a_bad_graph(tmp_path):
    def lengths(x, cell, batch):
        return radius_graph(x, 1.5, cell=cell, batch=batch)[1]

    def loaded(*inputs):
        return run(nn.GraphCell(ms.load(str(tmp_path / "net.mindir"))), *inputs)

    x, cell, batch = np.float32([[0], [1], [2]]), np.float32([[9]]), np.int32([0, 0, 1])
    with portable():
        to_mindir(Call(lengths), tmp_path / "net.mindir", *map(to_tensor, (x, cell, batch)))
    assert loaded(x, cell, batch).tolist() == [1, 1]
    for inputs in (x, cell, batch[::-1]), (x, cell * nan, batch):
        with pytest.raises(RuntimeError, match="Gather"):
            loaded(*inputs)


LOADER = """
import sys

sys.modules["mindspore_cdist"] = None  # It cannot be imported.
import mindspore as ms
import numpy as np

ms.set_context(mode=ms.GRAPH_MODE)
for name in sys.argv[1:]:
    outputs = ms.nn.GraphCell(ms.load(f"{name}.mindir"))(ms.Tensor(np.load("x.npy")))
    np.savez(name, *[output.asnumpy() for output in outputs])
    print("libmindspore_cdist" in open("/proc/self/maps").read())
"""


@pytest.mark.subprocess
def test_mindir_runs_in_a_process_without_this_package(tmp_path):
    x, codebook = uniform(1, (4, 3), np.float64), uniform(2, (5, 3), np.float64)
    network, inputs = (
        Network(codebook),
        {"static": to_tensor(x), "dynamic": ms.Tensor(shape=[None, 3], dtype=ms.float64)},
    )
    # One Cell for both routes, in both orders: MindSpore keeps the graph of an earlier export.
    assert to_mindir(network, tmp_path / "kernels-static.mindir", inputs["static"])
    with portable():
        for kind, tensor in inputs.items():
            assert not to_mindir(network, tmp_path / f"portable-{kind}.mindir", tensor)
    assert to_mindir(network, tmp_path / "kernels-dynamic.mindir", inputs["dynamic"])

    np.save(tmp_path / "x.npy", x)
    names = ["portable-static", "portable-dynamic", "kernels-static", "kernels-dynamic"]
    has_library = run_python("-c", LOADER, *names, cwd=tmp_path).split()
    assert has_library == ["False", "False", "True", "True"]

    distances, indices = reference.nearest(x, codebook, 2)
    for name in names:
        got = list(np.load(tmp_path / f"{name}.npz").values())
        for values, want in zip(got, (reference.cdist(x, codebook, 1.7), reference.pdist(x), distances)):
            assert_accurate(values, want)
        Exact(x, codebook, 0.3).assert_values(got[3])
        for values, want in zip(got[4:], (indices, reference.diagflat(x, 1), x // 0.25)):
            assert_identical(values, want)


METRIC = {"p", "squared", "y_dtype", "item_size"}
DERIVATIVE = {"p", "squared", "pairs"}
SOFTMIN = {"cosine", "exclude_self", "has_bias"}
GRAPH = {"has_batch", "has_cell"}
# Exported files hold these names, so none may change.
ATTRIBUTES = {
    "Cdist": METRIC | {"dot"},
    "Pdist": METRIC,
    "Nearest": METRIC | {"k"},
    "NearestAmong": METRIC | {"k", "cosine", "largest", "exclude_self", "has_radius"},
    "Softmin": METRIC | SOFTMIN,
    "SoftminGrad": METRIC | SOFTMIN,
    "DiagFlat": {"offset", "item_size"},
    "DiagFlatGrad": {"offset", "item_size"},
    "FloorDiv": {"compute_dtype", "result_dtype", "y_dtype", "in_place"},
    "DistanceGrad": DERIVATIVE,
    "DistanceTangent": DERIVATIVE,
    "DistanceCurvature": DERIVATIVE,
    "BallQuery": METRIC | {"k", "has_radius", "pad_with_first"},
    "FarthestPoints": METRIC | {"k", "has_mask"},
    "RadiusGraphSize": GRAPH | {"k"},
    "RadiusGraph": GRAPH | {"k"},
    "EdgeGrad": GRAPH,
    "EdgeCurvature": GRAPH,
    "SoftminTangent": METRIC | SOFTMIN,
    "SoftminCurvature": METRIC | SOFTMIN,
}


def test_mindir_names_are_pinned(tmp_path):
    def distances(x):
        return pdist(x)

    def matrix(x):
        return diagflat(x)

    def soft(x):
        return softmin(x, x, bias=x[:, 0], metric="cosine", exclude_self=True)

    def first(x):
        return ms.grad(distances)(x)

    def soft_slopes(x):
        return ms.grad(soft)(x)

    def lengths(x):
        return radius_graph(x, 1, batch=ms.ops.zeros((4,), ms.int64), cell=x[:3])[1]

    def forces(x):
        return ms.grad(lengths)(x)

    def everything(x):
        return (
            ball_query(x, x, 1, 2, pad_with_first=True)[0],
            farthest_points(x, 2, mask=x[:, 0] > 0),
            ms.grad(forces)(x),
            ms.grad(soft_slopes)(x),
            cdist(x, x, metric="dot"),
            pdist(x),
            nearest(x, x)[0],
            nearest(x, x, metric="cosine", exclude_self=True, radius=1, largest=True)[0],
            diagflat(x),
            floor_divide(x, x),
            first(x),
            ms.grad(matrix)(x),
            ms.grad(soft)(x),
            ms.grad(first)(x),
        )

    kernels = to_mindir(Call(everything), tmp_path / "model.mindir", to_tensor(uniform(1, (4, 3))))
    library = files("mindspore_cdist") / "libmindspore_cdist.so"
    assert {kernel["reg_op_name"] for kernel in kernels} == set(ATTRIBUTES)
    mindspores_own = set(ms.ops.Custom(f"{library}:Cdist", None, None, "aot").attrs)
    mindspores_own |= {"reg_op_name", "multi_output", "input_is_dynamic_shape", "output_is_dynamic_shape"}
    for kernel in kernels:
        symbol = kernel["reg_op_name"]
        assert kernel["func_name"] == f"{library}:{symbol}"
        assert set(kernel) - mindspores_own == ATTRIBUTES[symbol] | {"mapped", "launch_key"}
