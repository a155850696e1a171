"""Checks the filter, which says which pairs count, and the scalars and masks that go with pairs."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import mindspore as ms

from .metric import Metric, MetricKind
from .tensor import (
    FLOATS,
    UNKNOWN_RANK,
    Opaque,
    Shape,
    TensorSpec,
    check_bool,
    check_tensor,
    may_equal,
    type_name,
)

_VARIABLE_NUMBERS = [Opaque(f"a variable {dtype}") for dtype in (ms.int64, ms.float32, ms.float64)]


class FilterOptions(NamedTuple):
    """The filter's options, as the caller gave them."""

    x2_mask: object = None
    mask: object = None
    exclude_self: object = False
    radius: object = None


class ScalarRule(NamedTuple):
    """The rule for an argument that is a number or a float tensor, and may change on every call."""

    operator: str
    name: str
    demand: str
    is_valid: Callable[[float], bool]

    def check(self, argument: object, target: Shape = ()) -> None:
        """A tensor must broadcast to ``target``."""
        if isinstance(argument, TensorSpec):
            if check_tensor(self.operator, self.name, argument).dtype not in FLOATS:
                raise TypeError(
                    f"For '{self.operator}', the dtype of '{self.name}' must be a float, "
                    f"but got {argument.dtype}."
                )
            if target:
                check_broadcasts(self.operator, self.name, argument.shape, target)
            elif argument.shape not in ((), UNKNOWN_RANK):
                raise ValueError(
                    f"For '{self.operator}', '{self.name}' must be a scalar, but got shape {argument.shape}."
                )
        elif isinstance(argument, Real) and not isinstance(argument, bool):
            self.check_value(argument)
        elif argument not in _VARIABLE_NUMBERS:
            raise TypeError(
                f"For '{self.operator}', '{self.name}' must be a number or a Tensor, "
                f"but got {type_name(argument)}."
            )

    def check_value(self, value: Real | float) -> None:
        if not self.is_valid(value):  # type: ignore[arg-type]
            raise ValueError(f"For '{self.operator}', '{self.name}' must be {self.demand}, but got {value}.")


def radius_rule(operator: str, kind: MetricKind) -> ScalarRule:
    lowest = -math.inf if kind.is_signed else 0
    return ScalarRule(operator, "radius", f"in [{lowest}, inf]", lambda radius: radius >= lowest)


def check_filter(options: FilterOptions, pairs: Shape, metric: Metric) -> bool:
    """Returns ``exclude_self``. ``pairs`` is ``[..., P, R]``."""
    operator, (x2_mask, mask, exclude_self, radius) = metric.operator, options
    for name, argument, target in ("x2_mask", x2_mask, of_x2_rows(pairs)), ("mask", mask, pairs):
        if argument is not None:
            check_mask(operator, name, argument, target)
    excludes_self = check_bool(operator, "exclude_self", exclude_self)
    if excludes_self and pairs != UNKNOWN_RANK and not may_equal(*pairs[-2:]):
        raise ValueError(
            f"For '{operator}', 'exclude_self' needs as many rows in 'x1' as in 'x2', "
            f"but got {pairs[-2]} and {pairs[-1]}."
        )
    if radius is not None:
        radius_rule(operator, metric.kind).check(radius, pairs[:-1] or UNKNOWN_RANK)
        metric.check_constant("radius", radius)
    return excludes_self


def check_mask(operator: str, name: str, argument: object, target: Shape) -> None:
    shape, dtype = check_tensor(operator, name, argument)
    if dtype != ms.bool_:
        raise TypeError(f"For '{operator}', the dtype of '{name}' must be Bool, but got {dtype}.")
    check_broadcasts(operator, name, shape, target)


def of_x2_rows(pairs: Shape) -> Shape:
    return (*pairs[:-2], pairs[-1])


def check_broadcasts(operator: str, name: str, shape: Shape, target: Shape) -> None:
    if UNKNOWN_RANK in (shape, target):
        return
    sizes = zip(reversed(shape), reversed(target))
    if len(shape) > len(target) or not all(size == 1 or may_equal(size, full) for size, full in sizes):
        raise ValueError(f"For '{operator}', '{name}' must broadcast to {target}, but got {shape}.")
