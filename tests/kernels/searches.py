"""Sizes that reach each search algorithm, and rows that test their bounds."""

import ctypes
from math import inf, nan

import numpy as np

from mindspore_cdist._ops.cpu.library import library

# P, R, M and k.
SIZES = {
    "tree": (800, 4000, 3, 5),
    "tree with reservoirs": (300, 4000, 2, 110),
    "quantised filter": (130, 4200, 71, 10),
    "quantised filter with reservoirs": (130, 9000, 70, 35),
    "quantised filter of a codebook": (400, 700, 66, 1),
    "lower-bound scan": (2, 9000, 50, 4),
    "lower-bound scan of many queries": (23, 9000, 77, 4),
    "brute force, for a large k": (5, 6000, 4, 700),
}


def on_a_sphere(normal):
    return normal / np.linalg.norm(normal, axis=-1, keepdims=True)


def with_some(x, share, values, random):
    rows = np.nonzero(random.random(len(x)) < share)[0]
    x[rows, random.integers(x.shape[1], size=len(rows))] = random.choice(values, len(rows))
    return x


def mixed_scales(x, info, random):
    return x * np.exp2(random.integers(info.minexp, info.maxexp - 3, (len(x), 1)))


# From normal rows, whether they are the queries, the dtype's limits, and a generator.
KINDS = {
    "offset": lambda x, *_: x + 20,
    "lattice": lambda x, *_: np.round(2 * x),
    "ulps apart": lambda x, _, info, random: 1 + np.round(3 * x) * float(info.eps),
    "shell": lambda x, are_queries, info, _: x * float(info.eps) if are_queries else on_a_sphere(x),
    "outliers": lambda x, _, info, random: with_some(
        x, 0.02, [1e4, float(info.max) ** 0.5, info.max], random
    ),
    "mixed scales": lambda x, _, info, random: mixed_scales(x, info, random),
    "denormal": lambda x, _, info, random: x * float(info.tiny) / 4,
    "tiny queries": lambda x, are_queries, info, _: x * (4 * float(info.tiny) if are_queries else 1e3),
    "tiny rows": lambda x, are_queries, info, _: x * (1e3 if are_queries else 4 * float(info.tiny)),
    "huge": lambda x, _, info, random: np.clip(x, -4, 4) * (float(info.max) / 4),
    "squares underflow": lambda x, _, info, random: with_some(
        x * 2.0 ** (0.55 * info.minexp),
        0.02,
        [1, 2.0 ** (0.33 * info.minexp), 2.0 ** (0.3 * info.minexp)],
        random,
    ),
    "squares overflow": lambda x, _, info, random: x * 2.0 ** (0.56 * info.maxexp),
    "not finite": lambda x, _, info, random: with_some(x, 0.2, [nan, inf, -inf], random),
    "padded": lambda x, *_: x * (np.arange(len(x)) % 3 > 0)[:, None],
    "clusters": lambda x, *_: x * 1e-3 + np.cos(np.arange(x.size).reshape(x.shape) % (7 * x.shape[1])),
    "farthest first": lambda x, are_queries, *_: x / 100 if are_queries else x[np.argsort(-(x**2).sum(1))],
}


def shortcut_counts():
    """As in kernels/runtime/cost_model.h."""
    return np.array((ctypes.c_int64 * 3).in_dll(library(), "shortcut_counts"))
