"""Networks export to MindIR, with the kernels inside or under portable()."""

from importlib.resources import files
from math import nan

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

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
from tests.mindir import kernels_in
from tests.stored.write import Messages
from tests.support import (
    Call,
    assert_accurate,
    assert_identical,
    run,
    run_python,
    to_tensor,
    uniform,
)
from tests.table.soft_minima import Exact

pytestmark = pytest.mark.cpu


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
def test_portable_mindir_refuses_a_bad_batch_or_cell(tmp_path):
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


@pytest.mark.slow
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
EDGES = {"has_batch", "has_cell"}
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
    "RadiusGraphSize": EDGES | {"k"},
    "RadiusGraph": EDGES | {"k"},
    "EdgeGrad": EDGES,
    "EdgeCurvature": EDGES,
    "PaddedRadiusGraph": EDGES | {"k", "max_edges"},
    "EdgeVectors": EDGES,
    "EdgeVectorsGrad": EDGES,
    "Gather": {"batch_dims", "item_size"},
    "SegmentSum": {"batch_dims", "item_size"},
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

    def soft_gradient(x):
        return ms.grad(soft)(x)

    def lengths(x):
        return radius_graph(x, 1, batch=ms.ops.zeros((5,), ms.int64), cell=x[:3])[1]

    def forces(x):
        return ms.grad(lengths)(x)

    messages = Messages()

    def everything(x):
        return (
            ball_query(x, x, 1, 2, pad_with_first=True)[0],
            farthest_points(x, 2, mask=x[:, 0] > 0),
            ms.grad(forces)(x),
            ms.grad(soft_gradient)(x),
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
            messages(x),
        )

    kernels = to_mindir(Call(everything), tmp_path / "model.mindir", to_tensor(uniform(1, (5, 3))))
    library = files("mindspore_cdist") / "libmindspore_cdist.so"
    assert {kernel["reg_op_name"] for kernel in kernels} == set(ATTRIBUTES)
    assert any("is_tangent" in kernel for kernel in kernels)
    mindspores_own = set(ms.ops.Custom(f"{library}:Cdist", None, None, "aot").attrs)
    mindspores_own |= {"reg_op_name", "multi_output", "input_is_dynamic_shape", "output_is_dynamic_shape"}
    for kernel in kernels:
        symbol = kernel["reg_op_name"]
        assert kernel["func_name"] == f"{library}:{symbol}"
        assert set(kernel) - mindspores_own - {"is_tangent"} == ATTRIBUTES[symbol] | {"mapped", "launch_key"}
