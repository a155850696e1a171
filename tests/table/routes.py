"""Ways to run a function on arrays."""

import tempfile
from contextlib import contextmanager

import mindspore as ms
import onnx
import onnxruntime
import pytest

from mindspore_cdist._ops.composite import sizes
from tests import support

# At sizes that a test can afford: the product route, several turns in each loop, and several parts.
SMALL_LIMITS = {"FEWEST_TERMS": 1, "MOST_TERMS": 5000, "SEARCH_BYTES": 10_000}


@contextmanager
def small_limits():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in SMALL_LIMITS.items():
            patch.setattr(sizes, name, value)
        yield


def as_if_large(check, *arguments, **settings):
    """The case `check(route, ...)`, on the ways that a route keeps for large calls."""

    def case(route):
        with small_limits():
            check(route, *arguments, **settings)

    return case


class Route:
    """Whichever the device, the mode and portable() choose. `dynamic` is as for `support.make_dynamic`."""

    has_gradients = True

    def __init__(self, dynamic=None):
        self.dynamic = dynamic

    def compiled(self, function, *example, **settings):
        """A function of arrays like these."""
        cell = support.Call(function, **settings)
        return lambda *inputs: support.run(cell, *inputs, dynamic=self.dynamic)

    def call(self, function, *inputs, **settings):
        """`function` returns a tensor or a flat tuple of them."""
        return self.compiled(function, *inputs, **settings)(*inputs)

    def gradients(self, function, *inputs, **settings):
        return support.gradients(function, *inputs, dynamic=self.dynamic, **settings)


class Onnx(Route):
    """A file that is exported for the call, on onnxruntime."""

    has_gradients = False

    def __init__(self, dynamic_axes=None):
        self.dynamic_axes = dynamic_axes

    def compiled(self, function, *example, **settings):
        names = [f"input{place}" for place in range(len(example))]
        cell, tensors = support.Call(function, **settings), map(support.to_tensor, example)
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/model.onnx"
            ms.onnx.export(cell, *tensors, file_name=path, input_names=names, dynamic_axes=self.dynamic_axes)
            onnx.checker.check_model(path)
            session = onnxruntime.InferenceSession(path)

        def run(*inputs):
            arrays = [support.to_numpy(x) if isinstance(x, ms.Tensor) else x for x in inputs]
            outputs = session.run(None, dict(zip(names, arrays)))
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        return run
