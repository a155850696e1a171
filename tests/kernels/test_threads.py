"""The thread pool: its size, its lack of effect on results, fork, and concurrent callers."""

import functools
import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from math import inf

import mindspore as ms
import numpy as np
import pytest

from mindspore_cdist import cdist, diagflat, floor_divide, nearest, pdist, portable, softmin
from tests import reference
from tests.support import (
    assert_close,
    assert_identical,
    bfloat16,
    call,
    gradients,
    run_in_new_process,
    run_python,
    to_numpy,
    to_tensor,
    uniform,
)

pytestmark = pytest.mark.cpu

CORES = len(os.sched_getaffinity(0))

# Each is large enough to be split, and between them along every dimension.
PROBLEMS = [
    ((500, 40), (700, 40), np.float32, 2),
    ((300, 20), (200, 20), np.float32, 1.5),
    ((1, 32), (20_000, 32), np.float32, 2),
    ((20_000, 8), (3, 8), np.float64, inf),
    ((600, 9, 8), (11, 8), bfloat16, 1),
]


def with_bias(x1, x2, temperature, bias, p):
    return softmin(x1, x2, temperature, p, bias=bias)


def results():
    for shape1, shape2, dtype, p in PROBLEMS:
        # Bands of rows far from the origin give the threads blocks of near pairs among the far ones.
        shift1, shift2 = (np.arange(shape[-2])[:, None] // 100 % 3 for shape in (shape1, shape2))
        x1, x2 = uniform(1, shape1, dtype, shift=shift1), uniform(2, shape2, dtype, shift=shift2)
        yield call(cdist, x1, x2, p=p)
        yield from gradients(cdist, x1, x2, p=p)
        yield from call(nearest, x1, x2, k=3, p=p)
        yield from gradients(nearest, x1, x2, k=3, p=p)
        soft = x1, x2, np.array(0.3, np.float32), uniform(3, x2.shape[-2:-1])
        yield call(with_bias, *soft, p=p)
        yield from gradients(with_bias, *soft, p=p)
        yield call(pdist, x1[..., :500, :], p=p)
        yield from gradients(pdist, x1[..., :500, :], p=p)
    # The outlier changes the formula for the derivatives of its whole block.
    x1, x2 = uniform(1, (256, 64)), uniform(2, (256, 64))
    x1[0, 0] = 1e10
    yield from gradients(first_gradient, x1, x2)


def first_gradient(x1, x2):
    return ms.grad(lambda x: cdist(x, x2, p=3))(x1)


def digests():
    return [hashlib.sha256(result.tobytes()).hexdigest()[:12] for result in results()]


own_digests = functools.cache(digests)

REPORT = """
import json, os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:int(sys.argv[1])])
if not os.environ["OMP_NUM_THREADS"]:
    del os.environ["OMP_NUM_THREADS"]
from mindspore_cdist._ops.cpu.library import thread_count
from tests.kernels.test_threads import digests
results = digests()  # First, because running an operator makes MindSpore set OMP_NUM_THREADS itself.
print(json.dumps([thread_count(), results]))
"""


def test_same_bits_from_run_to_run():
    assert digests() == own_digests()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cores", "variable", "threads"),
    [(CORES, "", CORES), (1, "4", 1), (CORES, "1", 1)],
)
def test_thread_count_is_obeyed_and_changes_no_bit(cores, variable, threads):
    output = run_python("-c", REPORT, cores, env={"OMP_NUM_THREADS": variable})
    assert json.loads(output.splitlines()[-1]) == [threads, own_digests()]


# After a bare os.fork() even MindSpore's own operators hang. Its Process class restarts the runtime.
FORK = """
import signal
from mindspore.multiprocessing import Process
from mindspore_cdist import cdist
from tests.support import assert_identical, call, uniform

x = uniform(1, (600, 40))
want = call(cdist, x, x)

def check(generations):
    signal.alarm(200)  # A hang must end as a failure.
    assert_identical(call(cdist, x, x), want)
    if generations:
        child = Process(target=check, args=(generations - 1,))
        child.start()
        child.join()
        assert child.exitcode == 0
        assert_identical(call(cdist, x, x), want)

check(2)
print("done")
"""


