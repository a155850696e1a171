"""ONNX files on runtimes that narrow a MatMul, and on rows whose products would cancel."""

import numpy as np
import onnx
import pytest
from mindspore import Tensor, ops
from onnx import helper, numpy_helper

from mindspore_cdist import ball_query, cdist, nearest, pdist, softmin
from tests import reference
from tests.support import assert_close
from tests.table.hard_rows import HARD, hard_rows
from tests.table.routes import Onnx, on_onnxruntime, on_openvino, small_limits

pytestmark = [pytest.mark.cpu, pytest.mark.onnx]


def narrowed(bits):
    """onnxruntime, with each MatMul's operands rounded to so many bits."""

    def runtime(file):
        model, nodes = onnx.load_from_string(file), []
        model.graph.initializer.append(numpy_helper.from_array(np.float32(2 ** (24 - bits) + 1), "splitter"))
        for node in model.graph.node:
            for side in (0, 1) if node.op_type == "MatMul" else ():
                given, name = node.input[side], f"narrow{len(nodes)}"
                nodes += [
                    helper.make_node("Mul", [given, "splitter"], [name + "a"]),
                    helper.make_node("Sub", [name + "a", given], [name + "b"]),
                    helper.make_node("Sub", [name + "a", name + "b"], [name]),
                ]
                node.input[side] = name
            nodes.append(node)
        graph = model.graph
        graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
        return on_onnxruntime(model.SerializeToString())

    return runtime


def on_default_openvino(file):
    return on_openvino(file, in_float32=False)


def scattered_rows(random, features):
    """Two sets that mix usual rows with short, long and zero ones, and with close copies."""
    rows = random.normal(size=(120, features))
    rows = (rows, abs(rows), rows[:, :1] + 0 * rows, rows * random.lognormal(0, 2, features))[
        random.integers(4)
    ]
    is_unusual = random.random((120, 1)) < random.choice([0.05, 0.3, 1])
    rows = (
        rows
        * np.where(is_unusual, 10 ** random.uniform(-8, 2, (120, 1)), 1)
        * (random.random((120, 1)) > 0.1)
    )
    rows[60:] = rows[:60] * (1 + random.normal(size=(60, features)) * 10 ** random.uniform(-3, 0, (60, 1)))
    rows = (rows + random.choice([0, 0, 0.01, 30])) * 10 ** random.uniform(-6, 6)
    return np.split(random.permutation(rows).astype(np.float32), 2)


RUNTIMES = {
    "float32": (on_onnxruntime, 1e-5),
    "openvino in float32": (on_openvino, 1e-5),
    "tf32": (narrowed(11), 1e-3),
    "bfloat16": (narrowed(8), 1e-2),
    "openvino": (on_default_openvino, 1e-2),
}


def exported(function, *example, dynamic_axes=None, **settings):
    """From a runtime to a function that runs the one file there."""
    first = Onnx(dynamic_axes)
    first.compiled(function, *example, **settings)
    return lambda runtime: Onnx(runtime=runtime, files=first.files).compiled(function, *example, **settings)


def assert_within(got, want, tolerance, note):
    assert_close(got, want, atol=tolerance * np.abs(want), note=note)


@pytest.mark.parametrize(("features", "squared"), [(2, False), (48, True)])
def test_scattered_rows(features, squared):
    random = np.random.default_rng(features)
    on = exported(cdist, *scattered_rows(random, features), squared=squared)
    sets = [scattered_rows(random, features) for _ in range(40)]
    wanted = [reference.cdist(*rows) ** (1 + squared) for rows in sets]
    for name, (runtime, tolerance) in RUNTIMES.items():
        run = on(runtime)
        for rows, want in zip(sets, wanted):
            assert_within(run(*rows), want, tolerance, name)


