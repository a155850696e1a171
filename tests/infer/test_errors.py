"""Bad arguments get a short error in MindSpore's words, and leave nothing broken behind."""

import re
from fractions import Fraction
from math import inf, nan

import mindspore as ms
import numpy as np
import pytest

from mindspore_cdist import (
    Cdist,
    Pdist,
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
    segment_sum,
    softmin,
)
from tests import reference
from tests.support import (
    assert_accurate,
    assert_identical,
    call,
    run_python,
    to_numpy,
    to_tensor,
    uniform,
)

X1, X2 = uniform(1, (2, 3)), uniform(2, (4, 3))


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def masked(x1, x2, mask):
    return nearest(x1, x2, x2_mask=mask)


def name_of(function):
    return "Nearest" if function is masked else function.__name__.title().replace("_", "")


# Function, inputs, settings, exception, and what the message must mention.
BAD_CALLS = {
    "rank 1": (cdist, [X1, zeros(3)], {}, ValueError, "rank of 'x2'.*1"),
    "rank 9": (pdist, [zeros(*[1] * 9)], {}, ValueError, "rank of 'input'.*9"),
    "features": (cdist, [X1, zeros(4, 7)], {}, ValueError, "3 and 7"),
    "batch": (cdist, [zeros(2, 1, 3), zeros(5, 1, 3)], {}, ValueError, r"\(2,\) and \(5,\)"),
    "integers": (cdist, [zeros(2, 3, dtype=np.int32)] * 2, {}, TypeError, "'x1'.*[Ii]nt32"),
    "complex": (cdist, [zeros(2, 3, dtype=np.complex64)] * 2, {}, TypeError, "'x1'.*[Cc]omplex64"),
    "mixed dtypes": (cdist, [X1, X2.astype(np.float64)], {}, TypeError, "[Ff]loat32 and [Ff]loat64"),
    "negative p": (cdist, [X1, X2], {"p": -1}, ValueError, "'p'.*-1"),
    "p of -inf": (cdist, [X1, X2], {"p": -inf}, ValueError, "'p'.*-inf"),
    "p of NaN": (cdist, [X1, X2], {"p": nan}, ValueError, "'p'.*nan"),
    "string p": (cdist, [X1, X2], {"p": "2"}, TypeError, "'p'.*str"),
    "bool p": (cdist, [X1, X2], {"p": True}, TypeError, "'p'.*bool"),
    "list p": (cdist, [X1, X2], {"p": [2.0]}, TypeError, "'p'"),
    "tensor p": (cdist, [X1, X2, zeros()], {}, TypeError, "'p'.*Tensor"),
    "compute mode": (cdist, [X1, X2], {"compute_mode": "fast"}, ValueError, "'compute_mode'.*fast"),
    "squared with p=1": (cdist, [X1, X2], {"p": 1, "squared": True}, ValueError, "'p'.*'squared'.*1"),
    "string squared": (cdist, [X1, X2], {"squared": "no"}, TypeError, "'squared'.*str"),
    "integer out_dtype": (cdist, [X1, X2], {"out_dtype": ms.int32}, TypeError, "'out_dtype'.*[Ii]nt32"),
    "string out_dtype": (cdist, [X1, X2], {"out_dtype": "float32"}, TypeError, "'out_dtype'"),
    "a metric as p": (cdist, [X1, X2], {"p": "cosine"}, TypeError, "'p'.*str. Pass metric=.cosine. instead"),
    **{
        name: (nearest, [X1, X2], {"metric": name}, ValueError, f"'metric'.*{name}'. Pass {cure}")
        for name, cure in {
            "euclidean": "p=2",
            "l2": "p=2",
            "sqeuclidean": "squared=True",
            "cityblock": "p=1",
        }.items()
    },
    "a batch of clouds": (
        radius_graph,
        [zeros(2, 4, 3)],
        {"radius": 1},
        ValueError,
        r"x.reshape\(B \* N, M\) and batch=",
    ),
    "pdist of integers": (pdist, [zeros(2, 3, dtype=np.int64)], {}, TypeError, "'input'.*[Ii]nt64"),
    "pdist with negative p": (pdist, [X1], {"p": -0.5}, ValueError, "'p'.*-0.5"),
    "nearest of mixed dtypes": (nearest, [X1.astype(np.float16), X2], {}, TypeError, "[Ff]loat16 and"),
    "nearest with p of NaN": (nearest, [X1, X2], {"p": nan}, ValueError, "'p'.*nan"),
    "nearest squared with p=3": (nearest, [X1, X2], {"p": 3, "squared": True}, ValueError, "'squared'.*3"),
    "empty x2": (nearest, [X1, zeros(0, 3)], {}, ValueError, r"'x2' must have at least one row.*\(0, 3\)"),
    "k of 0": (nearest, [X1, X2], {"k": 0}, ValueError, "'k'.*0"),
    "negative k": (nearest, [X1, X2], {"k": -1}, ValueError, "'k'.*-1"),
    "k above the rows": (nearest, [X1, X2], {"k": 5}, ValueError, "'k'.*4.*5"),
    "float k": (nearest, [X1, X2], {"k": 2.0}, TypeError, "'k'.*float"),
    "bool k": (nearest, [X1, X2], {"k": True}, TypeError, "'k'.*bool"),
    "short mask": (masked, [X1, X2, zeros(3, dtype=bool)], {}, ValueError, "'x2_mask'.*4.*3"),
    "float mask": (masked, [X1, X2, zeros(4)], {}, TypeError, "'x2_mask'.*[Ff]loat32"),
}


