"""Writes the files of one format version. Run it with that release installed: python write.py FOLDER"""

import pickle
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn, ops

import mindspore_cdist as mc

CODEBOOK = np.array([[0, 0, 0], [3, 4, 0], [1, -2, 2], [0.5, 0.25, -1]])


class Everything(nn.Cell):
    """Holds every symbol of the library that a file can."""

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


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    ms.export(Everything(), ops.ones((5, 3), ms.float64), file_name=str(folder / "all"), file_format="MINDIR")
    stored = {name: getattr(mc, name) for name in mc.__all__ if callable(getattr(mc, name))}
    stored["sharded_nearest"] = mc.distributed.sharded_nearest
    stored["objects"] = [mc.Cdist(1.7), mc.Pdist(3), mc.DiagFlat(1), mc.FloorDiv()]
    mc.patch("diagflat", "floor_divide")
    stored["patched"] = [ops.Cdist(1.7), ops.Pdist(3), ops.diagflat, ops.FloorDiv(), ops.floor_div]
    (folder / "all.pickle").write_bytes(pickle.dumps(stored))
