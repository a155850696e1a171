"""Every use of MindSpore's private names, frames and registries, and every difference between its versions.

Each assumption about MindSpore has one name here, and one test of its own.
"""

from collections.abc import Callable
from typing import Any

from mindspore import Tensor

Function = Callable[..., Any]  # For plumbing that passes any operator's operands on.
Unary = Callable[[Tensor], Tensor]
Binary = Callable[[Tensor, Tensor], Tensor]
Ternary = Callable[[Tensor, Tensor, Tensor], Tensor]
Pair = tuple[Tensor, Tensor]
Tensors = tuple[Tensor, ...]
