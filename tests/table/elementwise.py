"""diagflat and floor_divide."""

from functools import partial
from math import inf, nan

import ml_dtypes
import numpy as np

from mindspore_cdist import diagflat, floor_divide
from tests import reference
from tests.support import FLOATS, assert_identical, uniform
from tests.table.distances import name_of

INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)


def hard_floats(dtype):
    """Pairs of special values, and quotients around integers of every size. MindSpore flushes denormals."""
    info = ml_dtypes.finfo(dtype)
    sizes = np.array([0, info.tiny, 0.1, 1, 3, info.max, inf, nan], np.float64)
    special = np.concatenate([sizes, -sizes])
    random = np.random.RandomState(0)
    with np.errstate(all="ignore"):
        b = random.choice([-1, 1], 3000) * 2.0 ** random.uniform(info.minexp, info.maxexp, 3000)
        a = b.astype(dtype) * np.round(2.0 ** random.uniform(0, 2 * info.nmant + 8, 3000))
        a = np.concatenate([a, np.repeat(special, special.size)])
        return a.astype(dtype), np.concatenate([b, np.tile(special, special.size)]).astype(dtype)


def hard_integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [low, low + 1, low // 3, -7, -2, -1, 0, 1, 2, 7, high // 3, high // 2 + 2, high - 1, high]
    # Every magnitude, with exact multiples and their neighbours, which a division in floats would confuse.
    random = np.random.RandomState(0)
    spread = [int(x) >> int(random.randint(high.bit_length())) for x in random.randint(low, high, 40, dtype)]
    values += spread + [x * y + step for x, y in zip(spread, spread[1:]) for step in (-1, 0, 1)]
    a = np.array([value for value in values if low <= value <= high], dtype)
    return a[:, None], a[a != 0]


def check_diagflat_copies(route, dtype):
    x = hard_integers(dtype)[0][:14] if dtype in INTEGERS else np.array([[1, -0.0], [inf, nan]]).astype(dtype)
    if np.dtype(dtype).kind == "c":
        x = np.array([1 + 2j, -3j], dtype)
    assert_identical(route.call(diagflat, x, offset=2), reference.diagflat(x, 2))


def check_diagflat(route, shape, offset):
    x = uniform(1, shape)
    want = reference.diagflat(x, offset)
    weights = uniform(2, want.shape)
    y, gradients = route.differentiate(diagflat, x, weights=weights, offset=offset)
    assert_identical(y, want)
    if gradients:
        assert_identical(gradients[0], np.diagonal(weights, offset).reshape(shape))


def check_floor_divide(route, dtype):
    a, b = hard_integers(dtype) if dtype in INTEGERS else hard_floats(dtype)
    assert_identical(route.call(floor_divide, a, b), reference.floor_divide(a, b))


def with_constants(a):
    return floor_divide(a, -7), floor_divide(2**62 + 1, a), floor_divide(2**62 + 1, -7)


def check_constant_integers(route):
    a = hard_integers(np.int64)[1]
    for got, want in zip(route.call(with_constants, a), (a // -7, (2**62 + 1) // a, (2**62 + 1) // -7)):
        assert_identical(got, np.asarray(want))


def check_zero_gradient(route):
    for got in route.gradients(floor_divide, uniform(1, (2, 3)), uniform(2, (3,))):
        assert not got.any()


CASES = {
    **{
        f"diagflat-{name_of(dtype)}": partial(check_diagflat_copies, dtype=dtype)
        for dtype in (bool, *INTEGERS, *FLOATS, np.complex64, np.complex128)
    },
    **{
        f"diagflat-{shape}": partial(check_diagflat, shape=shape, offset=offset)
        for shape, offset in [((2, 3), -1), ((), 2), ((0,), 2)]
    },
    **{
        f"floor_divide-{name_of(dtype)}": partial(check_floor_divide, dtype=dtype)
        for dtype in (*INTEGERS, *FLOATS)
    },
    "floor_divide-constant_int64": check_constant_integers,
    "gradient-floor_divide": check_zero_gradient,
}
