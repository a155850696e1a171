"""The three messages of `sharded_nearest`, one AllGather each: headers, candidates, and x1's gradient.

They travel as the int32 words of their bytes, since the CPU's collectives silently narrow int64 and float64.
NumPy writes and reads them inside operators, so that a graph can hold those steps.
"""

from collections.abc import Callable
from typing import Any

from mindspore import Tensor, ops
from numpy.typing import NDArray

Array = NDArray[Any]

NAME = "ShardedNearest"


class InOrder(ops.Custom):
    """A NumPy step before or after an AllGather, marked with a side effect, which AllGather cannot have.

    The ranks' graphs differ, and could otherwise send the messages of two searches in different orders.
    """

    def __init__(self, step: Callable[..., Any], shape: Any, dtype: Any, bprop: Any = None) -> None:
        super().__init__(step, shape, dtype, "pyfunc", bprop)
        self.add_prim_attr("side_effect_mem", True)
        self._plain = ops.Custom(step, shape, dtype, "pyfunc", bprop)

    def __call__(self, *inputs: Tensor) -> Any:
        """Runs without the side effect, since a trace would repeat the first result of such an operator."""
        return self._plain(*inputs)
