"""One table of shapes, dtypes and errors, which inference in Python and in C++ must both give.

The public functions run Python's rule first, so C++ is reached by compiling the bare kernel.
"""

import re

import mindspore as ms
import numpy as np
import pytest
from mindspore import ops
from mindspore.common.initializer import Zero

import mindspore_cdist as mc
from mindspore_cdist._infer.filter import FilterOptions
from mindspore_cdist._infer.metric import MetricOptions
from mindspore_cdist._infer.tensor import TensorSpec, check_fits_memory
from mindspore_cdist._ops import (
    ball_query,
    cdist,
    diagflat,
    edge_vectors,
    farthest_points,
    floor_divide,
    gather,
    nearest,
    pdist,
    radius_graph,
    softmin,
)
from tests.support import Call, run

pytestmark = pytest.mark.cpu

K, OFFSET = 3, -2
ANY, ANY_RANK = -1, (-2,)
RANK_8, RANK_9 = (1,) * 8, (1,) * 9


def nearest_rule(x1, x2, x2_mask=None, mask=None, radius=None):
    """With a radius, it also excludes each row itself."""
    return nearest.infer.nearest(
        x1, x2, K, False, MetricOptions(), FilterOptions(x2_mask, mask, radius is not None, radius)
    )


def ball_rule(x1, x2, x2_mask, mask, radius):
    return ball_query.infer.ball_query(
        x1, x2, K, False, MetricOptions(), FilterOptions(x2_mask, mask, False, radius)
    )


def sampling_rule(x, mask, start):
    return farthest_points.infer.farthest_points(x, K, start, mask, MetricOptions())


def softmin_rule(x1, x2, x2_mask, mask, temperature, bias):
    return softmin.infer.softmin(x1, x2, temperature, bias, MetricOptions(), FilterOptions(x2_mask, mask))


def radius_graph_rule(x, cell, batch, radius):
    return radius_graph.infer.radius_graph(x, radius, batch, cell, None, None, None)


def vectors_rule(x, cell, batch, edges, shifts):
    return edge_vectors.infer.edge_vectors(x, edges, shifts, cell, batch)


# Each operator's module, and its Python rule with all but the tensors filled in.
OPERATORS = {
    "Cdist": (cdist, lambda x1, x2: cdist.infer.cdist(x1, x2, "use_mm_for_euclid_dist", MetricOptions())),
    "Pdist": (pdist, lambda x: pdist.infer.pdist(x, MetricOptions())),
    "Nearest": (nearest, nearest_rule),
    "BallQuery": (ball_query, ball_rule),
    "FarthestPoints": (farthest_points, sampling_rule),
    "Softmin": (softmin, softmin_rule),
    "RadiusGraph": (radius_graph, radius_graph_rule),
    "EdgeVectors": (edge_vectors, vectors_rule),
    "Gather": (gather, lambda x, indices: gather.infer.gather(x, indices, 1)),
    "SegmentSum": (gather, lambda values, indices: gather.infer.segment_sum(values, indices, K, 1)),
    "DiagFlat": (diagflat, lambda x: diagflat.infer.diagflat(x, OFFSET)),
    "FloorDiv": (floor_divide, lambda a, b: floor_divide.infer.floor_divide(a, b, None)),
}
USUAL_DTYPES = (ms.float32, ms.float32, ms.bool_, ms.bool_, ms.float32, ms.float32)

LAST = "the last dimensions of 'x1' and 'x2' must be equal, but got"
BATCH = "the batch dimensions of 'x1' and 'x2' must broadcast, but got"

FLOAT = "must be BFloat16, Float16, Float32 or Float64, but got"
HINT = "Pass radius=inf to have empty places padded."
FLAG, INDEX = TensorSpec((), ms.bool_), TensorSpec((), ms.int64)
SCALAR = "must be a scalar, but got shape"
CELL = "'cell' must be [M, M], or with 'batch' [G, M, M], for M = 2, but got"
MEMORY = "GiB of memory, but got shape"


def system(x=(4, 2), cell=(2, 2), batch=(4,), radius=()):
    return [
        x,
        cell,
        TensorSpec(batch, ms.int64),
        radius if isinstance(radius, TensorSpec) else TensorSpec(radius, ms.float32),
    ]


