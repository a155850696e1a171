"""What a library must do to be measured.

An operation takes the row and its inputs, and returns a tuple whose first element is checked for accuracy.
"""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from .data import Array
from .row import Row

Results = Sequence[Any]


class Library:
    module: str
    label: str

    is_yardstick = False  # It computes no distance, so it has no error.
    settling_seconds = 0.0  # After its process has been stopped.
    compiles = False  # For each number of features, so the first call would time its compiler.
    multiplies = False  # At p=2 it is built on a matrix product, and should run near that speed.
    settings: Sequence[Any] = (None,)  # The quickest on a row becomes its `setting`.
    setting: Any = None

    def __init__(self, device: str = "CPU") -> None:
        self.api: Any = importlib.import_module(self.module)

    def tensor(self, array: Array, dtype: str) -> Any:
        return array

    def wait(self, results: Results) -> None:
        """Returns once the results are computed."""

    def sampled(self, row: Row, results: Results, sample: list[int]) -> Array:
        """Those rows of the first result. Of a graph, those centres' summed lengths."""
        values = self.array(results[0])
        if row.operation == "radius_graph":
            values = np.bincount(self.array(results[1][1]).astype(int), values, max(sample) + 1)
        return values[sample]

    def array(self, tensor: Any) -> Array:
        return np.asarray(tensor, np.float64)
