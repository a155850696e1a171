"""The backward pass. Each rank differentiates the pairs that it won, and the third message sums x1's parts.

A rank sends its part even if it wants only its shard's gradient, since another may want that of x1.
The builders give (distances, x1, x2_shard, picks, agreement) -> those distances, with their gradients.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from itertools import count

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from .._bprop.zeros import zeros_like
from .._infer.metric import Metric
from .._ops.composite.metrics import measure_of
from .._ops.composite.nearest import with_gradients_of
from .._ops.composite.route import Route
from .._ops.cpu.distance import gradient_kernel, metric_attributes
from .._ops.cpu.kernel import Attributes, Kernel
from .._ops.framework import Function, pynative
from .._ops.framework.compiler import InlinedCall, compiled_at_each_call
from .._ops.framework.copies import copier
from .._ops.framework.device import device_target
from . import NAME, Array, InOrder
from .headers import SENDS, TICKET

Tensors = tuple[Tensor, ...]

_numbers = count()  # MindSpore tells primitives apart by their attributes.
_SECOND_ORDER = f"For '{NAME}', derivatives are available to the first order, but got a second."


class _AtEachCall(InlinedCall):
    """A new primitive for each call in a graph, which rewrites a rule with side effects for its caller."""

    def __init__(self, build: Callable[[], Function]) -> None:
        new = ops.constexpr(build, reuse_result=False)

        @compiled_at_each_call
        def in_a_graph(*inputs: Tensor) -> Tensor:
            return new()(*inputs)

        super().__init__("ShardedRule", in_a_graph)
        self.add_prim_attr("number", next(_numbers))
        self.add_prim_attr("forbid_reuse_result", True)
        self._eager = build()

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self._eager(*inputs)


def on_cpu(metric: Metric, group: str) -> Function:
    def build() -> Function:
        # Without the last attribute, a graph ignores the side effects in a rule.
        own = {
            "among": group,
            "words": _words(metric),
            "number": next(_numbers),
            "side_effect_backprop_mem": True,
        }
        return _CARRY.bind(**metric_attributes(metric), **own)

    return _AtEachCall(build)


def _rule(attributes: Attributes) -> Function:
    settings = dict(attributes)
    del settings["side_effect_backprop_mem"], settings["number"]
    total = _summing(settings.pop("among"), settings.pop("words"))
    grad, after = gradient_kernel(settings, "picked"), _AFTER.bind()
    own_first = ops.Custom(_own_first, lambda _, x: x, lambda _, x: x, "pyfunc", _refuse_of_two)

    def bprop(
        y: Tensor, x1: Tensor, shard: Tensor, picks: Tensor, agreed: Tensor, out: Tensor, dy: Tensor
    ) -> Tensors:
        part, dshard = grad(x1, shard, own_first(picks, picks), own_first(picks, y), own_first(picks, dy))
        dx1 = total(part, agreed)
        return (
            zeros_like(y),
            ops.cast(dx1, x1.dtype),
            ops.cast(after(dshard, dx1), shard.dtype),
            zeros_like(picks),
            zeros_like(agreed),
        )

    return bprop


_CARRY = Kernel("Carry", _rule)
_AFTER = Kernel("Carry", lambda _: _refuse_of_two)  # A second derivative of the shard's gradient meets this.


def on_route(route: Route, metric: Metric, group: str) -> Function:
    prepared, again = measure_of(route, metric).rows, with_gradients_of(route, metric)
    total = _summing(group, _words(metric))
    after, wide = _copying_first(_refuse_of_three), metric.working_dtype

    def bprop(x1: Tensor, link: Tensor, agreed: Tensor, out: Tensor, part: Tensor) -> Tensors:
        dx1 = total(part, agreed)
        return dx1, after(zeros_like(link), dx1, agreed), zeros_like(agreed)

    def build() -> Function:
        return _copying_first(bprop).add_prim_attr("side_effect_backprop_mem", True)  # type: ignore[no-any-return]

    share = _AtEachCall(build)

    @compiled_at_each_call
    def run(y: Tensor, x1: Tensor, shard: Tensor, picks: Tensor, agreed: Tensor) -> Tensor:
        rows = ops.cast(shard, wide)
        # Any one value ties the shard to the rule. All of it would be copied to the host.
        queries = share(ops.cast(x1, wide), ops.reshape(rows.sum(), (1,)), agreed)
        if shard.shape[-2] == 0:
            rows = ops.zeros((*shard.shape[:-2], 1, shard.shape[-1]), wide)
        return ops.select(picks >= 0, again(prepared(queries), prepared(rows), y, picks), y)

    return run


def _refuse_of_two(a: Tensor, b: Tensor, out: Tensor, dout: Tensor) -> Tensors:
    raise RuntimeError(_SECOND_ORDER)


def _refuse_of_three(a: Tensor, b: Tensor, c: Tensor, out: Tensor, dout: Tensor) -> Tensors:
    raise RuntimeError(_SECOND_ORDER)


def _own_first(picks: Array, values: Array) -> Array:
    """The kernel stops at a query's first -1."""
    return np.take_along_axis(values, np.argsort(picks < 0, kind="stable"), -1)


