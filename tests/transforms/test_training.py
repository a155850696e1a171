"""Real training set-ups: Model.train, recomputation, dataset workers and long runs."""

import os

import mindspore as ms
import numpy as np
import pytest
from mindspore import dataset, nn

from mindspore_cdist import Cdist, cdist, nearest, pdist
from mindspore_cdist._ops.framework import pynative
from tests import reference
from tests.support import (
    Call,
    assert_accurate,
    assert_close,
    make_dynamic,
    resident_mib,
    run_in_new_process,
    to_numpy,
    to_tensor,
    uniform,
)

pytestmark = pytest.mark.cpu

BATCHES, CODEBOOK = uniform(1, (4, 6, 3)), uniform(2, (5, 3))
RATE = 0.01


class Loss(nn.Cell):
    def __init__(self):
        super().__init__()
        self.codebook = ms.Parameter(to_tensor(CODEBOOK))
        self.distances = Cdist(1.5)

    def construct(self, x):
        closest, _ = nearest(x, self.codebook)
        return self.distances(x, self.codebook).sum() + closest.sum() - pdist(self.codebook).sum()


def exact_gradient(x, codebook):
    indices = reference.nearest(x, codebook)[1]
    by_nearest = reference.nearest_grad(x, codebook, indices, weights=np.ones(indices.shape))[1]
    return (
        reference.cdist_grad(x, codebook, 1.5)[1]
        + by_nearest
        - reference.pdist_grad(codebook, 2, np.ones(10))[0]
    )


def test_model_train(execute):
    loss = Loss()
    if execute.name not in ("pynative", "graph"):
        loss.construct = ms.jit(loss.construct, capture_mode=execute.name)
    batches = dataset.NumpySlicesDataset((BATCHES,), ["x"], shuffle=False)
    ms.Model(loss, optimizer=nn.SGD(loss.trainable_params(), RATE)).train(2, batches)

    want = reference.widened(CODEBOOK)
    for x in [*BATCHES] * 2:
        want = want - RATE * exact_gradient(x, want)
    assert_close(to_numpy(loss.codebook), want, atol=1e-5)


def test_recompute(execute):
    loss = Loss()
    loss.recompute()

    def function(x):
        return loss(x)

    gradient = ms.grad(execute.prepare(function), None, loss.trainable_params())
    for x in BATCHES[:2]:
        assert_close(to_numpy(gradient(to_tensor(x)))[0], exact_gradient(x, CODEBOOK), atol=1e-5)


class Distances:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        x = to_tensor(uniform(int(index), (300, 64)))
        return to_numpy(cdist(x, x)), np.array(os.getpid())


def check_workers(are_forked):
    source = dataset.GeneratorDataset(
        Distances(), ["y", "pid"], num_parallel_workers=2, shuffle=False, python_multiprocessing=are_forked
    )
    rows = list(source.create_tuple_iterator(num_epochs=1, output_numpy=True))
    assert len(rows) == 4
    for index, (distances, pid) in enumerate(rows):
        x = uniform(index, (300, 64))
        assert (pid != os.getpid()) == are_forked
        assert_accurate(distances[:9], reference.cdist(x[:9], x))


def test_threaded_dataset_workers():
    check_workers(are_forked=False)


@pytest.mark.slow
def test_forked_dataset_workers():
    # A new process: once it has run any operator, MindSpore's own hang in its workers too.
    run_in_new_process(check_workers, True)


def test_a_dynamic_cell_stays_dynamic_after_a_kernel(monkeypatch):
    settings, rows = [], uniform(1, (70, 3))
    executor = pynative._executor
    original = executor.set_cell_use_dynamic_shape_process
    monkeypatch.setattr(
        executor, "set_cell_use_dynamic_shape_process", lambda flag: (settings.append(flag), original(flag))
    )

    def distances(x):
        y = pdist(x, 1.25)
        assert settings[-1]
        return y

    cell = make_dynamic(Call(distances), (rows,), "shape")
    for count in range(2, 71):  # More shapes than get a launch of their own.
        assert_accurate(to_numpy(cell(to_tensor(rows[:count]))), reference.pdist(rows[:count], 1.25))
    assert not settings[-1]


@pytest.mark.parametrize(
    ("execution", "calls"), [("pynative", 10_000), ("graph", 10_000), ("gradient", 300), ("ast", 500)]
)
@pytest.mark.slow
def test_changing_shapes_neither_grow_nor_recompile(execution, calls):
    compilations = []

    @ms.ops.constexpr(reuse_result=False)
    def note_compilation():
        compilations.append(None)

    def distances(x1, x2):
        if execution in ("graph", "ast"):
            note_compilation()
        return cdist(x1, x2)

    rows = uniform(1, (102, 3))
    tensors = [to_tensor(rows[:count]) for count in range(1, 103)]
    function = {
        "pynative": distances,
        "gradient": lambda x1, x2: ms.value_and_grad(distances)(x1, x2)[0],
        "graph": make_dynamic(Call(distances), (rows, rows), "shape"),
        "ast": ms.jit(distances, dynamic=1),
    }[execution]

    def run_all(lefts):
        for x1 in lefts:
            for x2 in tensors[:100]:
                last = function(x1, x2)
            assert_accurate(to_numpy(last), reference.cdist(to_numpy(x1), rows[:100]))
        return resident_mib(), len(compilations)

    ms.set_context(mode=ms.GRAPH_MODE if execution == "graph" else ms.PYNATIVE_MODE)
    try:
        before, after = run_all(tensors[100:]), run_all(tensors[: calls // 100])
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)
    assert after[0] - before[0] < 8
    assert after[1] == before[1]
