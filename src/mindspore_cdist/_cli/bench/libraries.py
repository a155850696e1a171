"""Each operation as a user of each library would write it."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np

from . import spatial_peers
from .data import Array
from .library import Library, Results
from .row import OURS, Row


class MindSpore(Library):
    module = "mindspore.ops"
    label = "MindSpore"
    settling_seconds = 0.2  # An idle thread's timer has run out, and it spins for a while.

    def __init__(self, device: str = "CPU") -> None:
        super().__init__()
        self.ms: Any = importlib.import_module("mindspore")
        self.ms.set_device(device)
        self.device = device
        self.weighted_gradients = self.ms.ops.GradOperation(get_all=True, sens_param=True)

    def tensor(self, array: Array, dtype: str) -> Any:
        tensor = self.ms.Tensor(array, None if array.dtype in (bool, int) else getattr(self.ms, dtype))
        return tensor if self.device == "CPU" else tensor.move_to(self.device)

    def wait(self, results: Results) -> None:
        if self.device != "CPU":
            self.ms.runtime.synchronize()
            return
        # On the CPU this shares the tensor's memory.
        for result in results:
            result.asnumpy()

    def array(self, tensor: Any) -> Array:
        return super().array(tensor.asnumpy())

    def cdist(self, row: Row, x1: Any, x2: Any) -> Results:
        return (self.ms.mint.cdist(x1, x2, row.p),)

    def cdist_among_others(self, row: Row, x1: Any, x2: Any) -> Results:
        """One iteration of a loop, with two operators before the distances and two after them."""
        return (self.cdist(row, x1 * 2.0, x2 * 2.0)[0].abs() * 0.5,)

    def cdist_backward(self, row: Row, x1: Any, x2: Any, weights: Any) -> Results:
        return tuple(self.weighted_gradients(lambda a, b: self.cdist(row, a, b)[0])(x1, x2, weights))

    def step_backward(self, row: Row, x1: Any, x2: Any, weights: Any) -> Results:
        """With other operators before the distances and after them, as in a network."""
        _, gradients = self.ms.value_and_grad(
            lambda a, b: (self.cdist(row, a * 1.0, b)[0] * weights).sum(), (0, 1)
        )(x1, x2)
        return tuple(gradients)

    def pdist(self, row: Row, x: Any) -> Results:
        return (self.api.pdist(x, row.p),)

    def floor_divide(self, row: Row, a: Any, b: Any) -> Results:
        return (self.api.floor_divide(a, b),)

    def diagflat(self, row: Row, x: Any) -> Results:
        return (self.api.diagflat(x),)


class MatMul(MindSpore):
    """A yardstick on a device: the matrix product of the same shape."""

    module = "mindspore.mint"
    label = "mint.matmul"
    is_yardstick = True

    def cdist(self, row: Row, x1: Any, x2: Any) -> Results:
        return (self.api.matmul(x1, self.api.transpose(x2, -1, -2)),)

    def nearest(self, row: Row, x1: Any, x2: Any) -> Results:
        return tuple(self.api.topk(self.cdist(row, x1, x2)[0], row.k))


class Ours(MindSpore):
    module = "mindspore_cdist"
    label = OURS

    def cdist(self, row: Row, x1: Any, x2: Any) -> Results:
        return (self.api.cdist(x1, x2, row.p),)

    def cdist_second_derivative(self, row: Row, x1: Any, x2: Any, weights: Any) -> Results:
        def penalty(a: Any, b: Any) -> Any:
            return self.cdist_backward(row, a, b, weights)[0].square().sum()

        return tuple(self.ms.grad(penalty, (0, 1))(x1, x2))

    def nearest(self, row: Row, x1: Any, x2: Any, mask: Any = None, x2_mask: Any = None) -> Results:
        options = {"metric": row.metric, "exclude_self": row.exclude_self, "radius": row.radius}
        return tuple(self.api.nearest(x1, x2, row.k, row.p, mask=mask, x2_mask=x2_mask, **options))

    def ball_query(self, row: Row, x1: Any, x2: Any) -> Results:
        return tuple(self.api.ball_query(x1, x2, row.radius, row.k))

    def farthest_points(self, row: Row, x: Any) -> Results:
        return (self.api.farthest_points(x, row.k),)

    def radius_graph(self, row: Row, x: Any, other: Any = None) -> Results:
        option = {"batch" if row.data == "molecules" else "cell": other}
        max_edges = 44 * len(x) if row.is_padded else None
        edges, distances, shifts = self.api.radius_graph(x, row.radius, max_edges=max_edges, **option)
        return (distances, edges) if shifts is None else (distances, edges, shifts)

    def radius_graph_backward(self, row: Row, x: Any, cell: Any) -> Results:
        return tuple(self.ms.grad(lambda a, b: self.radius_graph(row, a, b)[0], (0, 1))(x, cell))

    def gather_backward(self, row: Row, x: Any, values: Any, indices: Any) -> Results:
        return tuple(self.weighted_gradients(lambda a: self.api.gather(a, indices))(x, values))

    def segment_sum_backward(self, row: Row, x: Any, values: Any, indices: Any) -> Results:
        return tuple(self.weighted_gradients(lambda a: self.api.segment_sum(a, indices, len(x)))(values, x))

    def nearest_backward(self, row: Row, x1: Any, x2: Any, weights: Any) -> Results:
        return tuple(self.weighted_gradients(lambda a, b: self.nearest(row, a, b)[0])(x1, x2, weights))

    def softmin(self, row: Row, x1: Any, x2: Any, bias: Any = None) -> Results:
        return (self.api.softmin(x1, x2, row.temperature, bias=bias, squared=True),)

    def softmin_backward(self, row: Row, x1: Any, x2: Any, weights: Any, bias: Any = None) -> Results:
        return tuple(self.weighted_gradients(lambda a, b: self.softmin(row, a, b, bias)[0])(x1, x2, weights))

    def softmin_second_derivative(self, row: Row, x1: Any, x2: Any, weights: Any) -> Results:
        def penalty(a: Any, b: Any) -> Any:
            return self.softmin_backward(row, a, b, weights)[0].square().sum()

        return tuple(self.ms.grad(penalty, (0, 1))(x1, x2))


class Blocking(Ours):
    """The same calls, with MindSpore's queues turned off."""

    label = "launch_blocking"

    def __init__(self, device: str = "CPU") -> None:
        super().__init__(device)
        self.ms.runtime.launch_blocking()