def at(*shape):
    return TensorSpec(shape, ms.int64)


def edge_list(edges=(2, 7), shifts=(7, 2), **atoms):
    return [*system(**atoms)[:3], at(*edges), TensorSpec(shifts, ms.int32)]


# The operator; its inputs, as shapes in the usual dtype or in full; the output's shape, or the error's end.
TABLE = [
    ("Cdist", [(2, 3), (4, 3)], (2, 4)),
    ("Cdist", [(2, 3), (5, 4, 3)], (5, 2, 4)),
    ("Cdist", [(6, 1, 2, 3), (5, 4, 3)], (6, 5, 2, 4)),
    ("Cdist", [RANK_8, (2, 1)], (*RANK_8[:-1], 2)),
    ("Cdist", [(0, 2, 3), (1, 4, 3)], (0, 2, 4)),
    ("Cdist", [(2, 0), (0, 0)], (2, 0)),
    ("Cdist", [(ANY, 3), (4, ANY)], (ANY, 4)),
    ("Cdist", [(ANY, ANY, 1, 2, 3), (5, 1, ANY, ANY, 3)], (5, ANY, ANY, 2, ANY)),
    ("Cdist", [(ANY, 2, 3), (ANY, 4, 3)], (ANY, 2, 4)),
    ("Cdist", [(0, 2, 3), (ANY, 4, 3)], (0, 2, 4)),
    ("Cdist", [(2, 3), ANY_RANK], ANY_RANK),
    ("Cdist", [(3,), (4, 3)], "the rank of 'x1' must be in [2, 8], but got 1."),
    ("Cdist", [(2, 3), ()], "the rank of 'x2' must be in [2, 8], but got 0."),
    ("Cdist", [RANK_9, (1, 1)], "the rank of 'x1' must be in [2, 8], but got 9."),
    ("Cdist", [(2, 3), (4, 7)], f"{LAST} 3 and 7."),
    ("Cdist", [(2, 1), (4, 7)], f"{LAST} 1 and 7."),
    ("Cdist", [(0, 3), (4, 0)], f"{LAST} 3 and 0."),
    ("Cdist", [(2, 4, 3), (5, 3, 4, 3)], f"{BATCH} (2,) and (5, 3)."),
    ("Cdist", [(0, 4, 3), (2, 4, 3)], f"{BATCH} (0,) and (2,)."),
    ("Cdist", [(ANY, 3), (ANY, 7)], f"{LAST} 3 and 7."),
    ("Cdist", [(3,), ANY_RANK], "the rank of 'x1' must be in [2, 8], but got 1."),
    ("Cdist", [(2**25, 1), (2**25, 1)], f"{MEMORY} (33554432, 33554432), which needs 4194304.0 GiB."),
    ("Cdist", [TensorSpec((2, 3), ms.bfloat16)] * 2, (2, 2)),
    ("Cdist", [TensorSpec((2, 3), ms.float64)] * 2, (2, 2)),
    ("Cdist", [TensorSpec((2, 3), ms.int32), (2, 3)], f"the dtype of 'x1' {FLOAT} Int32."),
    ("Cdist", [(2, 3), TensorSpec((2, 3), ms.float16)], "must be equal, but got Float32 and Float16."),
    ("Pdist", [(5, 3)], (10,)),
    ("Pdist", [(2, 3, 4, 0)], (2, 3, 6)),
    ("Pdist", [(1, 3)], (0,)),
    ("Pdist", [(0, 3)], (0,)),
    ("Pdist", [(ANY, 5, ANY)], (ANY, 10)),
    ("Pdist", [(2, ANY, 3)], (2, ANY)),
    ("Pdist", [(ANY, 2**17 + 1, 3)], (ANY, 2**33 + 2**16)),
    ("Pdist", [ANY_RANK], ANY_RANK),
    ("Pdist", [(3,)], "the rank of 'input' must be in [2, 8], but got 1."),
    ("Pdist", [RANK_9], "the rank of 'input' must be in [2, 8], but got 9."),
    ("Pdist", [TensorSpec((2, 3), ms.uint8)], f"the dtype of 'input' {FLOAT} UInt8."),
    ("Pdist", [(2**40, 0)], "1099511627776 rows."),
    ("Nearest", [(2, 5), (3, 5)], (2, K)),
    ("Nearest", [(2, 5), (3, 5), (3,)], (2, K)),
    ("Nearest", [(6, 1, 2, 5), (7, 4, 5), (6, 1, 1)], (6, 7, 2, K)),
    ("Nearest", [(0, 5), (4, 5), ()], (0, K)),
    ("Nearest", [(ANY, 2, 5), (ANY, 5), (ANY,)], (ANY, 2, K)),
    ("Nearest", [(2, 5), (4, 5), ANY_RANK], (2, K)),
    ("Nearest", [ANY_RANK, (4, 5), (4,)], ANY_RANK),
    ("Nearest", [(5,), (4, 5), (4,)], "the rank of 'x1' must be in [2, 8], but got 1."),
    ("Nearest", [(2, 5), (4, 6), (4,)], f"{LAST} 5 and 6."),
    ("Nearest", [(2, 2, 5), (3, 4, 5), (4,)], f"{BATCH} (2,) and (3,)."),
    ("Nearest", [(2, 5), (2, 5)], f"'k' must be in [1, 2], the rows of 'x2', but got 3. {HINT}"),
    ("Nearest", [(2, 5), (2, 5), (2,)], (2, K)),
    ("Nearest", [(2, 5), (0, 5), ()], (2, K)),
    ("Nearest", [(6, 2, 5), (4, 5), (), (6, 2, 1)], (6, 2, K)),
    ("Nearest", [(ANY, 5), (4, 5), (), (ANY, ANY), ()], (ANY, K)),
    ("Nearest", [(2, 5), (4, 5), (), (2,)], "'mask' must broadcast to (2, 4), but got (2,)."),
    ("Nearest", [(2, 5), (4, 5), (), (3, 2, 4)], "'mask' must broadcast to (2, 4), but got (3, 2, 4)."),
    ("Nearest", [(2, 5), (4, 5), (), TensorSpec((4,), ms.int8)], "'mask' must be Bool, but got Int8."),
    ("Nearest", [(2, 5), (4, 5), (), (), ()], "as many rows in 'x1' as in 'x2', but got 2 and 4."),
    ("Nearest", [(2, 5), (0, 5)], f"'x2' must have at least one row, but got shape (0, 5). {HINT}"),
    ("Nearest", [(2, 5), (4, 5), (3,)], "'x2_mask' must broadcast to (4,), but got (3,)."),
    ("Nearest", [(2, 5), (4, 5), (2, 4)], "'x2_mask' must broadcast to (4,), but got (2, 4)."),
    ("Nearest", [(1, 2, 5), (4, 5), (2, 4)], "'x2_mask' must broadcast to (1, 4), but got (2, 4)."),
    ("Nearest", [(2, 5), (4, 5), RANK_9], "the rank of 'x2_mask' must be in [0, 8], but got 9."),
    ("Nearest", [(2, 5), (4, 5), TensorSpec((4,), ms.int8)], "'x2_mask' must be Bool, but got Int8."),
    ("BallQuery", [(6, 2, 5), (1, 5), (), (), (6, 1)], (6, 2, K)),
    ("BallQuery", [(ANY, 5), (0, 5), (), (), (ANY,)], (ANY, K)),
    ("BallQuery", [ANY_RANK, (4, 5), (), (), (2,)], ANY_RANK),
    ("BallQuery", [(2, 5), (4, 5), (), (), (4,)], "'radius' must broadcast to (2,), but got (4,)."),
    ("BallQuery", [(2, 5), (4, 5), (), (), (0,)], "'radius' must broadcast to (2,), but got (0,)."),
    ("BallQuery", [(2, 5), (4, 5), (), (), RANK_9], "the rank of 'radius' must be in [0, 8], but got 9."),
    (
        "BallQuery",
        [(2, 5), (4, 5), (), (), TensorSpec((), ms.int32)],
        "'radius' must be a float, but got Int32.",
    ),
    ("FarthestPoints", [(6, 2, 5), FLAG, TensorSpec((6,), ms.int64)], (6, K)),
    ("FarthestPoints", [(ANY, ANY), FLAG, INDEX], (K,)),
    ("FarthestPoints", [ANY_RANK, FLAG, INDEX], ANY_RANK),
    ("FarthestPoints", [(5,), FLAG, INDEX], "the rank of 'x' must be in [2, 8], but got 1."),
    (
        "FarthestPoints",
        [(4, 5), TensorSpec((5,), ms.bool_), INDEX],
        "'mask' must broadcast to (4,), but got (5,).",
    ),
    (
        "FarthestPoints",
        [(4, 5), FLAG, TensorSpec((4,), ms.int64)],
        "'start' must broadcast to (), but got (4,).",
    ),
    ("Softmin", [(2, 5), (4, 5), (), (), (), ()], (2,)),
    ("Softmin", [(6, 1, 2, 5), (7, 4, 5), (4,), (2, 1), (), (6, 1, 4)], (6, 7, 2)),
    ("Softmin", [(ANY, 2, 5), (ANY, 5), (ANY,), (), (), (ANY, ANY)], (ANY, 2)),
    ("Softmin", [(2, 5), (0, 5), (), (), (), (0,)], (2,)),
    ("Softmin", [ANY_RANK, (4, 5), (), (), (), (4,)], ANY_RANK),
    ("Softmin", [(2, 5), (4, 6), (), (), (), ()], f"{LAST} 5 and 6."),
    ("Softmin", [(2, 5), (4, 5), (), (), (), (2,)], "'bias' must broadcast to (4,), but got (2,)."),
    ("Softmin", [(2, 5), (4, 5), (), (3, 1), (), ()], "'mask' must broadcast to (2, 4), but got (3, 1)."),
    ("Softmin", [(2, 5), (4, 5), (), (), (), TensorSpec((4,), ms.int8)], f"'bias' {FLOAT} Int8."),
    ("Softmin", [(2, 5), (4, 5), (), (), (0,), ()], f"'temperature' {SCALAR} (0,)."),
    ("Softmin", [ANY_RANK, (4, 5), (), (), (1,), ()], f"'temperature' {SCALAR} (1,)."),
    (
        "Softmin",
        [(2, 5), (4, 5), (), (), TensorSpec((), ms.int8), ()],
        "'temperature' must be a float, but got Int8.",
    ),
    ("RadiusGraph", system(), (2, ANY)),
    ("RadiusGraph", system((ANY, ANY), (5, ANY, 3), (ANY,)), (2, ANY)),
    ("RadiusGraph", system(*[ANY_RANK] * 4), (2, ANY)),
    ("RadiusGraph", system(x=(4,)), "the rank of 'x' must be 2, but got 1."),
    ("RadiusGraph", system(x=RANK_9), "the rank of 'x' must be in [0, 8], but got 9."),
    ("RadiusGraph", system(x=(4, 4), cell=(4, 4)), "'x' must have 1 to 3 features, but got 4."),
    ("RadiusGraph", system(cell=(3, 3)), f"{CELL} (3, 3)."),
    ("RadiusGraph", system(cell=()), f"{CELL} ()."),
    ("RadiusGraph", system(batch=(3,)), "'batch' must have shape (4,), but got (3,)."),
    ("RadiusGraph", system(batch=()), "'batch' must have shape (4,), but got ()."),
    ("RadiusGraph", system(radius=(0,)), f"'radius' {SCALAR} (0,)."),
    ("RadiusGraph", system(radius=(1,)), f"'radius' {SCALAR} (1,)."),
    ("RadiusGraph", system(radius=(3,)), f"'radius' {SCALAR} (3,)."),
    ("RadiusGraph", system(radius=TensorSpec((), ms.bool_)), "'radius' must be a float, but got Bool."),
    ("DiagFlat", [()], (3, 3)),
    ("DiagFlat", [(2, 3)], (8, 8)),
    ("DiagFlat", [(2, 0)], (2, 2)),
    ("DiagFlat", [TensorSpec(RANK_8, ms.complex64)], (3, 3)),
    ("DiagFlat", [(2, ANY)], (ANY, ANY)),
    ("DiagFlat", [ANY_RANK], (ANY, ANY)),
    ("DiagFlat", [RANK_9], "the rank of 'input' must be in [0, 8], but got 9."),
    ("DiagFlat", [(2**25 - 2,)], f"{MEMORY} (33554432, 33554432), which needs 4194304.0 GiB."),
    ("DiagFlat", [(2**32,)], "must fit in int64, but got 4294967296 values and offset -2."),
    ("Gather", [(2, 5, 3), at(2, 4, 6)], (2, 4, 6, 3)),
    ("Gather", [(ANY, ANY), at(2, ANY)], (2, ANY)),
    ("Gather", [ANY_RANK, at(2, 4)], ANY_RANK),
    ("Gather", [(3, 5), at(2, 4)], "the batch of 'indices', (2,), and then have rows, but got (3, 5)."),
    ("Gather", [(2,), at(2, 4)], "and then have rows, but got (2,)."),
    ("Gather", [(2, 5), at()], "'batch_dims' must be in [0, 0], the rank of 'indices', but got 1."),
    ("Gather", [(2, 5), (2, 4)], "the dtype of 'indices' must be Int32 or Int64, but got Float32."),
    ("SegmentSum", [(2, 4, 6, 5), at(2, 4, 6)], (2, K, 5)),
    ("SegmentSum", [(ANY, ANY, ANY), at(2, ANY)], (2, K, ANY)),
    ("SegmentSum", [(2, 5, 3), at(2, 4)], "the shape of 'indices', (2, 4), but got (2, 5, 3)."),
    ("SegmentSum", [at(2, 4), at(2, 4)], f"the dtype of 'values' {FLOAT} Int64."),
    ("EdgeVectors", edge_list(), (7, 2)),
    ("EdgeVectors", edge_list((2, ANY), (ANY, ANY), cell=(ANY, 2, 2)), (ANY, 2)),
    ("EdgeVectors", edge_list((7, 2)), "'edges' must be [2, E], but got (7, 2)."),
    ("EdgeVectors", edge_list(shifts=(6, 2)), "'shifts' must have shape (7, 2), but got (6, 2)."),
    ("EdgeVectors", edge_list(cell=(3, 3)), f"{CELL} (3, 3)."),
    ("FloorDiv", [(2, 1, 3), (4, 1)], (2, 4, 3)),
    ("FloorDiv", [(), ()], ()),
    ("FloorDiv", [(0, 1), RANK_8], (*RANK_8[:-2], 0, 1)),
    ("FloorDiv", [(ANY, ANY, 1), (3, 1, ANY)], (3, ANY, ANY)),
    ("FloorDiv", [(2,), ANY_RANK], ANY_RANK),
    ("FloorDiv", [(2, 3), (2,)], "'input' and 'other' must broadcast, but got (2, 3) and (2,)."),
    ("FloorDiv", [(), RANK_9], "the rank of 'other' must be in [0, 8], but got 9."),
    ("FloorDiv", [(2**25, 1), (2**25,)], f"{MEMORY} (33554432, 33554432), which needs 4194304.0 GiB."),
]


