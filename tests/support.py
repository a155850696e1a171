"""Runs operators on NumPy arrays in the current mode, and compares what they return."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

import hypothesis
import mindspore as ms
import ml_dtypes
import numpy as np
from hypothesis import strategies as st
from mindspore import nn, ops

from tests import reference

ROOT = Path(__file__).parent.parent
# MindSpore compiles in a third less time on jemalloc. If that is absent, the loader only warns.
FAST_COMPILE = {
    "LD_PRELOAD": "libjemalloc.so.2",
    "MALLOC_CONF": "thp:always,metadata_thp:always",
    "TBB_ENABLE_SANITIZERS": "1",  # Or OpenVINO's TBB would give jemalloc's blocks to glibc's free.
    "MS_DEV_DISABLE_TRACE": "on",  # Saves a fifth more, by keeping no source line for each node.
}

bfloat16 = ml_dtypes.bfloat16
FLOATS = (bfloat16, np.float16, np.float32, np.float64)

# One p for each formula of a norm, and then both ends of the range.
POWERS = (0, 0.5, 1, 1.5, 2, 3, math.inf)
EXTREME_POWERS = (1e-3, 0.01, 0.1, 0.999, 1.001, 2.001, 4, 7, 16, 33.3, 100, 1e3, 1e6)

# Sizes on both sides of every tile and block boundary of the CPU kernels.
ROW_COUNTS = (
    *range(1, 14),
    31,
    32,
    33,
    63,
    64,
    65,
    127,
    128,
    129,
    191,
    192,
    193,
    239,
    240,
    241,
    255,
    256,
    257,
)
FEATURE_COUNTS = (*range(18), 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 1000)


def uniform(seed, shape, dtype=np.float32, scale=1.0, shift=0.0):
    """Seeded values within `scale` of `shift`."""
    return np.asarray(np.random.RandomState(seed).uniform(-1, 1, shape) * scale + shift).astype(dtype)


def flags(seed, shape, share=0.6):
    return np.asarray(uniform(seed, shape) < 2 * share - 1)


def ms_dtype(dtype):
    name = np.dtype(dtype).name
    return ms.bool_ if name == "bool" else getattr(ms, name)


def to_tensor(value):
    """A tensor with a copy of an array's values. Anything that is not an array is returned as it is."""
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype == bfloat16:
        return ms.Tensor(value.astype(np.float32), ms.bfloat16)
    return ms.Tensor(value.copy())


def to_numpy(value):
    """An array with a copy of a tensor's values, or a tuple of arrays for a tuple of tensors."""
    if isinstance(value, (tuple, list)):
        return tuple(map(to_numpy, value))
    array = value.asnumpy()
    # MindSpore has a NumPy bfloat16 of its own, with the same bits.
    return (array.view(bfloat16) if value.dtype == ms.bfloat16 else array).copy()


def transposed_view(array):
    """A tensor with the array's values, stored with its dimensions reversed."""
    return ops.transpose(to_tensor(array.T), tuple(reversed(range(array.ndim))))


class Call(nn.Cell):
    """`function(*inputs, **settings)` as a Cell, which graph mode compiles and PyNative mode just runs."""

    def __init__(self, function, **settings):
        super().__init__()
        self.function = function
        self.settings = settings

    def construct(self, *inputs):
        return self.function(*inputs, **self.settings)


def first_of(results):
    return results[0] if isinstance(results, tuple) else results


class Gradients(nn.Cell):
    """The gradients of sum(weights * the cell's first result) by every input."""

    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    # A product, because MindSpore refuses a `sens` of dynamic shape.
    def weighted(self, weights, *inputs):
        return ops.cast(first_of(self.cell(*inputs)), weights.dtype) * weights

    def construct(self, weights, *inputs):
        return ops.GradOperation(get_all=True)(self.weighted)(weights, *inputs)[1:]


class ResultsAndGradients(Gradients):
    """The results of a cell of `count` inputs, and the same gradients."""

    def __init__(self, cell, count):
        super().__init__(cell)
        self.both = ms.value_and_grad(self.weighted, tuple(range(1 + count)))

    def weighted(self, weights, *inputs):
        results = self.cell(*inputs)
        return ops.cast(first_of(results), weights.dtype) * weights, ops.stop_gradient(results)

    def construct(self, weights, *inputs):
        values, gradients = self.both(weights, *inputs)
        return values[1], gradients[1:]


