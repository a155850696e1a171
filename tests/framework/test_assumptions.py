"""One test for each thing that ops/framework assumes about MindSpore. On a new version, run these first.

The lock round dispatch is tested in tests/kernels, Aclnn in tests/ascend, and the ONNX nodes in tests/routes.
"""

import pickle
import threading
from fractions import Fraction

import mindspore as ms
import numpy as np
import pytest
from mindspore import mint, nn, ops

from mindspore_cdist._infer.tensor import Opaque, TensorSpec
from mindspore_cdist._ops.framework import (
    branches,
    callers,
    compiler,
    context,
    copies,
    custom,
    custom_vjp,
    device,
    mindir,
    patch_points,
    primitives,
    pynative,
    scalar,
    version,
)
from mindspore_cdist._ops.framework.amp import mixed_precision
from mindspore_cdist._ops.framework.overwrite import overwrite
from tests.support import Call, gradients, make_dynamic

pytestmark = [pytest.mark.cpu, pytest.mark.every_version]

X = ms.Tensor([[1.0, 2.0], [3.0, 4.0]])


def noting(fact):
    """A function of a tensor, and the list of what `fact()` gave whenever that ran or was compiled."""
    seen = []

    @ops.constexpr(reuse_result=False)
    def note():
        seen.append(fact())

    def function(x):
        note()
        return (x * x).sum()

    return function, seen


class Trained(Call):
    def __init__(self, function):
        super().__init__(function)
        self.weight = ms.Parameter(X.copy())

    def construct(self, x):
        return self.function(x * self.weight).sum()


def test_export_is_known_from_the_frames(tmp_path):
    function, seen = noting(callers.export)
    cell = Call(function)
    cell(X)
    ms.export(cell, X, file_name=str(tmp_path / "net"), file_format="MINDIR")
    assert (seen[0], seen[-1]) == (None, (cell, "mindir"))


def test_an_export_is_never_reused(tmp_path):
    function, seen = noting(context.of_graph)
    cell = Call(function)
    for _ in range(2):
        seen.clear()
        ms.export(cell, X, file_name=str(tmp_path / "net"), file_format="MINDIR")
        assert seen
    assert b"mindspore_cdist" not in pickle.dumps(cell.compile_cache)


def test_a_branch_has_the_context_of_its_graph(tmp_path):
    function, seen = noting(lambda: (context.of_graph(), callers.waiting_thread()))

    def branching(x):
        if x.sum() > 0:
            return function(x)
        return function(x * 2)

    with context.portable():
        ms.export(Call(branching), X, file_name=str(tmp_path / "net"), file_format="MINDIR")
    assert set(seen) == {
        (context.Context("portable", "CPU", is_eager=False, export="mindir"), threading.get_ident())
    }


def test_second_derivative_is_known_from_the_frames():
    function, seen = noting(callers.is_second_derivative)

    def first(x):
        return ms.grad(function)(x)

    function(X), first(X), ms.grad(Call(function))(X), ms.grad(first)(X)
    net = Trained(first)
    nn.TrainOneStepCell(net, nn.SGD(net.trainable_params()))(X)
    assert seen == [False, False, False, True, True]


def test_derivative_is_known_from_the_frames():
    function, seen = noting(callers.is_derivative_inside_trace)
    function(X), ms.grad(function)(X), ops.GradOperation()(function)(X)
    assert seen == [False, True, True]


def test_dynamic_cell_is_known_from_the_frames():
    function, seen = noting(callers.is_in_dynamic_cell)
    Call(function)(X), make_dynamic(Call(function), (X,), "shape")(X)
    assert seen == [False, True]


def test_device_and_backend():
    function, seen = noting(device.is_compiling_for_ge)
    ms.jit(function, backend="ms_backend")(X)
    assert (device.device_target(), set(seen)) == ("CPU", {False})
    assert isinstance(device.ascend_chip(), str)