def specs(inputs):
    return [
        x if isinstance(x, TensorSpec) else TensorSpec(x, dtype) for x, dtype in zip(inputs, USUAL_DTYPES)
    ]


def in_python(name, inputs):
    _, output = OPERATORS[name][1](*specs(inputs))
    check_fits_memory(name, output)
    return output


def placeholder(shape, dtype):
    """A tensor without storage."""
    if min(shape, default=0) < 0:
        sizes = None if shape == ANY_RANK else [None if size == ANY else size for size in shape]
        return ms.Tensor(shape=sizes, dtype=dtype)
    return ops.zeros(shape, dtype) if 0 in shape else ms.Tensor(shape=shape, dtype=dtype, init=Zero())


class Probe(ops.PrimitiveWithInfer):
    """Records what the compiler has inferred for its input."""

    def __infer__(self, output):
        shape, dtype = output["shape"], output["dtype"]
        if isinstance(dtype, (tuple, list)):  # Python's rule describes the indices of nearest.
            shape, dtype = shape[1], dtype[1]
        self.seen = TensorSpec(tuple(shape), dtype.element_type())
        return {"dtype": None, "shape": None, "value": 0}


def in_cpp(name, inputs, built_for):
    module, rule = OPERATORS[name]
    settings, _ = rule(*specs(built_for))
    kernel, probe = module._cpu(*settings), Probe("Probe")

    if module is gather:
        kernel = kernel[name == "SegmentSum"]
    rest = {"Nearest": (None,) * (5 - len(inputs)), "SegmentSum": (K,)}.get(name, ())

    def probed(*tensors):
        if name == "RadiusGraph":
            return probe(kernel(*tensors[:3], None, tensors[3])[0])
        return probe(kernel(*tensors, *rest))

    Call(probed).compile(*(placeholder(*spec) for spec in specs(inputs)))
    return probe.seen