class PlainSearch(Ours):
    """A yardstick: our search of the same rows, without the row's options."""

    label = "plain search"
    is_yardstick = True

    def nearest(self, row: Row, x1: Any, x2: Any, mask: Any = None, x2_mask: Any = None) -> Results:
        return tuple(self.api.nearest(x1, x2, row.k, row.p))


class ForwardAlone(Ours):
    """A yardstick: the same call without its backward pass."""

    label = "forward alone"
    is_yardstick = True

    def softmin_backward(self, row: Row, x1: Any, x2: Any, weights: Any, bias: Any = None) -> Results:
        return self.softmin(row, x1, x2, bias)

    def radius_graph_backward(self, row: Row, x: Any, cell: Any) -> Results:
        return self.radius_graph(row, x, cell)


class PyTorch(Library):
    module = "torch"
    label = "PyTorch"
    multiplies = True

    def tensor(self, array: Array, dtype: str) -> Any:
        return self.api.from_numpy(array).to(None if array.dtype == int else getattr(self.api, dtype))

    def array(self, tensor: Any) -> Array:
        return super().array(tensor.double().numpy())

    def cdist(self, row: Row, x1: Any, x2: Any) -> Results:
        return (self.api.cdist(x1, x2, row.p),)

    def cdist_backward(self, row: Row, x1: Any, x2: Any, weights: Any) -> Results:
        inputs = (x1.requires_grad_(), x2.requires_grad_())
        return tuple(self.api.autograd.grad(self.api.cdist(*inputs, row.p), inputs, weights))

    def cdist_second_derivative(self, row: Row, x1: Any, x2: Any, weights: Any) -> Results:
        inputs = (x1.requires_grad_(), x2.requires_grad_())
        gradients = self.api.autograd.grad(self.api.cdist(*inputs, row.p), inputs, weights, create_graph=True)
        return tuple(self.api.autograd.grad(gradients[0].square().sum(), inputs))

    def nearest(self, row: Row, x1: Any, x2: Any) -> Results:
        return tuple(self.api.cdist(x1, x2, row.p).topk(row.k, largest=False))

    def farthest_points(self, row: Row, x: Any) -> Results:
        """A loop of matrix-vector products."""
        squares, picks = x.square().sum(1), [0]
        least = self.api.full_like(squares, math.inf)
        while len(picks) < row.k:
            distances = self.api.addmv(squares, x, x[picks[-1]], alpha=-2).add_(squares[picks[-1]])
            picks.append(int(self.api.minimum(least, distances, out=least).argmax()))
        return (self.api.tensor(picks),)

    def softmin(self, row: Row, x1: Any, x2: Any) -> Results:
        exponents = self.api.cdist(x1, x2).square().mul_(-1 / row.temperature)
        return (-row.temperature * self.api.logsumexp(exponents, -1),)

    def softmin_backward(self, row: Row, x1: Any, x2: Any, weights: Any) -> Results:
        inputs = (x1.requires_grad_(), x2.requires_grad_())
        return tuple(self.api.autograd.grad(self.softmin(row, *inputs), inputs, weights))

    def gather_backward(self, row: Row, x: Any, values: Any, indices: Any) -> Results:
        return tuple(self.api.autograd.grad(x.requires_grad_().index_select(0, indices), x, values))

    def segment_sum_backward(self, row: Row, x: Any, values: Any, indices: Any) -> Results:
        sums = self.api.zeros_like(x).index_add_(0, indices, values.requires_grad_())
        return tuple(self.api.autograd.grad(sums, values, x))

    def pdist(self, row: Row, x: Any) -> Results:
        return (self.api.pdist(x, row.p),)

    def floor_divide(self, row: Row, a: Any, b: Any) -> Results:
        return (self.api.floor_divide(a, b),)

    def diagflat(self, row: Row, x: Any) -> Results:
        return (self.api.diagflat(x),)


