"""Gradient rules. Each is built from the kernels that it calls.

MindSpore compiles a rule, so it takes a fixed number of arguments: the inputs, the output and its gradient.
"""

from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]
