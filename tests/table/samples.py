"""farthest_points: its ties, its starts, its mask, and rows that are not finite."""

from functools import partial
from math import inf, nan

import numpy as np
from mindspore import mint

from mindspore_cdist import farthest_points
from tests import reference
from tests.support import assert_identical, bfloat16, flags, uniform
from tests.table.distances import name_of


def want_picks(x, k, start=0, mask=True, **norm):
    starts, masks = np.broadcast_to(start, x.shape[:-2]), np.broadcast_to(mask, x.shape[:-1])
    picks = np.empty((*x.shape[:-2], k), np.int64)
    for entry in np.ndindex(x.shape[:-2]):
        matrix = reference.rounded(reference.matrix(x[entry], x[entry], **norm), np.float32)
        picks[entry] = reference.farthest(matrix.__getitem__, x[entry], k, starts[entry], masks[entry])
    return picks


def with_tensors(x, start, mask, **constants):
    return farthest_points(x, start=start, mask=mask, **constants)


def whole_numbers(shape):
    return np.round(uniform(3, shape, scale=1.6))


def check_picks(route, shape=(2, 14, 3), k=14, dtype=np.float32, **settings):
    """With ties and duplicates."""
    x = whole_numbers(shape).astype(dtype)
    assert_identical(route.call(farthest_points, x, k=k, **settings), want_picks(x, k, **settings))


def check_everything(route):
    """Entries whose start is ordinary, not finite, and masked, and ones with no finite or no admitted row."""
    x, mask, start = whole_numbers((5, 10, 2)), flags(1, (5, 10), 0.8), np.int32([6, 3, 2, 4, 0])
    x[:, 3, 0], x[:, 1, 1], x[3] = nan, inf, -inf
    mask[0, 6], mask[1, 3], mask[2, :3], mask[4] = True, True, False, False
    x[~mask] = nan
    assert_identical(route.call(with_tensors, x, start, mask, k=12), want_picks(x, 12, start, mask))


def check_cosine(route):
    """A zero row is at 1 from every row, as a start too."""
    x, start = uniform(1, (2, 9, 3)) * np.float32(2.0 ** np.arange(9))[:, None], np.array([0, 4])
    x[:, [4, 7]] = 0
    got = route.call(with_tensors, x, start, np.array(True), k=9, metric="cosine")
    assert_identical(got, want_picks(x, 9, start, metric="cosine"))


def check_gradient(route):
    """It flows only through the gather."""

    def picked(x):
        return mint.gather(x, 0, farthest_points(x, 3).reshape(3, 1).broadcast_to((3, 2)))

    x, weights = uniform(1, (7, 2)), uniform(2, (3, 2))
    want = np.zeros_like(x)
    want[want_picks(x, 3)] = weights
    assert_identical(route.gradients(picked, x, weights=weights)[0] + 0, want)


CASES = {
    "permutation": check_picks,
    "p=1": partial(check_picks, p=1, start=5, k=6),
    "p=0": partial(check_picks, shape=(2, 1, 9, 40), k=5, p=0),
    **{name_of(dtype): partial(check_picks, dtype=dtype) for dtype in (bfloat16, np.float64)},
    "everything": check_everything,
    "cosine": check_cosine,
    "gradient": check_gradient,
    "no_batch": partial(check_picks, shape=(0, 4, 3), k=2),
    "no_features": partial(check_picks, shape=(4, 0), k=3, start=1),
}