def assert_next_call_works():
    assert_accurate(to_numpy(cdist(to_tensor(X1), to_tensor(X2))), reference.cdist(X1, X2))


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_call(name, mode):
    function, inputs, settings, exception, mention = BAD_CALLS[name]
    with pytest.raises(exception, match=f"For '{name_of(function)}', .*{mention}") as caught:
        call(function, *inputs, **settings)
    if mode == "pynative":  # The compiler appends its own traceback.
        assert len(str(caught.value)) < 250
    assert_next_call_works()


ROWS, CLOUDS, EYE = {"x1": zeros(3, 2), "x2": zeros(4, 2)}, zeros(2, 5, 3), np.eye(3)
GOOD_ARGUMENTS = {
    nearest: ROWS,
    softmin: ROWS,
    ball_query: {**ROWS, "radius": 1, "k": 2},
    farthest_points: {"x": CLOUDS, "k": 2},
    radius_graph: {"x": zeros(3, 3), "radius": 1},
    gather: {"x": zeros(3, 3), "indices": zeros(2, dtype=int)},
    segment_sum: {"values": zeros(2, 3), "indices": zeros(2, dtype=int), "count": 1},
    edge_vectors: {"x": zeros(3, 3), "edges": zeros(2, 4, dtype=int)},
}
POSITIVE = "'temperature' must be positive and finite, but got"
# For each function: the arguments that replace good ones, the exception, and a part of its message.
# fmt: off
BAD_ARGUMENTS = {
    nearest: [
        ({"mask": zeros(3, 4)}, TypeError, "the dtype of 'mask' must be Bool, but got Float32."),
        ({"mask": [True]}, TypeError, "'mask' must be a Tensor, but got list."),
        ({"mask": zeros(3, dtype=bool)}, ValueError, "'mask' must broadcast to (3, 4), but got (3,)."),
        ({"exclude_self": True}, ValueError, "needs as many rows in 'x1' as in 'x2', but got 3 and 4."),
        ({"exclude_self": 1}, TypeError, "'exclude_self' must be a bool, but got int."),
        ({"largest": None}, TypeError, "'largest' must be a bool, but got NoneType."),
        ({"radius": -1}, ValueError, "'radius' must be in [0, inf], but got -1."),
        ({"radius": nan}, ValueError, "'radius' must be in [0, inf], but got nan."),
        ({"radius": np.array(-1.0)}, ValueError, "'radius' must be in [0, inf], but got -1.0."),
        ({"radius": zeros(2)}, ValueError, "'radius' must broadcast to (3,), but got (2,)."),
        ({"radius": zeros(2), "x1": CLOUDS, "x2": CLOUDS}, ValueError, "'radius' must broadcast to (2, 5)"),
        ({"radius": np.array(1)}, TypeError, "the dtype of 'radius' must be a float, but got Int64."),
        ({"radius": "1"}, TypeError, "'radius' must be a number or a Tensor, but got str."),
        ({"metric": "l3"}, ValueError, "'metric' must be in ('minkowski', 'cosine', 'dot'), but got 'l3'."),
        ({"k": 5, "largest": True}, ValueError, "but got 5. Pass radius=inf to have empty places padded."),
        *(({"metric": name, "p": 1}, ValueError, f"'p' must be 2 when 'metric' is '{name}', but got 1.")
          for name in ("cosine", "dot")),
        *(({"metric": name, "squared": True}, ValueError, f"must be False when 'metric' is '{name}', but got")
          for name in ("cosine", "dot")),
        *(({"metric": "dot", "radius": radius}, ValueError, "'radius' must be in [-inf, inf], but got nan.")
          for radius in (nan, np.array(nan))),
    ],
    softmin: [
        *(({"temperature": value}, ValueError, f"{POSITIVE} {value}.") for value in (0, nan, inf)),
        ({"temperature": np.array(-1.0)}, ValueError, f"{POSITIVE} -1.0."),
        ({"temperature": zeros(3)}, ValueError, "'temperature' must be a scalar, but got shape (3,)."),
        ({"temperature": None}, TypeError, "'temperature' must be a number or a Tensor, but got NoneType."),
        ({"bias": zeros(3)}, ValueError, "'bias' must broadcast to (4,), but got (3,)."),
        ({"bias": zeros(3, 4)}, ValueError, "'bias' must broadcast to (4,), but got (3, 4)."),
        ({"bias": zeros(4, dtype=np.int32)}, TypeError, "Float32 or Float64, but got Int32."),
        ({"bias": 0.5}, TypeError, "'bias' must be a Tensor, but got float."),
        ({"mask": zeros(3, dtype=bool)}, ValueError, "'mask' must broadcast to (3, 4), but got (3,)."),
        ({"exclude_self": True}, ValueError, "as many rows in 'x1' as in 'x2', but got 3 and 4."),
    ],
    ball_query: [
        ({"radius": None}, TypeError, "'radius' must be a number"),
        ({"radius": np.array([1, nan, 1])}, ValueError, "'radius' must be in"),
        ({"k": 0}, ValueError, "'k' must be in"),
    ],
    farthest_points: [
        ({"k": 6}, ValueError, "'k' must be in [1, 5], the rows of 'x', but got 6. Pass a mask"),
        ({"k": 2.0}, TypeError, "'k' must be an int"),
        ({"start": 5}, ValueError, "'start' must be in [0, 5), but got 5"),
        ({"start": np.array([0, -1])}, ValueError, "'start' must be in [0, 5), but got -1"),
        ({"start": np.array([0, 1, 2])}, ValueError, "'start' must broadcast to (2,)"),
        ({"start": np.array(1.0)}, TypeError, "'start' must be an integer"),
        ({"metric": "dot"}, ValueError, "'metric' must be a distance"),
    ],
    radius_graph: [
        ({"x": CLOUDS}, ValueError, "the rank of 'x' must be 2"),
        ({"radius": -1}, ValueError, "'radius' must be in"),
        ({"radius": inf, "cell": EYE}, ValueError, "with a 'cell'"),
        ({"batch": zeros(3)}, TypeError, "'batch' must be an integer"),
        ({"batch": zeros(2, dtype=int)}, ValueError, "'batch' must have shape"),
        ({"cell": EYE[None]}, ValueError, "'cell' must be"),
        ({"x": zeros(3, 4), "cell": np.eye(4)}, ValueError, "1 to 3 features"),
        ({"max_neighbours": 0}, ValueError, "'max_neighbours' must be in"),
        ({"max_edges": 0}, ValueError, "'max_edges' must be in"),
        ({"max_edges": 9.0}, TypeError, "'max_edges' must be an int"),
        ({"max_edges": 5}, ValueError, "there are 6 edges, but 'max_edges' is 5."),
        ({"mask": zeros(3)}, TypeError, "'mask' must be Bool"),
        ({"mask": zeros(1, dtype=bool)}, ValueError, "'mask' must have shape (3,)"),
    ],
    gather: [
        ({"indices": np.int32([0, 3])}, ValueError, "every index must be -1 or in [0, 3), but got 3."),
        ({"indices": [0]}, TypeError, "'indices' must be a Tensor"),
        ({"x": zeros(3, dtype=np.complex64)}, TypeError, "a float, an integer or Bool"),
        ({"batch_dims": -1}, ValueError, "'batch_dims' must be in [0, 1]"),
        ({"indices": zeros(*[1] * 8, dtype=int)}, ValueError, "the rank of the output must be at most 8"),
    ],
    segment_sum: [
        ({"indices": np.int32([0, -2])}, ValueError, "every index must be -1 or in [0, 1), but got -2."),
        ({"count": -1}, ValueError, "'count' must be in"),
        ({"count": np.array(1)}, TypeError, "'count' must be an int, but got Tensor"),
    ],
    edge_vectors: [
        ({"cell": EYE}, ValueError, "'shifts' and 'cell' must be given together"),
        ({"edges": np.int64([[0], [3]])}, ValueError, "in [0, 3), but got 3."),
    ],
}
# fmt: on