def test_is_differentiated():
    seen = [pynative.is_differentiated(X)]

    def function(x):
        seen.extend([pynative.is_differentiated(None, x), pynative.is_differentiated(ops.ones(2))])
        return x

    ms.grad(function)(X.copy())
    assert seen == [False, True, False]


def test_linked_gradients_change_no_value():
    def first(a, b):
        return pynative.with_linked_gradients(a, None, b)[0]

    assert first(X, -X).tolist() == X.tolist()
    assert [by.sum().item() for by in ms.grad(first, (0, 1))(X.copy(), -X)] == [4, 0]


def test_a_rule_replaces_the_gradient(mode):
    def product(a, b, *unused):
        return a * b

    def rule(a, b, picks, mask, scalar, side, y, dy):
        return y + dy, None, None, None, None, None

    with_rule = custom_vjp.CustomVjp(context.of_eager_call(), product, lambda _: rule)

    def function(a, b):
        return with_rule(a, b, None, None, None, None)

    x = np.float32([[2, 3]])
    for mapped in (function, ms.vmap(function)):
        assert [each.tolist() for each in gradients(mapped, x, x)] == [[[5, 10]], [[0, 0]]]


def test_the_data_steers_a_graph_except_under_vmap():
    def negate(x):
        return -x

    def keep(x):
        return x

    def steered(x):
        return branches.branch(x[:1] > 2, negate, keep, x)

    assert [ms.jit(steered)(row).tolist() for row in X] == [[1, 2], [-3, -4]]
    assert ms.vmap(steered)(X).tolist() == X.tolist()


@pytest.mark.parametrize("dtype", [ms.float32, ms.bfloat16])
def test_a_copy_has_its_own_memory_and_a_gradient(dtype):
    x = ms.Tensor(X.tolist(), dtype)
    copy = copies.copier("CPU")(x)
    pynative.wait_for_queue()
    x.asnumpy().view("u1").fill(0)
    assert copy.float().tolist() == X.tolist()
    assert ms.grad(copies.copier("CPU"))(x).float().tolist() == [[1, 1], [1, 1]]


def test_mixed_precision_can_be_suspended():
    def dtypes(x):
        with pynative.without_mixed_precision():
            inside = ops.matmul(X, X).dtype
        return inside, ops.matmul(X, X).dtype

    assert Call(dtypes).to_float(ms.float16)(X) == (ms.float32, ms.float16)
    assert ms.amp.auto_mixed_precision(Call(dtypes), "auto")(X) == (ms.float32, ms.float16)


def test_a_library_call_infers_in_cpp_with_static_and_dynamic_launches():
    kernel = custom.LibraryCall("DiagFlat", 1, offset=1, item_size=4, mapped=0)
    assert kernel.launch(X).shape == (5, 5)
    with pynative.dynamic_launches():
        assert kernel.launch(X[0]).tolist() == [[0, 1, 0], [0, 0, 2], [0, 0, 0]]


def test_a_compile_time_call_sees_shapes_and_constants():
    seen = []

    class Probe(compiler.CompileTimeCall):
        def in_graph(self, *nodes):
            seen.append(tuple(map(compiler.describe_node, (*nodes[:-1], *compiler.members_of(nodes[-1])))))
            return 3

    probe = Probe("Probe")

    def function(x, variable):
        return x * probe(x, 0.5, None, variable, (x, 0.5, None, variable))

    assert ms.jit(function)(X, ms.mutable(1)).tolist() == (X * 3).tolist()
    assert seen[-1] == (TensorSpec((2, 2), ms.float32), 0.5, None, Opaque("a variable Int64")) * 2


def test_a_graph_inlines_the_function_of_an_inlined_call():
    class Negated(compiler.InlinedCall):
        def __call__(self, x):
            raise AssertionError

    def negate(x):
        return -x

    negated = Negated("Negated", negate)

    def function(x):
        return negated(x)

    assert ms.jit(function)(X).tolist() == (-X).tolist()


