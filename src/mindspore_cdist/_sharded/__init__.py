"""The messages of `sharded_nearest`, one AllGather each: headers, candidates, and the gradient of x1.

All travel as the int32 words of their bytes, because the CPU's collectives silently narrow int64 and float64.
NumPy writes and reads them, inside operators, so that a graph can hold them.
"""

from collections.abc import Callable
from typing import Any

from mindspore import Tensor, ops
from numpy.typing import NDArray

Array = NDArray[Any]

NAME = "ShardedNearest"


class InOrder(ops.Custom):  # type: ignore[misc]
    """A NumPy step before or after an AllGather. It has a side effect, which that cannot have itself.

    The ranks' graphs differ, and would otherwise send the messages of two searches in different orders.
    """

    def __init__(self, step: Callable[..., Any], shape: Any, dtype: Any, bprop: Any = None) -> None:
        super().__init__(step, shape, dtype, "pyfunc", bprop)
        self.add_prim_attr("side_effect_mem", True)
        self._plain = ops.Custom(step, shape, dtype, "pyfunc", bprop)

    def __call__(self, *inputs: Tensor) -> Any:
        """A trace would repeat the first result of an operator with a side effect."""
        return self._plain(*inputs)
