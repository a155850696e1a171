from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, overload

from . import Tensor, Type

_T = TypeVar("_T")
_Shape: TypeAlias = tuple[int, ...]

_unary: Callable[[Tensor], Tensor]
abs = exp = floor = isfinite = log = logical_not = nonzero = sign = sqrt = zeros_like = _unary
_binary: Callable[[Tensor, Tensor], Tensor]
gather_nd = logical_and = logical_or = maximum = minimum = not_equal = pow = searchsorted = _binary
_on_axis: Callable[[Tensor, int], Tensor]
cumsum = expand_dims = squeeze = _on_axis
_to_shape: Callable[[Tensor, _Shape], Tensor]
broadcast_to = reshape = transpose = _to_shape
addn: Callable[[Sequence[Tensor]], Tensor]
cast: Callable[[Tensor, Type], Tensor]
cat: Callable[[Sequence[Tensor], int], Tensor]
depend: Callable[[Tensor, object], Tensor]
gather: Callable[[Tensor, Tensor, int], Tensor]
gather_elements: Callable[[Tensor, int, Tensor], Tensor]
movedim: Callable[[Tensor, int, int], Tensor]
range: Callable[..., Tensor]
scalar_to_tensor: Callable[[complex, Type], Tensor]
scatter_nd: Callable[[Tensor, Tensor, _Shape], Tensor]
select: Callable[[Tensor, Tensor, Tensor], Tensor]
shape_mul: Callable[[_Shape], int]
size: Callable[[Tensor], int]
unsorted_segment_sum: Callable[[Tensor, Tensor, int], Tensor]
unstack: Callable[[Tensor, int], tuple[Tensor, ...]]
zeros: Callable[[_Shape | Tensor, Type], Tensor]
_predicate: Callable[[object], bool]
isconstant = is_sequence_shape_unknown = is_sequence_value_unknown = _predicate

_primitive: Callable[..., Callable[..., Tensor]]
AllGather = Argmax = BatchMatMul = Identity = InsertGradientOf = RealDiv = ReduceMax = ReduceSum = _primitive
_other: Any
CustomRegOp = GradOperation = TopK = functional = functional_overload = operations = _other

class Primitive:
    def __init__(self, name: str) -> None: ...
    def __call__(self, *inputs: Any, **named: Any) -> Any: ...
    def __getattr__(self, attribute: str) -> Any: ...

class PrimitiveWithInfer(Primitive): ...

class Custom(Primitive):
    def __init__(self, *arguments: Any) -> None: ...

def stop_gradient(value: _T) -> _T: ...
@overload
def constexpr(function: _T, *, reuse_result: bool = ...) -> _T: ...
@overload
def constexpr(*, reuse_result: bool = ..., check: bool = ...) -> Callable[[_T], _T]: ...
