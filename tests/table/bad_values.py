"""Values that inference cannot see. A route refuses them, or where it cannot raise, answers NaN."""

from functools import partial
from math import inf, nan

import numpy as np
import pytest

from mindspore_cdist import ball_query, farthest_points, nearest, radius_graph, softmin
from tests.support import uniform

X = uniform(1, (3, 2))


def soft(x, temperature):
    return softmin(x, x, temperature)


def closest(x, radius):
    return nearest(x, x, radius=radius)[0]


def in_ball(x, radius):
    return ball_query(x, x, radius, 2, pad_with_first=True)[0]


def lengths(x, radius):
    return radius_graph(x, radius)[1]


def picks(x, start):
    return farthest_points(x, 2, start=start)


def check_refused(route, function, good, bad):
    """The good value comes first, so that a graph is compiled for any."""
    assert np.isfinite(route.call(function, X, np.array(good))).all()
    for value in bad:
        try:
            got = route.call(function, X, np.array(value, good.dtype))
        except (ValueError, RuntimeError):
            return  # A graph that has failed never runs again.
        assert np.isnan(got).all()


def among_pairs(x, mask):
    return nearest(x, x, p=1, mask=mask)


def check_mask_of_other_rows(route):
    """A graph with dynamic shapes cuts the mask by query, which must not hide its size."""
    with pytest.raises((ValueError, RuntimeError), match="broadcast"):
        route.call(among_pairs, X, np.ones((5, 3), bool))


CASES = {
    "mask": check_mask_of_other_rows,
    "temperature": partial(check_refused, function=soft, good=np.float32(0.5), bad=[-0.5, 0, inf, nan]),
    "radius": partial(check_refused, function=closest, good=np.float32(1), bad=[-1, nan]),
    "ball": partial(check_refused, function=in_ball, good=np.float32(1), bad=[nan, -1]),
    "radius_graph": partial(check_refused, function=lengths, good=np.float32(9), bad=[-1]),
    "start": partial(check_refused, function=picks, good=np.int32(2), bad=[3]),
}