def as_tensors(arguments):
    return {name: to_tensor(value) for name, value in arguments.items()}


@pytest.mark.parametrize(
    ("function", "arguments", "error", "text"),
    [(each, *row) for each in BAD_ARGUMENTS for row in BAD_ARGUMENTS[each]],
)
def test_bad_argument(function, arguments, error, text):
    with pytest.raises(error, match=f"^For '{name_of(function)}', .*{re.escape(text)}"):
        function(**as_tensors({**GOOD_ARGUMENTS[function], **arguments}))


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("function", "name", "value", "text"),
    [
        (nearest, "radius", -2.0, "'radius' must be in [0, inf], but got -2."),
        (softmin, "temperature", -2.0, f"{POSITIVE} -2."),
        (farthest_points, "start", [0, 9], "'start' must be in [0, 5), but got 9"),
    ],
)
@pytest.mark.slow
def test_a_static_graph_refuses_a_bad_value_when_it_runs(function, name, value, text):
    with pytest.raises(RuntimeError, match=re.escape(text)):
        to_numpy(ms.jit(function)(**as_tensors({**GOOD_ARGUMENTS[function], name: np.array(value)})))


@pytest.mark.parametrize("dtype", [np.float64, np.dtype(np.float64), "float64"], ids=repr)
def test_a_foreign_dtype_is_translated(dtype):
    for function in (cdist, floor_divide):
        with pytest.raises(TypeError, match=r"'out_dtype' .*float64\. Pass mindspore\.float64 instead\."):
            function(to_tensor(X1), to_tensor(X1), out_dtype=dtype)


