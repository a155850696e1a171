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

    is_yardstick = False  # A yardstick computes no distance, so it has no error.
    settling_seconds = 0.0  # How long to wait after its process has been resumed.
    compiles = False  # It compiles for each number of features, which the first call must not time.
    multiplies = False  # At p=2 it is built on a matrix product, and should run near that speed.
    settings: Sequence[Any] = (None,)  # The quickest of these on a row becomes `setting`.
    setting: Any = None

    def __init__(self, device: str = "CPU") -> None:
        self.api: Any = importlib.import_module(self.module)

    def tensor(self, array: Array, dtype: str) -> Any:
        return array

    def wait(self, results: Results) -> None:
        """Returns once the results are computed."""

    def sampled(self, row: Row, results: Results, sample: list[int]) -> Array:
        """Those rows of the first result. For an edge list, those centres' summed lengths."""
        values = self.array(results[0])
        if row.operation == "radius_graph":
            centres = self.array(results[1][1]).astype(int)  # An empty edge's is -1.
            values = np.bincount(centres + 1, values, max(sample) + 2)[1:]
        return values[sample]

    def array(self, tensor: Any) -> Array:
        return np.asarray(tensor, np.float64)