@pytest.fixture(autouse=True)
def _graph_mode():
    ms.set_context(mode=ms.GRAPH_MODE)
    yield
    ms.set_context(mode=ms.PYNATIVE_MODE)


@pytest.mark.parametrize(("name", "inputs", "want"), TABLE, ids=[f"{row[0]}{row[1]}" for row in TABLE])
def test_python_and_cpp_agree(name, inputs, want):
    if not isinstance(want, str):
        assert in_python(name, inputs).shape == want
        assert in_cpp(name, inputs, built_for=inputs) == in_python(name, inputs)
        return
    with pytest.raises((TypeError, ValueError), match=f"^For '{name}', .*{re.escape(want)}$") as refusal:
        in_python(name, inputs)
    with pytest.raises(RuntimeError, match=re.escape(str(refusal.value))):
        in_cpp(
            name,
            inputs,
            built_for=next(row[1] for row in TABLE if row[0] == name and len(row[1]) == len(inputs)),
        )


X = np.float32([[0, 0], [1, 0], [0, 2]])
NO, TWO = np.zeros(0, np.float32), np.ones(2, np.float32)
EVERY = ms.Tensor(True)
RADII = [np.array(value, np.float32) for value in (-1, np.nan)]


def with_operand(x, a, name):
    if name == "nearest's radius":
        return mc.nearest(x, x, radius=a)
    if name == "ball_query's radius":
        return mc.ball_query(x, x, a, 2)
    if name == "start":
        return mc.farthest_points(x, 2, start=a, mask=EVERY)
    if name == "radius":
        return mc.radius_graph(x, a)[1]
    if name in ("batch", "cell"):
        return mc.radius_graph(x, 1, **{name: a})[1]
    return mc.softmin(x, x, **{name: a})


