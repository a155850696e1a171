"""Finds the library path and the weight files that a MindIR file names."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from mindspore.train.mind_ir_pb2 import ModelProto

from .custom import LIBRARY

_PATH = re.compile(rb"/.*/" + re.escape(os.fsencode(Path(LIBRARY).name)) + rb"(?=:\w+$)", re.DOTALL)


def read_model(file: Path) -> Any:
    try:
        return ModelProto.FromString(file.read_bytes())
    except DecodeError:
        raise ValueError(f"For 'load', the file must be unencrypted MindIR, but got '{file}'.") from None


def point_at_this_library(model: Any) -> bool:
    """Rewrites the library path, and returns whether it changed."""
    nodes = [node for graph in (model.graph, *model.functions) for node in graph.node]
    has_changed = False
    for attribute in (each for holder in (*model.primitives, *nodes) for each in holder.attribute):
        if attribute.name in ("func_name", "uniq_name", "custom_callback_func"):
            moved = _PATH.sub(lambda _: os.fsencode(LIBRARY), attribute.s)
            has_changed |= moved != attribute.s
            attribute.s = moved
    return has_changed


def weight_files(model: Any) -> set[Path]:
    """The relative paths of the files with weights past 1 GB. MindSpore refuses any outside its folder."""
    paths = {Path(parameter.external_data.location) for parameter in model.graph.parameter}
    return {path for path in paths if path.name and not path.is_absolute() and ".." not in path.parts}
