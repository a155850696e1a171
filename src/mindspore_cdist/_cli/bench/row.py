"""One line of the benchmark, and its inputs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .data import DATA, PHOTOGRAPHS, Array, potentials

OURS = "mindspore-cdist"
_PADDING_STEP = 200
_SKEW = np.array([[1, 0, 0], [0.4, 1, 0], [0.3, -0.5, 1]])


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    operation: str  # a method of the libraries
    shape: tuple[int, ...]  # [batch,] P, R, M for distances between two sets; otherwise the input's shape
    peers: tuple[str, ...]  # without those that would need minutes or many gigabytes
    p: float = 2.0
    k: int = 1
    dtype: str = "float32"
    data: str = "random"
    query_scale: float = 1.0
    tied: float | None = None  # the value that a quarter of the queries hold
    file: str | None = None  # holds the rows; `data` says whether the queries are "own" or "held out"
    metric: str = "minkowski"
    exclude_self: bool = False  # the queries are then the rows themselves
    radius: float | None = None
    mask: str | None = None  # "padding" for the last quarter of both sets, or "pairs" for a random half
    is_padded: bool = False  # radius_graph gets a `max_edges` that is about a tenth too large
    temperature: float = 1.0
    has_potentials: bool = False  # the bias is Sinkhorn's potentials for a moved and squeezed x2
    threads: int | None = None
    burst: int = 1  # calls between two waits for the result
    baseline: str | None = None  # the row that this one is a variation of
    device: str = "CPU"

    def on(self, device: str) -> Row:
        """On Ascend the peers are `mint.cdist` and a plain product, for the rows that have them."""
        if device == "CPU":
            return self
        has_product = self.p == 2 and self.operation in ("cdist", "nearest") and self.dtype == "float32"
        peers = ("mindspore",) * ("mindspore" in self.peers and self.operation == "cdist") + (
            "matmul",
        ) * has_product
        return replace(self, device=device, peers=peers)

    def shrunk(self, factor: int) -> Row:
        """The same row with inputs of that many times fewer rows, and the same features."""
        counts = (
            max(size // factor, min(size, max(16, self.k)))
            for size in self.shape[: max(len(self.shape) - 1, 1)]
        )
        return replace(self, shape=(*counts, *self.shape[1:][-1:]))

    @property
    def needs_photographs(self) -> bool:
        return self.data in PHOTOGRAPHS

    @property
    def size(self) -> str:
        return " x ".join(f"{extent:,}" if extent > 9999 else str(extent) for extent in self.shape)

    def inputs(self) -> list[Array]:
        """Seeded inputs. Half types come as float32 that holds their values exactly."""
        random = np.random.default_rng(0)
        if self.operation == "floor_divide":
            ranges = ((-1e6, 1e6), (1, 1e3))
            return [random.uniform(low, high, self.shape).astype(self.dtype) for low, high in ranges]
        if self.operation.startswith("radius_graph"):
            return self._atoms(random)
        if self.operation in ("gather_backward", "segment_sum_backward"):
            return self._messages(random)
        if self.operation == "farthest_points" and self.file:
            return [np.load(self.file).astype(np.float32)]
        if self.operation in ("pdist", "diagflat", "farthest_points"):
            return [self._floats(random, self.shape, self.data)]
        *batch, rows1, rows2, features = self.shape
        shapes: list[tuple[int, ...]] = [(rows1, features), (rows2, features)]
        if self.operation in ("cdist_backward", "cdist_second_derivative", "step_backward"):
            shapes.append((rows1, rows2))
        if self.operation == "nearest_backward":
            shapes.append((rows1, self.k))
        if self.operation in ("softmin_backward", "softmin_second_derivative"):
            shapes.append((rows1,))
        kinds = self.data, self.data, "random"  # The third is a gradient's weights.
        arrays = self._from_file(random, self.file) if self.file else []
        arrays += [
            self._floats(random, (*batch, *shapes[i]), kinds[i]) for i in range(len(arrays), len(shapes))
        ]
        arrays[0] *= self.query_scale
        if self.tied is not None:
            arrays[0][::4] = self.tied
        if self.data == "padded":
            arrays[1][::_PADDING_STEP], arrays[2][:, ::_PADDING_STEP] = np.inf, 0
        if self.has_potentials:
            arrays[1] = arrays[1] * np.array([1.2, 0.9, 0.8], np.float32) + np.float32(0.2)
            arrays.append(potentials(arrays[0], arrays[1], self.temperature))
        if self.exclude_self:
            arrays[0] = arrays[1].copy()
        if self.mask == "pairs":
            arrays.append(random.integers(2, size=(rows1, rows2), dtype=bool))
        if self.mask == "padding":
            arrays += [np.arange(rows1)[:, None] < 0.75 * rows1, np.arange(rows2) < 0.75 * rows2]
        return arrays

    def _from_file(self, random: np.random.Generator, file: str) -> list[Array]:
        rows, (queries, columns, _) = random.permutation(np.load(file).astype(np.float32)), self.shape
        return [
            rows[:queries].copy(),
            rows[-columns:] if self.data == "held out" else random.permutation(rows[:columns]),
        ]

    def _atoms(self, random: np.random.Generator) -> list[Array]:
        """Atoms at a density of 1, with a cell or each atom's molecule if `data` asks for it."""
        if self.data == "molecules":
            batch = np.repeat(np.arange(self.shape[0]), random.integers(10, 31, self.shape[0]))
            return [random.random((len(batch), 3), np.float32), batch]
        cell = (_SKEW if self.data == "crystal" else np.eye(3)) * self.shape[0] ** (1 / 3)
        return [
            x.astype(np.float32)
            for x in (random.random(self.shape) @ cell, cell)[: 1 + (self.data == "crystal")]
        ]

    def _messages(self, random: np.random.Generator) -> list[Array]:
        """The atoms' rows, the edges' rows, and each edge's atom. A warm-up takes the first 32 of each."""
        edges, atoms, features = self.shape
        indices = random.integers(atoms, size=edges)
        indices[:32] %= 32
        return [*(self._floats(random, (rows, features), self.data) for rows in (atoms, edges)), indices]

    def _floats(self, random: np.random.Generator, shape: tuple[int, ...], kind: str) -> Array:
        values = DATA[kind](random, shape).astype(np.float32)
        if self.dtype == "bfloat16":
            return np.asarray((values.view(np.uint32) & 0xFFFF0000).view(np.float32))
        return np.asarray(values.astype(self.dtype).astype(np.float32))