WIDE = uniform(3, (4, 3), np.float64, 50)
# Each takes a constant that a graph would round, and has a reference.
WITH_A_CONSTANT = {
    "other": (floor_divide, [1.7e9 + 1e5 * WIDE], lambda x, c: x // c),
    "p": (pdist, [WIDE], reference.pdist),
    "temperature": (softmin, [WIDE, -WIDE], lambda a, b, c: reference.softmin(reference.cdist(a, b), c)[0]),
    "radius": (nearest, [np.zeros((1, 1)), np.full((1, 1), 60.1)], lambda a, b, c: b),
}


@pytest.mark.cpu
@pytest.mark.parametrize("mode", ["graph"], indirect=True)
@pytest.mark.parametrize("name", WITH_A_CONSTANT)
def test_a_graph_refuses_a_rounded_constant_and_takes_a_fraction(name, mode):
    function, inputs, exact = WITH_A_CONSTANT[name]
    with pytest.raises(ValueError, match=rf"'{name}' needs all its digits.* 60\.1\. .*Fraction"):
        call(function, *inputs, **{name: 60.1})
    for value in (Fraction(60.1), 60.5, 2.0**40):
        got = call(function, *inputs, **{name: value})
        assert_accurate(got[0] if name == "radius" else got, exact(*inputs, float(value)))


@pytest.mark.cpu
def test_float32_distances_take_a_rounded_constant(mode):
    assert_identical(call(nearest, X1, X2, radius=60.1)[1], reference.nearest(X1, X2)[1])


def test_the_wording():
    with pytest.raises(ValueError) as caught:
        call(cdist, zeros(2, 3), zeros(4, 7))
    assert (
        str(caught.value)
        == "For 'Cdist', the last dimensions of 'x1' and 'x2' must be equal, but got 3 and 7."
    )


@pytest.mark.parametrize("value", [X1, X1.tolist(), 1.0, None], ids=lambda value: type(value).__name__)
def test_not_a_tensor(value):
    x = to_tensor(X1)
    calls = [(cdist, (value, x), "x1"), (cdist, (x, value), "x2"), (pdist, (value,), "input")]
    for function, inputs, name in [*calls, (nearest, (x, value), "x2")]:
        with pytest.raises(TypeError, match=f"For '{name_of(function)}', .*'{name}'.*{type(value).__name__}"):
            function(*inputs)
    assert_next_call_works()


def test_a_foreign_tensor_is_named_with_its_package():
    foreign = type("Tensor", (), {"__module__": "torch"})()
    with pytest.raises(TypeError, match=r"'x1' must be a Tensor, but got torch\.Tensor\."):
        cdist(foreign, to_tensor(X2))


@pytest.mark.parametrize("shape", [[None, 3], None], ids=str)
def test_a_placeholder_is_refused_outside_a_graph(shape, route):
    placeholder, x = ms.Tensor(shape=shape, dtype=ms.float32), to_tensor(X1)
    for function, others in [(cdist, [x]), (nearest, [x]), (floor_divide, [x]), (pdist, []), (diagflat, [])]:
        with pytest.raises(ValueError, match=r"a tensor must hold values, but got one of dynamic shape"):
            function(placeholder, *others)
    assert_next_call_works()


UNKNOWN_SET = """
import mindspore as ms, mindspore_cdist as mc
try:
    mc.pdist(ms.ops.ones((2, 2)))
except ValueError as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.cpu
def test_unknown_instruction_set():
    output = run_python("-c", UNKNOWN_SET, env={"MINDSPORE_CDIST_ISA": "avx3"})
    assert "MINDSPORE_CDIST_ISA must be baseline, avx2, avx512 or neon, but got 'avx3'." in output


@pytest.mark.parametrize("name", ["mask", "x2_mask"])
def test_array_as_mask(name):
    with pytest.raises(TypeError, match=rf"For 'Nearest', '{name}' must be a Tensor, but got numpy\.ndarray"):
        nearest(to_tensor(X1), to_tensor(X2), **{name: np.ones(4, bool)})


@pytest.mark.parametrize(
    ("good", "bad"), [({"k": 1}, {"k": True}), ({"k": 2}, {"k": 2.0}), ({"p": 1}, {"p": True})], ids=str
)
def test_a_good_call_does_not_excuse_an_equal_bad_one(good, bad):
    """1, 1.0 and True are the same key to a cache."""
    call(nearest, X1, X2, **good)
    with pytest.raises(TypeError, match="For 'Nearest'"):
        call(nearest, X1, X2, **bad)


@pytest.mark.parametrize("operator", [Cdist, Pdist])
@pytest.mark.parametrize(("p", "exception"), [(-1.0, ValueError), (nan, ValueError), ("2", TypeError)])
def test_operator_object_checks_p_when_built(operator, p, exception):
    with pytest.raises(exception, match=f"For '{operator.__name__}', .*'p'"):
        operator(p)


# Rows without features make an output of any size from inputs that take no memory.
TOO_LARGE = {
    "cdist": (cdist, [(2**20, 1), (2**20, 1)], {}),
    "cdist past int64": (cdist, [(2**40, 0), (2**40, 0)], {}),
    "cdist batch": (cdist, [(2**20, 1, 1, 1), (2**20, 1, 1)], {}),
    "pdist": (pdist, [(2**21, 1)], {}),
    "pdist past int64": (pdist, [(2**40, 0)], {}),
    "nearest": (nearest, [(2**20, 1), (2**20, 1)], {"k": 2**20}),
}


@pytest.mark.cpu
@pytest.mark.parametrize("name", TOO_LARGE)
def test_output_larger_than_memory(name, mode):
    function, shapes, settings = TOO_LARGE[name]
    with pytest.raises(ValueError, match=rf"For '{name_of(function)}', .* must fit in .*, but got .*\d"):
        call(function, *(zeros(*shape) for shape in shapes), **settings)
    assert_next_call_works()


# Few rows, because MindSpore waits for three seconds whenever a running graph fails.
@pytest.mark.cpu
@pytest.mark.parametrize(
    ("function", "inputs", "dynamic", "text"),
    [
        (cdist, [X1, zeros(4, 7)], "shape", "the last dimensions .* must be equal, but got 3 and 7."),
        (pdist, [zeros(2**21, 1)], "shape", "the output must fit .* which needs 8192.0 GiB."),
        (nearest, [X1, zeros(3)], "rank", r"the rank of 'x2' must be in \[2, 8\], but got 1."),
    ],
    ids=["features", "memory", "rank"],
)
def test_dynamic_shapes_are_checked_at_run_time(function, inputs, dynamic, text, mode):
    with pytest.raises(ValueError if mode == "pynative" else RuntimeError, match=text):
        call(function, *inputs, dynamic=dynamic)
    assert_accurate(call(cdist, X1, X2, dynamic=dynamic), reference.cdist(X1, X2))
