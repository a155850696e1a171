"""Every use of MindSpore's private names, frames and registries, and every difference between its versions.

Each assumption has one name here, and one test in tests/test_framework.py.
"""

from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]