SCALE = 2


@compiler.entry_point
@compiler.public
def scaled(x, factor):
    return x * SCALE * scalar.as_tensor(factor)


def test_a_public_function_compiles_with_its_own_globals_and_at_each_call():
    def function(x):
        return scaled(x, 2.0**-30), scaled(x, 2.0**-29)

    assert [y.item() for y in ms.jit(function)(ms.Tensor(1.0, ms.float64))] == [2.0**-29, 2.0**-28]
    with pytest.raises(pickle.PicklingError, match=r"mindspore_cdist\b"):
        pickle.dumps(scaled)


class Scaled(nn.Cell):
    def construct(self, x):
        y = scaled(x, 1)
        return y


def test_level_o1_leaves_an_entry_point_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The rewriter saves the network's new source there.
    assert ms.amp.auto_mixed_precision(Scaled(), "O1")(X).tolist() == (X * 2).tolist()


def test_bytecode_capture_compiles_an_entry_point_whole():
    def function(x):
        return scaled(x, 1)

    assert ms.jit(function, capture_mode="bytecode", fullgraph=True)(X).tolist() == (X * 2).tolist()


def test_no_trace_is_running():
    assert not compiler.is_tracing()  # tests/transforms has the traces, which need a stack of their own.


def test_an_unrounded_constant_keeps_its_digits():
    exact = scalar.unrounded(1000.1)

    def function(x):
        return x * scalar.as_tensor(exact)

    assert exact == Fraction(1000.1)
    assert ms.jit(function)(ms.Tensor(1.0, ms.float64)).item() == 1000.1


def test_level_auto_widens_the_operands(mode):
    def first(x):
        return mixed_precision(x, x)[0].dtype == ms.float32

    half = X.astype(ms.float16)
    assert not Call(first)(half)
    assert ms.amp.auto_mixed_precision(Call(first), "auto")(half)


@pytest.mark.parametrize("mode", ["graph"], indirect=True)
def test_a_graph_adds_bfloat16_gradients(mode):
    def twice(x):
        return ops.cast(x, ms.float32), ops.cast(x, ms.float64)

    assert Call(ms.grad(twice))(X.astype(ms.bfloat16)).float().tolist() == [[2, 2], [2, 2]]


def test_a_write_through_a_view_reaches_its_base_and_is_counted():
    base = ops.zeros((2, 2))
    before = base._version
    overwrite(base[:, 1], ms.Tensor([1.0, 2.0]))
    assert base.tolist() == [[0, 1], [0, 2]]
    assert base._version > before or version.VERSION < (2, 10)


def test_unpublished_primitives():
    assert [piece.shape for piece in primitives.split_into_copies(X, 1, 0)] == [(1, 2)] * 2
    assert primitives.contiguous(mint.transpose(X, 0, 1)).is_contiguous()
    assert primitives.stock_floor_divide(X, 2).tolist() == [[0, 1], [1, 2]]
    assert primitives.inplace_floor_divide.name == "InplaceFloorDivide"


def test_every_patch_point_exists():
    points = patch_points.for_cdist(0, 0) + patch_points.for_pdist(0) + patch_points.for_diagflat(0)
    assert all(hasattr(owner, name) for owner, name, _ in points + patch_points.for_floor_divide(0, 0, 0))


def test_a_mindir_file_names_the_library_in_known_attributes(tmp_path):
    kernel = custom.LibraryCall("DiagFlat", 1, offset=0, item_size=4, mapped=0)
    ms.export(Call(kernel), X, file_name=str(tmp_path / "net"), file_format="MINDIR")
    here, stored = custom.LIBRARY.encode(), (tmp_path / "net.mindir").read_bytes()
    (tmp_path / "moved").write_bytes(stored.replace(here, b"/X" + here[2:]))
    model = mindir.read_model(tmp_path / "moved")
    assert mindir.point_at_this_library(model)
    assert b"/X" + here[2:] not in model.SerializeToString()
