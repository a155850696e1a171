"""Loads a MindIR file whose kernels were installed somewhere else."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mindspore as ms

from ._ops.cpu.library import library
from ._ops.framework import mindir
from ._ops.framework.compiler import public


@public
def load(file_name: str | os.PathLike[str]) -> Any:
    """``ms.load`` for a file with the kernels inside, wherever the package was when the file was written.

    The file is not changed. Pass the graph that this returns to ``nn.GraphCell``.

    Example:
        >>> x = ms.Tensor([[0.0, 0.0], [3.0, 4.0]])
        >>> ms.export(mc.pdist, x, file_name="pairs", file_format="MINDIR")
        >>> print(ms.nn.GraphCell(mc.load("pairs.mindir"))(x))
        [5.]
    """
    file = Path(file_name)
    model = mindir.read_model(file)
    library()  # Tells the kernels how many threads they may use.
    if not mindir.point_at_this_library(model):
        return ms.load(str(file))
    with TemporaryDirectory() as name:
        copy = Path(name, "model.mindir")
        copy.write_bytes(model.SerializeToString())
        for weights in mindir.weight_files(model):
            Path(name, weights).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.resolve().parent / weights, Path(name, weights))
        return ms.load(str(copy))
