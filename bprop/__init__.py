"""The kernels' bprops, MindSpore's name for VJPs. Each is built from the kernels that it calls.

MindSpore compiles a bprop, so it has a fixed number of arguments: the inputs, the output and its gradient. A
name such as ``dx`` is a gradient, and ``t`` and ``s`` are directions.
"""

from collections.abc import Callable
from typing import Any

from mindspore import Tensor

Function = Callable[..., Any]
Tensors = tuple[Tensor, ...]