# Of a wrong shape or value.
OPERANDS = {
    "nearest's radius": [NO, TWO, *RADII],
    "ball_query's radius": [NO, np.float32([1, 1, -1])],
    "radius": [NO, TWO, *RADII],
    "temperature": [NO, TWO, *RADII, np.array(0.0), np.array(np.inf)],
    "bias": [NO, TWO],
    "x2_mask": [NO > 0, TWO > 0],
    "mask": [NO > 0, X > 0],
    "start": [NO.astype(int), np.array(3), np.array(-1)],
    "batch": [NO.astype(int), np.int32([1, 0, 0])],
    "cell": [NO, np.ones((2, 2))],
}


@pytest.mark.slow  # MindSpore waits for three seconds whenever a running graph fails.
@pytest.mark.parametrize(
    ("name", "operand", "x"),
    [*((name, each, X) for name in OPERANDS for each in OPERANDS[name]), ("start", np.array(-1), X[:0])],
)
def test_a_running_graph_refuses_what_pynative_mode_does(name, operand, x):
    """Only the operand is dynamic, so the result's shape may be known without it."""
    cell = Call(with_operand, name=name)
    cell.set_inputs(ms.Tensor(x), placeholder(ANY_RANK, ms.Tensor(operand).dtype))
    with pytest.raises(RuntimeError) as in_graph:
        run(cell, x, operand)
    ms.set_context(mode=ms.PYNATIVE_MODE)
    with pytest.raises(ValueError) as eager:
        run(Call(with_operand, name=name), x, operand)
    assert str(eager.value).removesuffix(".").removesuffix(".0") in str(in_graph.value)
