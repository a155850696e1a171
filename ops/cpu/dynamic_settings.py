"""Encodes a setting as the width of an empty tensor, a carrier. `Settings` in base/boundary.h decodes it.

PyNative mode compiles a launch for each value of an attribute, and keeps its 39 KiB for ever. A single launch
for dynamic shapes serves every width.
"""

from __future__ import annotations

import struct

import numpy as np
from mindspore import Tensor

# The attributes that can take any number of values. `p` is the text of a float, and the others are integers.
ENCODABLE = ("p", "k", "offset", "max_edges")


def encode(value: str | int) -> Tensor:
    if isinstance(value, str):
        (width,) = struct.unpack("q", struct.pack("d", float(value)))
    else:
        width = 2 * abs(value) + (value < 0)
    return Tensor(np.empty((0, width), bool))


def decode(name: str, encoded: Tensor) -> str | int:
    width: int = encoded.shape[1]
    if name == "p":
        return repr(struct.unpack("d", struct.pack("q", width))[0])
    return -(width // 2) if width % 2 else width // 2
