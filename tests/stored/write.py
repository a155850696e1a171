"""Writes the files of one format version. Run it with that release installed: python write.py VERSION"""

import pickle
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn, ops

import mindspore_cdist as mc

CODEBOOK = np.array([[0, 0, 0], [3, 4, 0], [1, -2, 2], [0.5, 0.25, -1]])
CELL, BATCH = np.array([[4.0, 0, 0], [1, 5, 0], [0, 0, 0]]), np.array([0, 0, 0, 1, 1])


class Everything(nn.Cell):
    """Holds every symbol of format version 1."""

    def __init__(self):
        super().__init__()
        self.codebook = ms.Parameter(ms.Tensor(CODEBOOK))

    def energy(self, x):
        return mc.cdist(x, self.codebook) ** 2

    def matrix(self, x):
        return mc.diagflat(x, 1)

    def found(self, x):
        return mc.nearest(x, self.codebook, 2)[0]

    def pairs(self, x):
        return mc.pdist(x, 3)

    def force(self, x):
        return ms.grad(self.energy)(x)

    def construct(self, x):
        return (
            mc.cdist(x, self.codebook, 1.7),
            self.pairs(x),
            *mc.nearest(x, self.codebook, 2, x2_mask=ms.Tensor([True, False, True, True]), squared=True),
            self.matrix(x),
            mc.floor_divide(x, 0.25),
            ms.grad(self.found)(x),
            ms.grad(self.pairs)(x),
            ms.grad(self.matrix)(x),
            ms.grad(self.force)(x),
        )


class Additions(Everything):
    """Holds the symbols and attributes that format version 2 added."""

    def soft(self, x):
        return mc.softmin(x, x, 0.5, bias=x[:, 0], metric="cosine", exclude_self=True)

    def angles(self, x):
        return mc.cdist(x, self.codebook, metric="cosine")

    def construct(self, x):
        return (
            *mc.nearest(x, x, 3, exclude_self=True, radius=5.0, largest=True),
            *mc.nearest(x, self.codebook, 2, metric="cosine"),
            self.angles(x),
            mc.pdist(x, metric="cosine"),
            ms.grad(self.angles)(x),
            mc.softmin(x, self.codebook, 2.0, squared=True),
            self.soft(x),
            ms.grad(self.soft)(x),
        )


class SecondOrder(Additions):
    """In format version 2 it holds SoftminSecondOrder, which raises when it runs."""

    def force(self, x):
        return ms.grad(self.soft)(x)

    def construct(self, x):
        return ms.grad(self.force)(x)


class Neighbourhoods(SecondOrder):
    """Holds the symbols and attributes that format version 3 added."""

    def graph(self, x):
        return mc.radius_graph(x, 4.5, batch=ms.Tensor(BATCH), cell=ms.Tensor(CELL), max_neighbours=4)

    def lengths(self, x):
        return self.graph(x)[1]

    def forces(self, x):
        return ms.grad(self.lengths)(x) * ms.Tensor(CODEBOOK[2])

    def construct(self, x):
        return (
            *mc.ball_query(x, self.codebook, 4.0, 3, pad_with_first=True),
            mc.farthest_points(x, 3, mask=ms.Tensor([False, True, True, True, True])),
            mc.cdist(x, self.codebook, metric="dot"),
            ms.grad(self.force)(x),
            *self.graph(x),
            ms.grad(self.lengths)(x),
            ms.grad(self.forces)(x),
        )


class Messages(nn.Cell):
    """Holds the symbols and attributes that format version 4 added."""

    def energy(self, x):
        batch, cell = ms.Tensor(BATCH), ms.Tensor(CELL)
        edges, _, shifts = mc.radius_graph(x, 4.5, batch=batch, cell=cell, max_neighbours=4, max_edges=24)
        vectors = mc.edge_vectors(x, edges, shifts, cell, batch=batch)
        return mc.segment_sum(vectors * vectors * mc.gather(x, edges[0]), edges[1], 5)

    def forces(self, x):
        return ms.grad(self.energy)(x)

    def construct(self, x):
        return self.energy(x), self.forces(x), ms.grad(self.forces)(x)


NETWORKS = {
    "1": {"all": Everything},
    "2": {"all": Everything, "additions": Additions, "second_order": SecondOrder},
    "3": {"all": Everything, "additions": Additions, "neighbourhoods": Neighbourhoods},
    "4": {"all": Everything, "additions": Additions, "neighbourhoods": Neighbourhoods, "messages": Messages},
}

if __name__ == "__main__":
    folder = Path(__file__).parent / sys.argv[1]
    for name, cell in NETWORKS[folder.name].items():
        ms.export(cell(), ops.ones((5, 3), ms.float64), file_name=str(folder / name), file_format="MINDIR")
    stored = {name: getattr(mc, name) for name in mc.__all__ if callable(getattr(mc, name))}
    stored["sharded_nearest"] = mc.distributed.sharded_nearest
    stored["objects"] = [mc.Cdist(1.7), mc.Pdist(3), mc.DiagFlat(1), mc.FloorDiv()]
    mc.patch("diagflat", "floor_divide")
    stored["patched"] = [ops.Cdist(1.7), ops.Pdist(3), ops.diagflat, ops.FloorDiv(), ops.floor_div]
    (folder / "all.pickle").write_bytes(pickle.dumps(stored))