def make_dynamic(cell, inputs, dynamic):
    """Hides from the compiler every size ("shape") or also the rank ("rank") of the input tensors."""
    shape_of = {"shape": lambda x: [None] * x.ndim, "rank": lambda x: None}[dynamic]
    cell.set_inputs(*(ms.Tensor(shape=shape_of(x), dtype=x.dtype) for x in map(to_tensor, inputs)))
    return cell


def run(cell, *inputs, dynamic=None):
    """Runs a Cell on arrays or tensors, and returns arrays."""
    if dynamic:
        make_dynamic(cell, inputs, dynamic)
    return to_numpy(cell(*map(to_tensor, inputs)))


def call(function, *inputs, dynamic=None, **settings):
    """`function(*inputs, **settings)` in the current mode. In a graph the settings are constants."""
    return run(Call(function, **settings), *inputs, dynamic=dynamic)


def gradients(function, *inputs, weights=None, dynamic=None, cell=None, **settings):
    """The gradients of sum(weights * function(*inputs, **settings)), one array for each input.

    `weights` has the output's shape and dtype, and defaults to ones. `cell` is one from an earlier call.
    """
    if weights is None:
        weights = np.ones_like(to_numpy(first_of(function(*map(to_tensor, inputs), **settings))))
    if weights.dtype == bfloat16:  # The CPU cannot multiply it.
        weights = weights.astype(np.float32)
    cell = Gradients(Call(function, **settings)) if cell is None else cell
    return run(cell, weights, *inputs, dynamic=dynamic)


def assert_second_derivatives(function, inputs, tangents):
    """Of a scalar function of two arrays, along the tangents, against finite differences."""
    first, (t1, t2) = ms.grad(function, (0, 1)), map(to_tensor, tangents)

    def along(x1, x2):
        dx1, dx2 = first(x1, x2)
        return (dx1 * t1).sum() + (dx2 * t2).sum()

    ahead, behind = (call(first, *[x + step * t for x, t in zip(inputs, tangents)]) for step in (1e-6, -1e-6))
    for got, one, other in zip(call(ms.jit(ms.grad(along, (0, 1))), *inputs), ahead, behind):
        assert_close(got, (one - other) / 2e-6, atol=1e-6)


def with_named_tensors(function, names, **constants):
    """`function`, with tensors for these of its keyword arguments after x1 and x2."""
    places = {name: place for place, name in enumerate(names)}

    def positional(x1, x2, *tensors):
        return function(x1, x2, **{name: tensors[place] for name, place in places.items()}, **constants)

    return positional


def for_each_p(function, powers=POWERS):
    """A function that returns `function`'s result for each p, so that one graph serves them all."""

    def results(*inputs, **settings):
        return tuple([function(*inputs, p=p, **settings) for p in powers])

    return results


def _assert_none(wrong, got, want, note=""):
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0])
        raise AssertionError(
            f"{wrong.sum()} of {wrong.size} wrong; at {at}, {got[at]!r} for {want[at]!r} {note}"
        )


