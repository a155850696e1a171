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
from .cpu.kernel import Attributes, Kernel, waited_for
from .dispatch.operator import Operator, checked
from .framework import Function
from .framework.compiler import entry_point, public
from .framework.primitives import as_dtype
from .framework.scalar import as_kernel_scalar
from .routes import on_each_route

_SIZE = Kernel("RadiusGraphSize", lambda _: zeros.radius_graph_size, outputs=2)
_KERNEL = Kernel("RadiusGraph", lambda forward: bprop.radius_graph(_gradient(forward)), outputs=3)
_PADDED = Kernel("PaddedRadiusGraph", lambda forward: bprop.padded(_gradient(forward)), outputs=3)
_GRAD: Kernel = Kernel("EdgeGrad", lambda attributes: bprop.of_grad(_HVP.bind(**attributes)), outputs=2)
_HVP: Kernel = Kernel(
    "EdgeCurvature",
    lambda attributes: bprop.of_hvp(_GRAD.bind(**attributes), _HVP.bind(**attributes), THIRD_ORDER.bind()),
    outputs=3,
)


_MASKED_ROW = Tensor(-(2**63), ms.int64)  # The kernels read a mask from `batch`, as this value.


def _gradient(forward: Attributes) -> Function:
    return _GRAD.bind(**{name: value for name, value in forward.items() if name not in ("k", "max_edges")})


def _cpu(metric: Metric, options: infer.EdgeOptions) -> Function:
    attributes = {
        **flags(has_batch=options.has_batch or options.has_mask, has_cell=options.has_cell),
        "k": options.max_neighbours,
    }
    count, write = _SIZE.bind(**attributes), _KERNEL.bind(**attributes)
    no_batch, no_cell = Tensor([0], ms.int64), Tensor([0], ms.float32)

    def counted(*operands: Tensor) -> Any:
        starts, size = count(*operands)
        # Inference sees only shapes, so the number of edges is passed as the shape of an operand.
        return write(*operands, ops.stop_gradient(starts), ops.zeros(ops.stop_gradient(size), ms.bool_))

    search = (
        waited_for(_PADDED.bind(**attributes, max_edges=options.max_edges)) if options.max_edges else counted
    )

    def edge_list(
        x: Tensor, cell: Tensor | None, batch: Tensor | None, mask: Tensor | None, radius: Tensor | float
    ) -> Any:
        batch = no_batch if batch is None else batch
        batch = batch if mask is None else ops.stop_gradient(ops.select(mask, batch, _MASKED_ROW))
        edges, distances, shifts = search(
            x, batch, no_cell if cell is None else cell, as_kernel_scalar(radius)
        )
        return edges, distances, None if cell is None else shifts

    return edge_list


_plan: Operator[Callable[[Tensor, Tensor | None, Tensor | None, Tensor | None, Any], Any]] = Operator(
    infer.NAME,
    infer.radius_graph,
    cpu=_cpu,
    composite=on_each_route(composite.radius_graph),
    needs_infinities=True,
    saves_operands=True,
    needs_graph_for_second_order=False,
    waits_for_kernel=True,
    second_order_warning=(
        "In PyNative mode MindSpore may silently drop terms of a second derivative, as in training on "
        "forces. Give radius_graph 'max_edges', and take the derivatives inside ms.jit."
    ),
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
    mask: Tensor | None = None,
    max_edges: int | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Every pair of rows of ``x`` within ``radius``, in both directions, as a list of edges.

    Args:
        x: Finite positions ``[N, M]``.
        radius: In [0, inf], and finite with a ``cell``. The test is ``<=``.
        batch: Integers ``[N]`` that never decrease: each row's graph. No edge joins two graphs.
        cell: Lattice vectors as rows, ``[M, M]`` or with ``batch`` ``[G, M, M]``, for ``M`` up to 3. A zero
            row is a direction that does not repeat.
        max_neighbours: Keeps only each centre's nearest.
        mask: Bools ``[N]``. A masked row has no edge, and its position and ``batch`` may be anything.
        max_edges: Pads the results to this many edges, so their shapes are static. More is an error.

    Returns:
        int64 ``edges[2, E]`` of neighbours and centres, sorted by centre, neighbour and shift; their lengths
        ``[E]``; and int32 ``shifts[E, M]``, or None without a cell. `edge_vectors` gives their vectors.
        An empty edge holds -1 twice, shift 0 and the length ``radius``, or 1 if that is 0 or inf.

    Example:
        >>> x = ms.Tensor([[0.0, 0.0], [3.0, 4.0], [3.0, 0.0]])
        >>> edges, lengths, _ = mc.radius_graph(x, 3.5)
        >>> print(edges[0], edges[1], lengths)
        [2 0] [0 2] [3. 3.]
    """
    search = _plan(x, radius, batch, cell, max_neighbours, mask, max_edges)
    batch = as_dtype(batch, ms.int64)
    edges, distances, shifts = search(x, cell, batch, mask, _checked_radius(radius, cell is not None))
    return edges, distances, shifts