def test_hard_rows_in_dynamic_batches():
    example = np.ones((2, 2, 9), np.float32)
    with small_limits():
        on = exported(
            cdist, example, example[0], dynamic_axes={"input0": {0: "B", 1: "P"}, "input1": {0: "R"}}
        )
    for name, (runtime, tolerance) in RUNTIMES.items():
        run = on(runtime)
        for kind in HARD:
            x1, x2 = hard_rows(kind)
            x1 = x1.reshape(3, -1, 9)
            assert_within(run(x1, x2), reference.cdist(x1, x2), tolerance, f"{name}, {kind}")


def features_of(rows, seed):
    """As after a ReLU, in a few clusters."""
    random = np.random.default_rng(seed)
    centres = np.random.default_rng(0).normal(size=(4, 24))
    return np.float32(
        np.maximum(centres[random.integers(4, size=rows)] + random.normal(0, 0.2, (rows, 24)), 0)
    )


X1, X2, RADIUS = features_of(30, 1), features_of(50, 2), 1.0


def euclidean_operators(x1, x2):
    others = pdist(x2), cdist(x1, x2, metric="cosine"), softmin(x1, x2, 0.01)
    return *others, *nearest(x1, x2, 3), *ball_query(x1, x2, RADIUS, 3)


def test_operators_on_narrow_products():
    on, matrix = exported(euclidean_operators, X1, X2), reference.cdist(X1, X2)
    for name, (runtime, tolerance) in RUNTIMES.items():
        pairs, cosines, soft, distances, indices, in_ball, places, counts = on(runtime)(X1, X2)
        assert_within(pairs, reference.pdist(X2), tolerance, name)
        assert_within(cosines, reference.cosine(X1, X2), tolerance, name)
        assert_within(soft, -0.01 * np.logaddexp.reduce(-matrix / 0.01, -1), tolerance, name)
        assert_within(distances, np.sort(matrix)[:, :3], tolerance, name)
        assert_within(distances, np.take_along_axis(matrix, indices, -1), tolerance, name)
        assert_within(
            in_ball, np.where(places < 0, np.inf, np.take_along_axis(matrix, places, -1)), tolerance, name
        )
        fewest, most = ((matrix <= RADIUS * (1 + side * tolerance)).sum(-1) for side in (-1, 1))
        assert ((fewest <= counts) & (counts <= most)).all(), name

    pairs, cosines, soft, distances, _, in_ball, places, counts = on(narrowed(7))(X1, X2)
    assert all(np.isnan(values).all() for values in (pairs, cosines, soft, distances, in_ball))
    assert (places == -1).all() and (counts == -1).all()


def inner_products(x1, x2):
    return cdist(x1, x2, metric="dot"), nearest(x1, x2, 3, metric="dot", radius=0.0)[0]


def test_inner_products_are_right_or_nan():
    x1, x2 = X1.copy(), X2.copy()
    x1[0] = x2[0] = 1.0664 * np.eye(24)[0]  # Each rounding to bfloat16 lowers their product.
    on, want = exported(inner_products, x1, x2), -np.float64(x1) @ np.float64(x2).T
    for name, (runtime, tolerance) in RUNTIMES.items():
        matrix, distances = on(runtime)(x1, x2)
        if not (name == "openvino" and np.isnan(matrix).all() and np.isnan(distances).all()):
            assert_within(matrix, want, tolerance, name)
            assert_within(distances, np.sort(want)[:, :3], tolerance, name)
    assert all(np.isnan(values).all() for values in on(narrowed(4))(x1, x2))


CODEBOOK, IDENTITY = Tensor(X2), Tensor(np.eye(len(X2), dtype=np.float32))


def before_a_layer(x):
    return ops.MatMul()(cdist(x, CODEBOOK), IDENTITY)


def test_on_default_openvino_before_a_layer():
    """Where it uses bfloat16, it narrows every node that leads only to a MatMul, but folds constants."""
    x = X2 * np.float32(1.01)
    got = exported(before_a_layer, x)(on_default_openvino)(x)
    if not np.isnan(got).all():
        assert_within(got, reference.cdist(x, X2), 1e-2, "openvino")
