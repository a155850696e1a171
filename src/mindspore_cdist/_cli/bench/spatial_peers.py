"""The peers for few features. Each time includes building their trees."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import numpy as np

from .data import Array
from .library import Library, Results
from .row import Row


class KdTree(Library):
    """In float64, on every core."""

    module = "scipy.spatial"
    label = "SciPy k-d tree"

    def tensor(self, array: Array, dtype: str) -> Any:
        return array.astype(np.float64)

    def nearest(self, row: Row, x1: Any, x2: Any) -> Results:
        found = self.api.cKDTree(x2).query(
            x1, row.k, p=row.p, distance_upper_bound=row.radius or math.inf, workers=-1
        )
        return tuple(part.reshape(len(x1), row.k) for part in found)

    def radius_graph(self, row: Row, x: Any) -> Results:
        """SciPy's quickest way to the edges in both directions and their lengths, unsorted."""
        pairs = self.api.cKDTree(x, balanced_tree=False).query_pairs(row.radius, output_type="ndarray").T
        vectors = x.take(pairs[0], 0) - x.take(pairs[1], 0)
        distances = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        return np.concatenate([distances, distances]), np.concatenate([pairs, pairs[::-1]], 1)


class Vesin(Library):
    """In float64, on every core, unsorted, and into the buffers of its last call."""

    module = "vesin"
    label = "vesin"
    _calculator: Any = None

    def tensor(self, array: Array, dtype: str) -> Any:
        return array.astype(np.float64)

    def radius_graph(self, row: Row, x: Any, cell: Any = None) -> Results:
        self._calculator = self._calculator or self.api.NeighborList(cutoff=row.radius, full_list=True)
        box, wanted = (np.zeros((3, 3)), "dP") if cell is None else (cell, "dPS")
        distances, pairs, *shifts = self._calculator.compute(x, box, cell is not None, wanted, copy=False)
        return distances, pairs.T, *shifts


class _OneCloudAtATime(Library):
    """A setting is a library-specific size, and whether threads divide the clouds of a batch."""

    def __init__(self, device: str = "CPU") -> None:
        super().__init__()
        self._pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))

    def each_cloud(self, function: Callable[..., Array], *batches: Array) -> Results:
        if batches[0].ndim == 2:
            return (function(*batches),)
        return (np.stack(list((self._pool.map if self.setting[1] else map)(function, *batches))),)


class PyKdTree(_OneCloudAtATime):
    module = "pykdtree.kdtree"
    label = "pykdtree"
    settings = tuple(product((16, 32), (False, True)))

    def nearest(self, row: Row, x1: Any, x2: Any) -> Results:
        def search(queries: Array, rows: Array) -> Array:
            tree = self.api.KDTree(rows, self.setting[0])
            return np.reshape(tree.query(queries, row.k, distance_upper_bound=row.radius)[0], (-1, row.k))

        return self.each_cloud(search, x1, x2)


class BoundedQuery(PyKdTree):
    """A yardstick, since it finds the nearest rows in a ball rather than the first."""

    label = "pykdtree, bounded"
    is_yardstick = True
    ball_query = PyKdTree.nearest


class FpSample(_OneCloudAtATime):
    """Bucket-based sampling, with 2 to the power of the setting as the number of buckets."""

    module = "fpsample"
    label = "fpsample"
    settings = tuple(product((3, 5, 7, 9), (False, True)))

    def farthest_points(self, row: Row, x: Any) -> Results:
        height = min(self.setting[0], int(math.log2(x.shape[-2])))
        return self.each_cloud(lambda rows: self.api.bucket_fps_kdline_sampling(rows, row.k, height, 0), x)