def assert_identical(got, want):
    """The same shape, dtype and values, the sign of zero included. Any NaN matches any other."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if got.tobytes() == want.tobytes():
        return
    if want.dtype.kind in "biuc":
        _assert_none(got != want, got, want)
        return
    got, want = reference.widened(got), reference.widened(want)
    same = (got == want) & (np.signbit(got) == np.signbit(want)) | np.isnan(got) & np.isnan(want)
    _assert_none(~same, got, want)


@np.errstate(all="ignore")
def assert_close(got, want, rtol=0.0, atol=0.0, note=""):
    """Each element is within `atol + rtol * |want|`, or is `want` rounded. `atol` may be an array."""
    assert got.shape == want.shape
    nearest = reference.widened(reference.rounded(want, got.dtype))
    got, want = reference.widened(got), reference.widened(want)
    close = np.isfinite(want) & (np.abs(got - want) <= atol + rtol * np.abs(want))
    _assert_none(~(close | (got == nearest) | np.isnan(got) & np.isnan(want)), got, want, note)


@np.errstate(all="ignore")
def last_place(values, dtype):
    """One unit in the last place of each value, as `dtype` would store it."""
    info = ml_dtypes.finfo(dtype)
    sizes = np.clip(np.abs(reference.widened(values)), float(info.tiny), float(info.max))
    return np.exp2(np.floor(np.log2(sizes)) - info.nmant)


@np.errstate(all="ignore")
def assert_accurate(got, want, note=""):
    """The accuracy promised for distances: 1e-5, 1e-12, or for half types one unit in the last place."""
    rtol = {"float32": 1e-5, "float64": 1e-12}.get(got.dtype.name, 0.0)
    # The last place is the wider bound in float32 and float64 only for denormals, which have few digits.
    assert_close(got, want, atol=np.maximum(rtol * np.abs(want), last_place(want, got.dtype)), note=note)


def assert_gradients(got, want, bounds, p=2):
    """Gradients are sums that may cancel, so their error is relative to `bounds`, the sums of the sizes."""
    assert len(got) == len(want)
    for values, exact, bound in zip(got, want, bounds):
        # A derivative is a ratio to the power p - 1, which multiplies the ratio's rounding error.
        rtol = (1e-12 if values.dtype == np.float64 else 1e-5) * (1 if p == math.inf else max(1, p / 8))
        # It may also fall among the denormals, where it has few digits or none.
        info = np.finfo(np.float64 if values.dtype == np.float64 else np.float32)
        bound = np.maximum(bound, info.tiny / info.eps)
        assert_close(values, exact, atol=rtol * bound + last_place(exact, values.dtype), note=f"p={p}")


@st.composite
def row_sets(draw, count, terms=40_000):
    """`count` arrays [..., rows, features] whose batches broadcast, with at most about `terms` terms."""
    dtype, seed = draw(st.sampled_from(FLOATS)), draw(st.integers(0, 2**16))
    batch = draw(st.lists(st.integers(1, 3), max_size=6).filter(lambda sizes: math.prod(sizes) <= 24))
    features = draw(st.sampled_from(FEATURE_COUNTS))
    scale, shift = draw(st.sampled_from([(1, 0), (1e-2, 0), (30, 0), (1, 100)]))
    on_grid = draw(st.booleans())  # Makes ties and zero differences common.
    room = terms / math.prod(batch) / max(features, 1)
    arrays = []
    for index in range(count):
        most = room if count > 1 else math.sqrt(room)
        rows = draw(st.sampled_from([rows for rows in ROW_COUNTS if rows <= max(most, 2)]))
        room /= rows
        own = [draw(st.sampled_from([size, 1])) for size in batch[draw(st.integers(0, len(batch))) :]]
        values = uniform(seed + index, (*own, rows, features), np.float64)
        arrays.append(((np.round(2 * values) if on_grid else values) * scale + shift).astype(dtype))
    return arrays


def check_property(mode, check, *strategies):
    """Runs `check` on seeded examples: fewer in graph mode, where each one is compiled."""
    examples = {"pynative": 50, "graph": 4}[mode]
    hypothesis.settings(max_examples=examples)(hypothesis.given(*strategies)(check))()


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def peak_growth_mib(function, *arguments):
    """How far the process grows during the call, which returns tensors."""

    def status(key):
        return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status("VmRSS")
    to_numpy(function(*arguments))
    return status("VmHWM") - before


def users_environment():
    """Lacks FAST_COMPILE, so that commands, examples and measures of memory run as they do for a user."""
    return dict(os.environ.items() - FAST_COMPILE.items())


def run_python(*arguments, env=None, cwd=ROOT, status=0):
    """Runs a new interpreter, checks its exit status, and returns what it printed."""
    child = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**users_environment(), **(env or {})},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert child.returncode == status, f"{child.stdout[-4000:]}\n{child.stderr[-4000:]}"
    return child.stdout


def run_in_new_process(function, *arguments):
    """Calls a test module's function in a new interpreter."""
    run_python("-c", f"import {function.__module__} as module; module.{function.__name__}(*{arguments!r})")


def run_pytest(*selection, env=None, **options):
    """Runs tests in a new interpreter, and checks that some ran and that none was skipped or failed."""
    quiet = "-q", "-p", "no:cacheprovider", "--tb=short", "--show-capture=no"
    output = run_python("-m", "pytest", *quiet, *selection, env={**FAST_COMPILE, **(env or {})}, **options)
    assert re.search(r"^\d+ passed(, \d+ (deselected|xfailed|warnings?))* in", output, re.MULTILINE), output