@pytest.mark.slow
def test_fork_after_the_pool_has_worked():
    assert run_python("-c", FORK).split()[-1] == "done"


def test_concurrent_callers():
    inputs = [uniform(seed, (300 + seed, 40)) for seed in range(32)]
    alone = [call(cdist, x, x) for x in inputs]
    with ThreadPoolExecutor(4) as callers:
        together = list(callers.map(lambda x: call(cdist, x, x), inputs))
    for got, want in zip(together, alone):
        assert_identical(got, want)


OF_A_QUERY = {
    "cdist": cdist,
    "pdist": lambda query, bank: pdist(query),
    "nearest": lambda query, bank: nearest(query, bank, 2)[0],
    "softmin": lambda query, bank: softmin(query, bank, 0.1),
    "diagflat": lambda query, bank: diagflat(query),
    "floor_divide": lambda query, bank: floor_divide(query, 0.01),
}


def check_callers_keep_their_own_results(name, calls):
    bank, queries = to_tensor(uniform(0, (3000 if calls > 100 else 30, 16))), uniform(1, (40, 8, 16))

    def result(index):
        return to_numpy(OF_A_QUERY[name](to_tensor(queries[index % 40]), bank))

    alone = list(map(result, range(40)))
    with ThreadPoolExecutor(4) as callers:
        for index, future in enumerate([callers.submit(copy_context().run, result, i) for i in range(calls)]):
            assert_identical(future.result(), alone[index % 40])


@pytest.mark.parametrize("name", OF_A_QUERY)
@pytest.mark.slow
def test_callers_of_equal_shapes_keep_their_own_results(name):
    """They share one compiled launch. Without a lock, about one call in a hundred gets another's result."""
    check_callers_keep_their_own_results(name, 2000)


def call_the_portable_route_from_threads():
    ms.runtime.launch_blocking()  # As the manual asks: MindSpore's own operators can otherwise hang.
    with portable():
        for name in OF_A_QUERY:
            check_callers_keep_their_own_results(name, 80)


@pytest.mark.slow
def test_callers_of_the_portable_route_keep_their_own_results():
    run_in_new_process(call_the_portable_route_from_threads)


def train_on_rows_from_worker_threads():
    bank, queries = uniform(0, (500, 16)), uniform(1, (150, 8, 16))
    shared = to_tensor(bank)

    class Rows:
        def __len__(self):
            return len(queries)

        def __getitem__(self, index):
            return to_numpy(cdist(to_tensor(queries[index]), shared))

    rows = ms.dataset.GeneratorDataset(
        Rows(), ["y"], num_parallel_workers=2, shuffle=False, python_multiprocessing=False
    )
    for query, (y,) in zip(queries, rows.create_tuple_iterator(num_epochs=1, output_numpy=True)):
        assert_close(y, reference.cdist(query, bank), 1e-5)
        gradient = ms.grad(lambda x: cdist(x, shared).sum())(to_tensor(-query))
        assert_close(to_numpy(gradient), reference.cdist_grad(-query, bank)[0], atol=1e-3)


@pytest.mark.slow
def test_dataset_threads_make_the_first_call_while_the_main_thread_trains():
    run_in_new_process(train_on_rows_from_worker_threads)


NO_MORE_THREADS = """
import ctypes, numpy as np
from mindspore_cdist import cdist
from tests.support import call, uniform

x, libc, settings = uniform(1, (600, 40)), ctypes.CDLL(None), ctypes.create_string_buffer(128)
call(cdist, x[:2], x[:2])  # MindSpore starts its own threads, and this is too small to start ours.
libc.pthread_attr_init(settings)
libc.pthread_attr_setstacksize(settings, ctypes.c_size_t(1 << 60))
assert libc.pthread_setattr_default_np(settings) == 0
print(np.allclose(call(cdist, x, x), np.linalg.norm(x[:, None] - x, axis=-1)))
libc.pthread_attr_setstacksize(settings, ctypes.c_size_t(8 << 20))
libc.pthread_setattr_default_np(settings)  # MindSpore starts another as it exits.
"""


@pytest.mark.slow
def test_a_kernel_runs_where_no_thread_can_start():
    assert run_python("-c", NO_MORE_THREADS, env={"OPENBLAS_NUM_THREADS": "1"}).split()[-1] == "True"
