"""The array operations that a route supplies, under NumPy's names. An instance is always called ``xp``.

Only what differs between routes is here. Algorithms call ``mindspore.ops`` for the rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import mindspore as ms
from mindspore import Tensor

from ..._infer.tensor import Shape
from ..framework import Pair


class ArrayOps(Protocol):
    """What every route has. Reductions keep their axis."""

    MATMUL_DTYPE: ms.Type
    MOST_HALF_KEYS: int  # Up to this many indices are sorted as float16, where that is faster.
    has_float64: bool
    has_rank_limit: bool  # A sum over a tensor above MAX_RANK cannot be differentiated.
    has_run_time_cuts: bool  # The graph may hold the loops of loops.py.
    may_be_mapped: bool  # By vmap.
    may_divide_by_reciprocal: bool  # Then a quotient may be off in its last place.

    def widest_dtype(self, dtype: ms.Type) -> ms.Type:
        """float64 if the route has it, and otherwise `dtype`."""

    def widen_for_sum(self, x: Tensor) -> Tensor:
        """Widens a tensor that is about to be repeated or gathered, since its gradient is a long sum."""

    def as_output(self, y: Tensor) -> Tensor:
        """Marks an operator's result."""

    def depend(self, x: Tensor, earlier: object) -> Tensor:
        """`x`, once `earlier` is computed. Without it, a graph starts all blocks at once."""

    def has_static_shape(self, x: Tensor) -> bool:
        """Whether ``x.shape`` will still hold when the graph runs."""

    def cuts_at_run_time(self, x1: Tensor, x2: Tensor) -> bool:
        """Whether either shape is dynamic, and the route `has_run_time_cuts`."""

    def size(self, x: Tensor, axis: int) -> Tensor:
        """The length of a negative axis at run time."""

    def arange(self, count: int | Tensor, dtype: ms.Type = ms.int32) -> Tensor:
        """0 to ``count - 1``. A tensor ``count`` needs `LoopOps`. Unless constant, it may give int64."""

    def row_indices(self, x: Tensor) -> Tensor:
        """An int64 `arange` over the axis -2."""

    def triu_indices(self, x: Tensor) -> Pair:
        """The pairs i < j of the rows of `x`."""

    def triu_flat_indices(self, x: Tensor) -> Tensor:
        """The same pairs, as indices into the flattened matrix."""

    def flatten_matrices(self, x: Tensor) -> Tensor:
        """Merges the last two axes."""

    def expand_dims(self, x: Tensor, axis: int) -> Tensor: ...
    def matrix_transpose(self, x: Tensor) -> Tensor: ...
    def concat(self, arrays: Sequence[Tensor], axis: int) -> Tensor: ...
    def array_split(self, x: Tensor, axis: int, count: int) -> Sequence[Tensor]: ...
    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor: ...
    def take_along_axis(self, x: Tensor, indices: Tensor, axis: int = -1) -> Tensor: ...
    def take_rows(self, matrix: Tensor, indices: Tensor) -> Tensor:
        """`take` on axis 0, with a gradient that can be differentiated again."""

    def broadcast_operand(self, x: Tensor, shape: Shape) -> Tensor:
        """Broadcasts an elementwise operand beforehand, where that is cheaper than leaving it implicit."""

    def pad(self, x: Tensor, axis: int, count: int, value: float) -> Tensor:
        """Appends `count` values to the axis -1 or -2."""

    def pad_features(self, x: Tensor) -> Tensor:
        """Appends two zeros to each row, so that no row is empty or broadcasts against a longer one."""

    def less(self, x: Tensor, limit: Tensor) -> Tensor:
        """``x < limit``, and False if either is NaN."""

    def less_equal(self, x: Tensor, limit: Tensor) -> Tensor: ...
    def masked_fill(self, x: Tensor, flags: Tensor, value: Tensor) -> Tensor:
        """``where(flags, value, x)`` for a scalar value. The flags are shaped as `x`, or broadcast for it."""

    def keep_where(self, x: Tensor, flags: Tensor, value: Tensor) -> Tensor:
        """``where(flags, x, value)``, likewise."""

    def sum(self, x: Tensor, axis: int) -> Tensor:
        """Without `LoopOps`, the axis must be the last. For a dynamic shape, any other must not be empty."""

    def count_in_rows(self, flags: Tensor) -> Tensor:
        """The True values along the last axis, in int32."""

    def max(self, x: Tensor) -> Tensor:
        """Over the last axis. An empty row gives -inf."""

    def min(self, x: Tensor) -> Tensor:
        """Over the last axis. An empty row gives inf."""

    def topk(self, scores: Tensor, k: int) -> Pair:
        """Each row's highest scores and their indices, with ties in any order."""

    def stable_topk(self, scores: Tensor, k: int) -> Pair:
        """The same with int64 indices, and ties in index order."""

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """In MATMUL_DTYPE. Call it inside `Route.batched`."""

    def can_matmul(self, x1: Tensor, x2: Tensor) -> bool:
        """Whether a matrix product of these rows can run here, and pays.

        If `cuts_at_run_time`, they must have rank 3, and the answer comes at run time too.
        """

    def can_expand(self, x1: Tensor, x2: Tensor) -> bool:
        """The same for the Euclidean expansion, which also has near pairs to redo."""


