"""The kinds of metric, and checks of the arguments that choose one."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import mindspore as ms

from .constants import check_unrounded
from .tensor import FLOAT_NAMES, FLOATS, check_bool, dtype_text, type_name


class MetricKind(NamedTuple):
    """The twin of the C++ MetricKind. Its formulas are in ops/composite/metrics."""

    name: str
    takes_p: bool = False  # A kind that takes `p` also takes `squared`.
    is_signed: bool = False  # Values may be negative.


MINKOWSKI = MetricKind("minkowski", takes_p=True)
KINDS = {kind.name: kind for kind in (MINKOWSKI, MetricKind("cosine"), MetricKind("dot", is_signed=True))}

# Other libraries' names for metrics, and the arguments that give each here.
_SPELLINGS = {
    **{name: f'metric="{name}"' for name in KINDS},
    **dict.fromkeys(("euclidean", "l2"), "p=2, the default,"),
    "sqeuclidean": "squared=True",
    **dict.fromkeys(("cityblock", "manhattan", "l1"), "p=1"),
    **dict.fromkeys(("chebyshev", "linf", "inf"), "p=math.inf"),
    **dict.fromkeys(("ip", "inner_product"), 'metric="dot"'),
}


class MetricOptions(NamedTuple):
    """The metric's options, as the caller gave them."""

    name: object = MINKOWSKI.name
    p: object = 2
    squared: object = False
    out_dtype: object = None


@dataclass(frozen=True)
class Metric:
    operator: str  # The name for error messages.
    kind: MetricKind
    p: float
    squared: bool
    dtype: ms.Type
    out_dtype: ms.Type
    may_use_matmul: bool = True  # The CPU kernels ignore this: their result is the same either way.

    @property
    def is_euclidean(self) -> bool:
        return self.kind == MINKOWSKI and self.p == 2

    @property
    def working_dtype(self) -> ms.Type:
        """The float type to compute in."""
        return ms.float64 if ms.float64 in (self.dtype, self.out_dtype) else ms.float32

    def check_constant(self, name: str, value: object) -> None:
        """Refuses a constant that a graph has rounded, in float64 only: float32 distances err as much."""
        if self.working_dtype == ms.float64:
            check_unrounded(self.operator, name, value)

    def unrounded(self) -> Metric:
        """The same distances, from and to the working dtype."""
        return replace(self, dtype=self.working_dtype, out_dtype=self.working_dtype)


def _advice(operator: str, name: str) -> str:
    spelling = _SPELLINGS.get(name.lower())
    # These two operators have no argument `squared`.
    if spelling == "squared=True" and operator in ("FarthestPoints", "ShardedNearest"):
        spelling = "p=2, which finds the same rows,"
    return f" Pass {spelling} instead." if spelling else ""


def check_p(operator: str, p: object) -> float:
    if isinstance(p, bool) or not isinstance(p, Real):
        advice = _advice(operator, p) if isinstance(p, str) else ""
        raise TypeError(f"For '{operator}', 'p' must be an int or a float, but got {type_name(p)}.{advice}")
    if p < 0 or p != p:
        raise ValueError(f"For '{operator}', 'p' must be in [0, inf], but got {p}.")
    return abs(float(p)) if p <= sys.float_info.max else math.inf


def check_metric(operator: str, options: MetricOptions, dtype: ms.Type) -> Metric:
    name, p, out_dtype = options.name, options.p, dtype if options.out_dtype is None else options.out_dtype
    if not isinstance(name, str):
        raise TypeError(f"For '{operator}', 'metric' must be a str, but got {type_name(name)}.")
    if name not in KINDS:
        raise ValueError(
            f"For '{operator}', 'metric' must be in {tuple(KINDS)}, but got {name!r}."
            + _advice(operator, name)
        )
    kind, order, squared = KINDS[name], check_p(operator, p), check_bool(operator, "squared", options.squared)
    if not kind.takes_p and order != 2:
        raise ValueError(f"For '{operator}', 'p' must be 2 when 'metric' is {name!r}, but got {p}.")
    if not kind.takes_p and squared:
        raise ValueError(
            f"For '{operator}', 'squared' must be False when 'metric' is {name!r}, but got True."
        )
    if squared and order != 2:
        raise ValueError(f"For '{operator}', 'p' must be 2 when 'squared' is True, but got {p}.")
    if not isinstance(out_dtype, ms.Type) or out_dtype not in FLOATS:
        raise TypeError(
            f"For '{operator}', 'out_dtype' must be {FLOAT_NAMES}, but got {dtype_text(out_dtype, FLOATS)}."
        )
    metric = Metric(operator, kind, order, squared, dtype, out_dtype)
    if 1 < order < 1e6:  # Outside this range, p's last digits change no distance.
        metric.check_constant("p", p)
    return metric
