# The part of MindSpore that the package uses, for mypy: MindSpore ships no type information.
# Any other name is Any here and in the submodules, except among the functions of ops and mint.
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias, TypeVar

from . import mint as mint
from . import ops as ops

_T = TypeVar("_T")
_Operator: TypeAlias = Callable[[Tensor, Tensor | float], Tensor]
Type: TypeAlias = Any

class Tensor:
    shape: tuple[int, ...]
    dtype: Type
    ndim: int
    size: int
    device: str
    nbytes: int
    has_init: bool
    _requires_grad: bool
    _version: int
    def __init__(self, value: object, dtype: Type = ...) -> None: ...
    def __getitem__(self, key: slice) -> Tensor: ...
    def __neg__(self) -> Tensor: ...
    __add__: ClassVar[_Operator]
    __sub__: ClassVar[_Operator]
    __rsub__: ClassVar[_Operator]
    __mul__: ClassVar[_Operator]
    __truediv__: ClassVar[_Operator]
    __lt__: ClassVar[_Operator]
    __le__: ClassVar[_Operator]
    __gt__: ClassVar[_Operator]
    __ge__: ClassVar[_Operator]
    __eq__: ClassVar[_Operator]  # type: ignore[assignment]
    __ne__: ClassVar[_Operator]  # type: ignore[assignment]
    _method: ClassVar[Callable[..., Tensor]]
    astype = contiguous = copy_ = float = from_numpy = sum = to = view = _method
    _other: ClassVar[Callable[..., Any]]
    any = asnumpy = data_ptr = init_data = is_contiguous = item = register_hook = stride = untyped_storage = (
        _other
    )

def jit_class(cls: _T) -> _T: ...
def jit(function: _T) -> _T: ...
def __getattr__(name: str) -> Any: ...
