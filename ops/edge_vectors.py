"""The vectors of radius_graph's edges."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor

from .._bprop import radius_graph as bprop
from .._infer import radius_graph as infer
from .composite import edge_vectors as composite
from .cpu.distance import flags
from .cpu.kernel import Attributes, Kernel, waited_for
from .dispatch.operator import Operator
from .framework import Function
from .framework.compiler import entry_point, public
from .framework.primitives import as_dtype
from .gather import by_indexer


def _gradient(forward: Attributes) -> Function:
    return _GRAD.bind(**{name: value for name, value in forward.items() if name != "is_tangent"})


# With is_tangent an empty edge gives zeros, which makes the kernel its own JVP.
_KERNEL: Kernel = Kernel("EdgeVectors", lambda forward: bprop.of_vectors(_gradient(forward)))
_GRAD: Kernel = Kernel(
    "EdgeVectorsGrad",
    lambda attributes: bprop.of_vectors_grad(_KERNEL.bind(**attributes, is_tangent=True)),
    outputs=2,
)


def _cpu(options: infer.VectorOptions) -> Function:
    kernel = waited_for(_KERNEL.bind(**flags(has_batch=options.has_batch, has_cell=options.has_cell)))
    no_batch, no_cell, no_shifts = Tensor([0], ms.int64), Tensor([0], ms.float32), Tensor([0], ms.int32)

    def vectors(x: Tensor, cell: Tensor | None, batch: Tensor | None, edges: Tensor, shifts: Any) -> Any:
        cell, shifts = (no_cell, no_shifts) if cell is None else (cell, shifts)
        return kernel(x, no_batch if batch is None else batch, cell, edges, shifts)

    return vectors


_plan: Operator[Function] = Operator(
    "EdgeVectors",
    infer.edge_vectors,
    cpu=_cpu,
    composite=by_indexer(composite.edge_vectors),
    saves_operands=True,
    needs_graph_for_second_order=False,
    waits_for_kernel=True,
)


@entry_point
@public
def edge_vectors(
    x: Tensor,
    edges: Tensor,
    shifts: Tensor | None = None,
    cell: Tensor | None = None,
    *,
    batch: Tensor | None = None,
) -> Tensor:
    """For each of `radius_graph`'s edges, the vector from its centre to its neighbour's image.

    Args:
        x, cell, batch: As `radius_graph` took them.
        edges, shifts: As it gave them.

    Returns:
        ``[E, M]``, in the dtype of ``x``. An empty edge gives ``(1, 0, ...)``, so its direction is finite.

    Example:
        >>> x = ms.Tensor([[0.0, 0.0], [3.0, 4.0], [3.0, 0.0]])
        >>> print(mc.edge_vectors(x, ms.Tensor([[1], [2]])))
        [[0. 4.]]
    """
    vectors = _plan(x, edges, shifts, cell, batch)
    return vectors(x, cell, as_dtype(batch, ms.int64), as_dtype(edges, ms.int64), as_dtype(shifts, ms.int32))  # type: ignore[no-any-return]
