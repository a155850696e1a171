"""Inference for gather and segment_sum."""

from __future__ import annotations

import sys
from typing import NamedTuple

import mindspore as ms

from .tensor import (
    COMPLEX,
    MAX_RANK,
    UNKNOWN_RANK,
    UNKNOWN_SIZE,
    Opaque,
    Shape,
    TensorSpec,
    check_floats,
    check_int,
    check_tensor,
    may_be_alike,
)

_INDEX_DTYPES = ms.int32, ms.int64
_VARIABLE_INTS = Opaque("a variable Int32"), Opaque("a variable Int64")


class Indexing(NamedTuple):
    dtype: ms.Type
    batch_dims: int = 0


def gather(x: object, indices: object, batch_dims: object) -> tuple[tuple[Indexing], TensorSpec]:
    shape, dtype = check_tensor("Gather", "x", x, min_rank=1)
    if dtype in COMPLEX:
        raise TypeError(
            f"For 'Gather', the dtype of 'x' must be a float, an integer or Bool, but got {dtype}."
        )
    places, rank = _check_indices("Gather", indices, batch_dims)
    output = UNKNOWN_RANK
    if UNKNOWN_RANK not in (shape, places):
        if len(shape) <= rank or not may_be_alike(shape[:rank], places[:rank]):
            raise ValueError(
                f"For 'Gather', 'x' must start with the batch of 'indices', {places[:rank]}, "
                f"and then have rows, but got {shape}."
            )
        output = _check_rank("Gather", places + shape[rank + 1 :])
    return (Indexing(dtype, rank),), TensorSpec(output, dtype)


def segment_sum(
    values: object, indices: object, count: object, batch_dims: object
) -> tuple[tuple[Indexing], TensorSpec]:
    shape, dtype = check_floats("SegmentSum", "values", values)
    places, rank = _check_indices("SegmentSum", indices, batch_dims)
    segments = UNKNOWN_SIZE if count in _VARIABLE_INTS else check_int("SegmentSum", "count", count)
    if count not in _VARIABLE_INTS and not 0 <= segments <= sys.maxsize:
        raise ValueError(f"For 'SegmentSum', 'count' must be in [0, 2^63), but got {segments}.")
    output = UNKNOWN_RANK
    if UNKNOWN_RANK not in (shape, places):
        if not may_be_alike(shape[: len(places)], places):
            raise ValueError(
                f"For 'SegmentSum', 'values' must start with the shape of 'indices', {places}, "
                f"but got {shape}."
            )
        output = _check_rank("SegmentSum", places[:rank] + (segments,) + shape[len(places) :])
    return (Indexing(dtype, rank),), TensorSpec(output, dtype)


def check_indices(operator: str, name: str, argument: object) -> Shape:
    shape, dtype = check_tensor(operator, name, argument)
    if dtype not in _INDEX_DTYPES:
        raise TypeError(f"For '{operator}', the dtype of '{name}' must be Int32 or Int64, but got {dtype}.")
    return shape


def _check_indices(operator: str, indices: object, batch_dims: object) -> tuple[Shape, int]:
    shape, rank = check_indices(operator, "indices", indices), check_int(operator, "batch_dims", batch_dims)
    most = MAX_RANK if shape == UNKNOWN_RANK else len(shape)
    if not 0 <= rank <= most:
        raise ValueError(
            f"For '{operator}', 'batch_dims' must be in [0, {most}], the rank of 'indices', but got {rank}."
        )
    return shape, rank


def _check_rank(operator: str, output: Shape) -> Shape:
    if len(output) > MAX_RANK:
        raise ValueError(
            f"For '{operator}', the rank of the output must be at most {MAX_RANK}, but got shape {output}."
        )
    return output