class KeOps(PyTorch):
    module = "pykeops"
    label = "PyKeOps"
    compiles = True
    multiplies = False

    def __init__(self, device: str = "CPU") -> None:
        self.api = importlib.import_module("torch")
        self._lazy = importlib.import_module("pykeops.torch").LazyTensor

    def softmin(self, row: Row, x1: Any, x2: Any) -> Results:
        exponents = -((self._lazy(x1[:, None]) - self._lazy(x2[None])) ** 2).sum(-1) / row.temperature
        return (-row.temperature * exponents.logsumexp(1)[:, 0],)


class SciPy(Library):
    """Computes in float64, on one thread."""

    module = "scipy.spatial.distance"
    label = "SciPy"

    def tensor(self, array: Array, dtype: str) -> Any:
        return array.astype(np.float64)

    def cdist(self, row: Row, x1: Any, x2: Any) -> Results:
        return (self.api.cdist(x1, x2, "minkowski", p=row.p),)

    def pdist(self, row: Row, x: Any) -> Results:
        return (self.api.pdist(x, "minkowski", p=row.p),)


class Faiss(Library):
    """Returns squared Euclidean distances, or inner products. Converting them is not charged to it."""

    module = "faiss"
    label = "faiss"
    multiplies = True
    _squared, _sign = True, 1

    def array(self, tensor: Any) -> Array:
        values = super().array(tensor)
        return np.sqrt(np.maximum(values, 0)) if self._squared else self._sign * values

    def cdist(self, row: Row, x1: Any, x2: Any) -> Results:
        metric = {1: self.api.METRIC_L1, 2: self.api.METRIC_L2, math.inf: self.api.METRIC_Linf}[row.p]
        self._squared = row.p == 2
        return (self.api.pairwise_distances(x1, x2, metric),)

    def nearest(self, row: Row, x1: Any, x2: Any) -> Results:
        if row.metric == "dot":
            self._squared, self._sign = False, -1
            return tuple(self.api.knn(x1, x2, row.k, self.api.METRIC_INNER_PRODUCT))
        return tuple(self.api.knn(x1, x2, row.k))


class NumPy(Library):
    module = "numpy"
    label = "NumPy"

    def floor_divide(self, row: Row, a: Any, b: Any) -> Results:
        return (np.floor_divide(a, b),)

    def diagflat(self, row: Row, x: Any) -> Results:
        return (np.diagflat(x),)


class Sgemm(Library):
    """A yardstick: the matrix product of the same shape, into a preallocated output."""

    module = "numpy"
    label = "sgemm"
    is_yardstick = True
    _output: Array = np.empty((0, 0), np.float32)

    def cdist(self, row: Row, x1: Any, x2: Any) -> Results:
        if self._output.shape != (len(x1), len(x2)):
            self._output = np.empty((len(x1), len(x2)), np.float32)
        return (np.matmul(x1, x2.T, out=self._output),)

    nearest = cdist


LIBRARIES: dict[str, type[Library]] = {
    OURS: Ours,
    "mindspore": MindSpore,
    "torch": PyTorch,
    "pykeops": KeOps,
    "scipy": SciPy,
    "kdtree": spatial_peers.KdTree,
    "pykdtree": spatial_peers.PyKdTree,
    "bounded": spatial_peers.BoundedQuery,
    "vesin": spatial_peers.Vesin,
    "fpsample": spatial_peers.FpSample,
    "faiss": Faiss,
    "numpy": NumPy,
    "sgemm": Sgemm,
    "matmul": MatMul,
    "blocking": Blocking,
    "plain": PlainSearch,
    "forward": ForwardAlone,
}
