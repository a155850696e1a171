"""What the chip and the installed CANN can run."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mindspore as ms

from ..framework.device import ascend_chip

A2, A3, ASCEND_950 = "ascend910b", "ascend910_93", "ascend950"
ASCEND_910, ASCEND_310P = "ascend910", "ascend310p"

# For each chip, the first CANN that has the operators.
DISTANCE_RELEASES = {A2: (9, 0), A3: (9, 0), ASCEND_950: (9, 1)}
ELEMENT_RELEASES = dict.fromkeys((A2, A3, ASCEND_950, ASCEND_910, ASCEND_310P), (8, 5))

REAL_DTYPES = (
    ms.float64,
    ms.float32,
    ms.float16,
    ms.bfloat16,
    ms.int64,
    ms.int32,
    ms.int16,
    ms.int8,
    ms.uint8,
    ms.bool_,
)

_ALTERNATIVE = "Inside 'with mindspore_cdist.portable():' it is built from MindSpore's own operators."


def release() -> tuple[int, int] | None:
    """CANN's version: that of the package with our operators, or else of the toolkit, if recorded."""
    for package in ("share/info/ops_math", "compiler"):
        file = Path(os.environ.get("ASCEND_HOME_PATH", ""), package, "version.info")
        if file.is_file() and (found := re.search(r"^Version=(\d+)\.(\d+)", file.read_text(), re.MULTILINE)):
            return int(found[1]), int(found[2])
    return None


def require(
    operator: str, releases: Mapping[str, tuple[int, int]], dtype: Any, dtypes: Sequence[Any]
) -> None:
    """Raises an error that says what is needed, unless this machine can run `operator` on `dtype`."""
    name, installed = ascend_chip(), release()
    if name not in releases:
        raise RuntimeError(
            f"For '{operator}', the Ascend chip must be one of {', '.join(releases)}, but got {name}. "
            + _ALTERNATIVE
        )
    if installed and installed < releases[name]:
        raise RuntimeError(
            "For '{}', CANN must be {}.{} or later on {}, but got {}.{}. ".format(
                operator, *releases[name], name, *installed
            )
            + _ALTERNATIVE
        )
    supported = [each for each in dtypes if each != ms.bfloat16 or name not in (ASCEND_910, ASCEND_310P)]
    if dtype not in supported:
        raise TypeError(
            f"For '{operator}', the dtype on Ascend ({name}) must be one of "
            f"{', '.join(map(str, supported))}, but got {dtype}."
        )