def _first(first: Array, second: Array, third: Array) -> Array:
    return first


def _copying_first(bprop: Function) -> ops.Custom:
    primitive = ops.Custom(_first, lambda first, *_: first, lambda first, *_: first, "pyfunc", bprop)
    return primitive.add_prim_attr("number", next(_numbers))


def _words(metric: Metric) -> int:
    """In each value of a gradient."""
    return 2 if metric.dtype == ms.float64 else 1


def _summing(group: str, words: int) -> Function:
    """Builds (this rank's part, agreement) -> the sum of all parts, with the same bits on every rank."""
    gather, (pack, add) = ops.AllGather(group), _operators(words)

    def run(part: Tensor, agreed: Tensor) -> Tensor:
        if _is_alone(agreed):
            return part
        return add(ops.stop_gradient(gather(pack(part, agreed))), part)

    return run


def _never(agreed: Tensor) -> bool:
    return False


class _IsAlone(InlinedCall):
    """Whether no rank needs the sum, or one has no backward pass. Only PyNative mode can tell."""

    def __init__(self) -> None:
        super().__init__("ShardedIsAlone", _never)

    def __call__(self, agreed: Tensor) -> bool:
        return not agreed.asnumpy()[SENDS]


_is_alone = _IsAlone()


def _unguarded(x1: Tensor, agreed: Tensor) -> Tensor:
    return x1


def _refuse_part(part: Tensor) -> Tensor:
    raise RuntimeError(
        f"For '{NAME}', the gradient of 'x1' needs every rank's backward pass, "
        "but got a rank that differentiates neither 'x1' nor 'x2_shard'."
    )


class _Guarded(InlinedCall):
    """x1, whose gradient raises if it would be only this rank's part.

    PyNative mode records every argument, so only the backward pass shows whether that gradient is wanted.
    """

    def __init__(self) -> None:
        super().__init__("ShardedGuarded", _unguarded)

    def __call__(self, x1: Tensor, agreed: Tensor) -> Tensor:
        if pynative.is_differentiated(x1) and _is_alone(agreed):
            return ops.InsertGradientOf(_refuse_part)(copier(device_target())(x1))
        return x1


guarded = _Guarded()


def _add(gathered: Array, like: Array) -> Array:
    if len(set(gathered[:, -1])) > 1:
        raise RuntimeError(f"For '{NAME}', all ranks must differentiate the same searches in the same order.")
    with np.errstate(all="ignore"):
        total = sum(words[:-1].view(like.dtype).astype(np.float64) for words in gathered)
        return np.asarray(total, like.dtype).reshape(like.shape)


@cache
def _operators(words: int) -> tuple[ops.Custom, ops.Custom]:
    # MindSpore tells NumPy operators apart by their functions, and the two sizes infer different shapes.
    def step(part: Array, agreed: Array) -> Array:
        return np.append(part.ravel().view(np.int32), np.int32(agreed[TICKET]))[None]

    pack = InOrder(step, lambda part, *_: [1, words * math.prod(part) + 1], ms.int32)
    return pack, InOrder(_add, lambda _, like, *rest: like, lambda _, like, *rest: like, _refuse_of_two)
