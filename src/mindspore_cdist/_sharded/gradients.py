"""The backward pass. Each rank differentiates its own pairs, and the third message sums x1's gradients.

A rank sends its partial gradient even if it wants only that of its shard, since another rank may want x1's.
Both builders give (distances, x1, x2_shard, picks, agreement) -> those distances, with their gradients.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from .._bprop.zeros import zeros_like
from .._infer.metric import Metric
from .._ops.composite.metrics import formulas_of
from .._ops.composite.nearest import attach_gradients
from .._ops.composite.route import Route
from .._ops.cpu.distance import gradient_kernel, metric_attributes
from .._ops.cpu.kernel import Attributes, Kernel
from .._ops.framework import Binary, Function, Tensors, pynative
from .._ops.framework.compiler import InlinedCall, compiled_at_each_call
from .._ops.framework.copies import copier
from .._ops.framework.device import device_target
from . import NAME, Array, InOrder
from .headers import SENDS, TICKET

_numbers = count()  # MindSpore tells primitives apart by their attributes.
_SECOND_ORDER = f"For '{NAME}', derivatives are available to the first order, but got a second."


def _anew_at_each_call(build: Callable[[], Function]) -> Function:
    """A graph rewrites a bprop with side effects for its caller, so each call needs a new primitive."""
    new = ops.constexpr(build, reuse_result=False)

    @compiled_at_each_call
    def in_graph(*inputs: Tensor) -> Any:
        return new()(*inputs)

    call = InlinedCall("ShardedRule", in_graph, build())
    call.add_prim_attr("number", next(_numbers))
    call.add_prim_attr("forbid_reuse_result", True)
    return call


def on_cpu(metric: Metric, group: str) -> Function:
    def build() -> Function:
        own = {"among": group, "words": _words(metric), "number": next(_numbers)}
        # Without the last attribute, a graph ignores the side effects in a bprop.
        return _IDENTITY.bind(**metric_attributes(metric), **own, side_effect_backprop_mem=True)

    return _anew_at_each_call(build)


def _bprop_on_cpu(attributes: Attributes) -> Function:
    settings = dict(attributes)
    del settings["side_effect_backprop_mem"], settings["number"]
    total = _all_reduce(settings.pop("among"), settings.pop("words"))
    grad, after = gradient_kernel(settings, "picked"), _AFTER.bind()
    own_first = ops.Custom(_own_first, lambda _, x: x, lambda _, x: x, "pyfunc", _refuse_of_two)

    def bprop(
        y: Tensor, x1: Tensor, shard: Tensor, picks: Tensor, agreed: Tensor, out: Tensor, dy: Tensor
    ) -> Tensors:
        partial, dshard = grad(x1, shard, own_first(picks, picks), own_first(picks, y), own_first(picks, dy))
        dx1 = total(partial, agreed)
        dshard = ops.cast(after(dshard, dx1), shard.dtype)
        return zeros_like(y), ops.cast(dx1, x1.dtype), dshard, zeros_like(picks), zeros_like(agreed)

    return bprop


_IDENTITY = Kernel("Carry", _bprop_on_cpu)
_AFTER = Kernel("Carry", lambda _: _refuse_of_two)  # Makes a second derivative raise.


def on_route(route: Route, metric: Metric, group: str) -> Function:
    prepare, attach = formulas_of(route, metric).prepare, attach_gradients(route, metric)
    total = _all_reduce(group, _words(metric))
    after, wide = _copying_first(_refuse_of_three), metric.working_dtype

    def bprop(x1: Tensor, link: Tensor, agreed: Tensor, out: Tensor, partial: Tensor) -> Tensors:
        dx1 = total(partial, agreed)
        return dx1, after(zeros_like(link), dx1, agreed), zeros_like(agreed)

    broadcast = _anew_at_each_call(
        lambda: _copying_first(bprop).add_prim_attr("side_effect_backprop_mem", True)
    )

    @compiled_at_each_call
    def with_gradients(y: Tensor, x1: Tensor, shard: Tensor, picks: Tensor, agreed: Tensor) -> Tensor:
        rows = ops.cast(shard, wide)
        # A single value ties the shard to the bprop. The whole shard would be copied to the host.
        queries = broadcast(ops.cast(x1, wide), ops.reshape(rows.sum(), (1,)), agreed)
        if shard.shape[-2] == 0:
            rows = ops.zeros((*shard.shape[:-2], 1, shard.shape[-1]), wide)
        return ops.select(picks >= 0, attach(prepare(queries), prepare(rows), y, picks), y)

    return with_gradients


def _refuse_of_two(a: Tensor, b: Tensor, out: Tensor, dout: Tensor) -> Tensors:
    raise RuntimeError(_SECOND_ORDER)


def _refuse_of_three(a: Tensor, b: Tensor, c: Tensor, out: Tensor, dout: Tensor) -> Tensors:
    raise RuntimeError(_SECOND_ORDER)


def _own_first(picks: Array, values: Array) -> Array:
    """Moves this rank's picks to the front, since the kernel stops at a query's first -1."""
    return np.take_along_axis(values, np.argsort(picks < 0, kind="stable"), -1)


def _first(first: Array, second: Array, third: Array) -> Array:
    return first


def _copying_first(bprop: Function) -> Any:
    primitive = ops.Custom(_first, lambda first, *_: first, lambda first, *_: first, "pyfunc", bprop)
    return primitive.add_prim_attr("number", next(_numbers))


def _words(metric: Metric) -> int:
    """The int32 words in one value of a gradient."""
    return 2 if metric.dtype == ms.float64 else 1


def _all_reduce(group: str, words: int) -> Binary:
    """Builds (this rank's partial gradient, agreement) -> the sum, with the same bits on every rank."""
    gather, (pack, add) = ops.AllGather(group), _operators(words)

    def all_reduce(partial: Tensor, agreed: Tensor) -> Tensor:
        if _is_alone(agreed):
            return partial
        return add(ops.stop_gradient(gather(pack(partial, agreed))), partial)

    return all_reduce


def _never(agreed: Tensor) -> bool:
    return False


# Whether the sum is skipped: no rank needs it, or one has no backward pass. Only PyNative mode can tell.
_is_alone = InlinedCall("ShardedIsAlone", _never, lambda agreed: not agreed.asnumpy()[SENDS])


def _unguarded(x1: Tensor, agreed: Tensor) -> Tensor:
    return x1


def _refuse_partial(partial: Tensor) -> Tensor:
    raise RuntimeError(
        f"For '{NAME}', the gradient of 'x1' needs every rank's backward pass, "
        "but got a rank that differentiates neither 'x1' nor 'x2_shard'."
    )


def _guarded_eagerly(x1: Tensor, agreed: Tensor) -> Tensor:
    """Returns x1, and makes its gradient raise if that would hold only this rank's pairs.

    PyNative mode records every argument, so only the backward pass shows whether the gradient is wanted.
    """
    if pynative.is_differentiated(x1) and _is_alone(agreed):
        return ops.InsertGradientOf(_refuse_partial)(copier(device_target())(x1))
    return x1


guarded = InlinedCall("ShardedGuarded", _unguarded, _guarded_eagerly)


def _add(gathered: Array, like: Array) -> Array:
    if len(set(gathered[:, -1])) > 1:
        raise RuntimeError(f"For '{NAME}', all ranks must differentiate the same searches in the same order.")
    with np.errstate(all="ignore"):
        total = sum(words[:-1].view(like.dtype).astype(np.float64) for words in gathered)
        return np.asarray(total, like.dtype).reshape(like.shape)


@cache
def _operators(words: int) -> tuple[Binary, Binary]:
    # MindSpore tells NumPy operators apart by their functions, and the two sizes infer different shapes.
    def step(partial: Array, agreed: Array) -> Array:
        return np.append(partial.ravel().view(np.int32), np.int32(agreed[TICKET]))[None]

    pack = InOrder(step, lambda partial, *_: [1, words * math.prod(partial) + 1], ms.int32)
    return pack, InOrder(_add, lambda _, like, *rest: like, lambda _, like, *rest: like, _refuse_of_two)
