"""Ways to run a function on arrays."""

import importlib
import sys
import tempfile
from contextlib import contextmanager

import mindspore as ms
import onnx
import onnxruntime
import pytest

from mindspore_cdist._ops.composite import sizes
from tests import support

# At sizes that a test can afford: the expansion, several iterations of each loop, and several blocks.
SMALL_LIMITS = {
    "FEWEST_TERMS": 1,
    "FEWEST_FEATURES_IN_FLOAT32": 1,
    "MOST_TERMS": 5000,
    "MOST_CHUNKS": 3,
    "SEARCH_BYTES": 10_000,
}


@contextmanager
def small_limits():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in SMALL_LIMITS.items():
            patch.setattr(sizes, name, value)
        yield


def as_if_large(check, *arguments, **settings):
    """The case `check(route, ...)`, by the algorithms that a route keeps for large calls."""

    def case(route):
        with small_limits():
            check(route, *arguments, **settings)

    return case


class Route:
    """Whichever the device, the mode and portable() choose. `dynamic` is as for `support.make_dynamic`."""

    has_gradients = True

    def __init__(self, dynamic=None):
        self.dynamic, self.kept = dynamic, {}

    def compiled(self, function, *example, **settings):
        """A function of arrays like these."""
        cell = support.Call(function, **settings)
        return lambda *inputs: support.run(cell, *inputs, dynamic=self.dynamic)

    def call(self, function, *inputs, **settings):
        """`function` returns a tensor or a flat tuple of them."""
        key = function, repr(settings), *((x.shape, x.dtype) for x in inputs)
        if key not in self.kept:  # Compiling takes far longer than running.
            self.kept[key] = self.compiled(function, *inputs, **settings)
        return self.kept[key](*inputs)

    def gradients(self, function, *inputs, weights=None, **settings):
        cell = support.Gradients(support.Call(function, **settings))
        cell = cell if self.dynamic else self.kept.setdefault((function, repr(settings)), cell)
        return support.gradients(
            function, *inputs, weights=weights, dynamic=self.dynamic, cell=cell, **settings
        )

    def differentiate(self, function, *inputs, weights, **settings):
        """The results, and the gradients of sum(weights * first result), or None on a route without any.

        One graph computes both, since the gradients' graph holds the results' anyway.
        """
        if not self.has_gradients:
            return self.call(function, *inputs, **settings), None
        if ms.get_context("mode") == ms.PYNATIVE_MODE:  # A call that is not recorded runs other code.
            results = self.call(function, *inputs, **settings)
            return results, self.gradients(function, *inputs, weights=weights, **settings)
        key = function, repr(settings), "with results"
        cell = support.ResultsAndGradients(support.Call(function, **settings), len(inputs))
        cell = cell if self.dynamic else self.kept.setdefault(key, cell)
        return support.gradients(function, *inputs, weights=weights, dynamic=self.dynamic, cell=cell)


def on_onnxruntime(model):
    session = onnxruntime.InferenceSession(model)
    return lambda inputs: session.run(None, inputs)


def on_openvino(model, in_float32=True):
    sys.modules["openvino.tools.ovc"] = None  # Its converter reports each import to its makers.
    core = importlib.import_module("openvino").Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32"} if in_float32 else {}
    compiled = core.compile_model(core.read_model(model), "CPU", settings)
    used = {name for port in compiled.inputs for name in port.names}
    return lambda inputs: compiled({name: inputs[name] for name in used & inputs.keys()}).to_tuple()


def has_float64_ends(model):
    ends = (*model.graph.input, *model.graph.output)
    return any(value.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE for value in ends)


def holds_float64(model):
    """Without an input of it, a float64 can only come from a constant or a cast."""
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    tensors = (*model.graph.initializer, *(each.t for each in attributes))
    dtypes = {tensor.data_type for tensor in tensors} | {each.i for each in attributes if each.name == "to"}
    return onnx.TensorProto.DOUBLE in dtypes


class Onnx(Route):
    """A file that is exported for the call, unless `files` has those of an earlier run of the same case."""

    has_gradients = False

    def __init__(self, dynamic_axes=None, runtime=on_onnxruntime, files=()):
        super().__init__()
        self.dynamic_axes, self.runtime, self.earlier, self.files = dynamic_axes, runtime, iter(files), []

    def exported(self, cell, example, names):
        with tempfile.TemporaryDirectory() as folder:
            path, tensors = f"{folder}/model.onnx", map(support.to_tensor, example)
            ms.onnx.export(cell, *tensors, file_name=path, input_names=names, dynamic_axes=self.dynamic_axes)
            onnx.checker.check_model(path)
            return onnx.load(path)

    def compiled(self, function, *example, **settings):
        names = [f"input{place}" for place in range(len(example))]
        model = next(self.earlier, None) or self.exported(support.Call(function, **settings), example, names)
        self.files.append(model)
        run_file = self.runtime(model.SerializeToString())

        def run(*inputs):
            arrays = [support.to_numpy(x) if isinstance(x, ms.Tensor) else x for x in inputs]
            outputs = run_file(dict(zip(names, arrays)))
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        return run
