"""Every pair of atoms within a radius, as a list of edges."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .._bprop import radius_graph as bprop
from .._bprop import zeros
from .._infer import radius_graph as infer
from .._infer.metric import Metric
from .composite import radius_graph as composite
from .cpu.distance import THIRD_ORDER, flags
from .cpu.kernel import Attributes, Kernel
from .dispatch.operator import Operator, checked
from .framework import Function
from .framework.compiler import entry_point, public
from .framework.scalar import as_kernel_scalar
from .routes import on_each_route

_SIZE = Kernel("RadiusGraphSize", lambda _: zeros.radius_graph_size, outputs=2)
_KERNEL = Kernel(
    "RadiusGraph", lambda forward: bprop.radius_graph(_GRAD.bind(**_without_k(forward))), outputs=3
)
_GRAD: Kernel = Kernel("EdgeGrad", lambda attributes: bprop.of_grad(_HVP.bind(**attributes)), outputs=2)
_HVP: Kernel = Kernel(
    "EdgeCurvature",
    lambda attributes: bprop.of_hvp(_GRAD.bind(**attributes), _HVP.bind(**attributes), THIRD_ORDER.bind()),
    outputs=3,
)


def _without_k(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if name != "k"}


def _cpu(metric: Metric, options: infer.EdgeOptions) -> Function:
    attributes = {
        **flags(has_batch=options.has_batch, has_cell=options.has_cell),
        "k": options.max_neighbours,
    }
    count, write = _SIZE.bind(**attributes), _KERNEL.bind(**attributes)
    no_batch, no_cell = Tensor([0], ms.int64), Tensor([0], ms.float32)

    def edge_list(x: Tensor, cell: Tensor | None, batch: Tensor | None, radius: Tensor | float) -> Any:
        batch = no_batch if batch is None else batch
        operands = x, batch, no_cell if cell is None else cell, as_kernel_scalar(radius)
        ends, size = count(*operands)
        # Inference sees only shapes, so the number of edges is passed as the shape of an operand.
        edges, distances, shifts = write(
            *operands, ops.stop_gradient(ends), ops.zeros(ops.stop_gradient(size), ms.bool_)
        )
        return edges, distances, None if cell is None else shifts

    return edge_list


_plan: Operator[Callable[[Tensor, Tensor | None, Tensor | None, Any], Any]] = Operator(
    infer.NAME,
    infer.radius_graph,
    cpu=_cpu,
    composite=on_each_route(composite.radius_graph),
    needs_infinities=True,
    saves_operands=True,
    needs_graph_for_second_order=False,
    waits_for_kernel=True,
)
_checked_radius = checked(
    "GraphRadius", lambda value, has_cell: infer.radius_rule(has_cell).check_value(float(value))
)


@entry_point
@public
def radius_graph(
    x: Tensor,
    radius: float | Tensor,
    *,
    batch: Tensor | None = None,
    cell: Tensor | None = None,
    max_neighbours: int | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Every pair of rows of ``x`` within ``radius``, in both directions, as a list of edges.

    Args:
        x: Finite positions ``[N, M]``.
        radius: In [0, inf], and finite with a ``cell``. The test is ``<=``.
        batch: Integers ``[N]`` that never decrease: each row's graph. No edge joins two graphs.
        cell: Lattice vectors as rows, ``[M, M]`` or with ``batch`` ``[G, M, M]``, for ``M`` up to 3. A zero
            row is a direction that does not repeat.
        max_neighbours: Keeps only each centre's nearest.

    Returns:
        int64 ``edges[2, E]`` of neighbours and centres, sorted by centre, neighbour and shift; their lengths
        ``[E]``; and int32 ``shifts[E, M]``, or None without a cell. An edge's vector is
        ``x[edges[0]] + shifts @ cell - x[edges[1]]``.
    """
    search = _plan(x, radius, batch, cell, max_neighbours)
    batch = batch if batch is None or batch.dtype == ms.int64 else ops.cast(batch, ms.int64)
    edges, distances, shifts = search(x, cell, batch, _checked_radius(radius, cell is not None))
    return edges, distances, shifts