class LoopOps(ArrayOps, Protocol):
    """The optional operations, for algorithms with a loop. ONNX lacks them: see `Route.loop_xp`."""

    SORT_KEY_DTYPE: ms.Type  # For sorting indices that float32 cannot hold.
    SMALLEST_SQUARE: float  # A larger sum of squares has lost nothing that matters to underflow.

    def argmax(self, scores: Tensor) -> Tensor:
        """The int64 index of each row's first maximum."""

    def argsort(self, keys: Tensor) -> Tensor:
        """Stable and ascending, along the last axis."""

    def span(self, start: int, count: int) -> Tensor:
        """`count` indices from `start`, for sizes that are known only at run time."""

    def last(self, x: Tensor, axis: int) -> Tensor:
        """The last slice, with the axis kept."""

    def take_or_empty(self, vector: Tensor, indices: Tensor) -> Tensor:
        """`take`, with a gradient even if there are no indices."""

    def index_add(self, matrix: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
        """A copy of the matrix with `rows` added at those row indices."""

    def put(self, column: Tensor, indices: Tensor, values: Tensor, is_used: Tensor) -> Tensor:
        """A copy of the column with new values. An entry that is not used repeats one that is."""

    def nonzero(self, flags: Tensor) -> Tensor:
        """The indices at which a vector is True."""

    def nth_nonzero(self, flags: Tensor, n: Tensor) -> Tensor:
        """``nonzero(flags)[n]``."""

    def row_of(self, indices: Tensor, rows: int, columns: int) -> Tensor:
        """``indices // columns`` exactly, for indices into a flattened matrix of under 2^31 elements."""

    def count_nonzero(self, flags: Tensor) -> Tensor:
        """Over all axes, as int32 [1]."""

    def max_false_per_row(self, flags: Tensor) -> Tensor:
        """The most False values in one row of a matrix, as int32 [1]."""

    def cumsum(self, flags: Tensor) -> Tensor:
        """Of a vector of flags or counts, in int32."""

    def floor_divide(self, counts: Tensor, divisor: Tensor) -> Tensor:
        """For integers that are not negative. It may round as a division in float32 would."""

    def square(self, x: Tensor) -> Tensor: ...
    def sqrt(self, squares: Tensor) -> Tensor:
        """Where autodiff meets it, a square that is not positive gives 0, with a derivative of 0."""

    # The rest tune composite/expansion to the route's matrix product.

    def centre(self, rows: Tensor, limit: Tensor) -> Tensor:
        """A point [B, 1, M] among the rows. Values whose magnitude is not below `limit` count as 0."""

    def near_ratio(self, features: int) -> Tensor | float:
        """A pair is near if its square is below this ratio of |a|^2 + |b|^2."""

    def bound_factor(self, features: int) -> Tensor | float:
        """Scales a squared length down by more than the product's worst error, to give a lower bound."""

    def should_redo(self, count: Tensor, a_lengths: Tensor, b_lengths: Tensor) -> Tensor:
        """Whether to redo only the `count` near pairs, instead of taking the differences of all pairs."""
