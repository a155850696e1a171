"""The tests that every operator shares. tests/table/operators.py lists the operators."""

import copy
import itertools
import pickle
from functools import partial

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

import mindspore_cdist as mc
from tests import reference
from tests.support import (
    FLOATS,
    Call,
    ResultsAndGradients,
    assert_accurate,
    assert_close,
    call,
    make_dynamic,
    run,
    to_tensor,
    transposed_view,
    uniform,
)
from tests.table import losses
from tests.table.operators import OPERATORS

pytestmark = pytest.mark.cpu

each_operator = pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)


def test_every_public_operator_is_in_both_tables():
    others = {"floor_divide_", "is_patched", "load", "patch", "patched", "portable", "unpatch", "distributed"}
    public = {name for name in mc.__all__ if name[0].islower()} - others
    assert public <= OPERATORS.keys() & {name for names in losses.LOSSES for name in names.split(" and ")}


@each_operator
def test_shapes(operator, mode):
    """All in one graph, which must keep its calls apart."""
    calls, function = [operator.inputs(shapes) for shapes in operator.shapes], operator.call
    count = len(calls[0])

    def of_each(*inputs):
        return [function(*inputs[i : i + count]) for i in range(0, len(inputs), count)]

    for got, inputs in zip(call(of_each, *itertools.chain(*calls)), calls):
        operator.check(got, *inputs)


@each_operator
@pytest.mark.parametrize(("dynamic", "dtype"), [("shape", np.float32), *(("rank", each) for each in FLOATS)])
def test_one_graph_serves_every_shape(operator, dynamic, dtype, mode):
    example = operator.inputs(operator.shapes[0], dtype)
    cell = make_dynamic(Call(operator.call), example, dynamic)
    for inputs in (operator.inputs(shapes, dtype) for shapes in operator.shapes):
        if dynamic == "rank" or [x.ndim for x in inputs] == [x.ndim for x in example]:
            operator.check(run(cell, *inputs), *inputs)


VIEWS = {
    "transposed": transposed_view,
    "offset": lambda x: to_tensor(np.stack([np.zeros_like(x), x]))[1],
    "strided": lambda x: to_tensor(np.stack([x, np.zeros_like(x)], -1))[..., 0],
}


@each_operator
def test_views(operator, mode):
    inputs, cell = operator.inputs(operator.shapes[0]), Call(operator.call)
    for view in VIEWS.values():
        operator.check(run(cell, *(view(x) if x.ndim else x for x in inputs)), *inputs)
    repeated = [to_tensor(x[:1]).broadcast_to(x.shape) if x.ndim else to_tensor(x) for x in inputs]
    operator.check(run(cell, *repeated), *(np.broadcast_to(x[:1], x.shape) if x.ndim else x for x in inputs))


@each_operator
def test_jit(operator):
    inputs = operator.inputs(operator.shapes[0])
    operator.check(run(ms.jit(operator.call), *inputs), *inputs)


@pytest.mark.parametrize(
    ("name", "axes"), [(name, axes) for name, each in OPERATORS.items() for axes in each.mapped_axes], ids=str
)
def test_vmap(name, axes, route):
    operator = OPERATORS[name]
    dtype, tolerance = operator.mapped_as
    entries = [operator.inputs(operator.shapes[0], dtype, seed) for seed in (0, 5)]
    entries[1] = [own if axis == 0 else shared for shared, own, axis in zip(*entries, axes)]
    given = [np.stack(both) if axis == 0 else both[0] for *both, axis in zip(*entries, axes)]
    if operator.exact_gradients:
        cell = ResultsAndGradients(Call(operator.call), len(given))
        if (route, name, axes) == ("portable", "nearest with a radius", (None, None, None, 0)):
            with pytest.raises(TypeError, match="Gather"):  # As docs/routes.md says.
                call(ms.vmap(cell, (None, *axes)), np.ones((), dtype), *given)
            return
        results, gradients = call(ms.vmap(cell, (None, *axes)), np.ones((), dtype), *given)
    else:
        results, gradients = call(ms.vmap(Call(operator.call).construct, axes), *given), ()
    for entry, inputs in enumerate(entries):
        own = tuple(each[entry] for each in results) if isinstance(results, tuple) else results[entry]
        operator.check(own, *inputs)
        for got, want in zip(gradients, operator.exact_gradients(*inputs) if gradients else ()):
            assert_close(np.asarray(got[entry]), np.asarray(want), atol=tolerance)


# A class, its arguments, the number of its operands, and its reference.
OBJECTS = [
    (mc.Cdist, {}, 2, reference.cdist),
    (mc.Cdist, {"p": 1}, 2, partial(reference.cdist, p=1)),
    (mc.Pdist, {}, 1, reference.pdist),
    (mc.Pdist, {"p": 3.0}, 1, partial(reference.pdist, p=3)),
    (mc.DiagFlat, {}, 1, reference.diagflat),
    (mc.DiagFlat, {"diagonal": -1}, 1, partial(reference.diagflat, offset=-1)),
    (mc.FloorDiv, {}, 2, reference.floor_divide),
]


class WithObjects(nn.Cell):
    def __init__(self, kind, arguments):
        super().__init__()
        self.kind, self.arguments, self.built_before = kind, arguments, kind(**arguments)

    def construct(self, *inputs):
        return self.built_before(*inputs), self.kind(**self.arguments)(*inputs)


@pytest.mark.parametrize(("kind", "arguments", "count", "exact"), OBJECTS)
def test_operator_object(kind, arguments, count, exact, mode):
    inputs = (uniform(1, (2, 5, 4)), uniform(2, (5, 4)))[:count]
    for got in run(pickle.loads(pickle.dumps(copy.deepcopy(WithObjects(kind, arguments)))), *inputs):
        assert_accurate(got, exact(*inputs))
