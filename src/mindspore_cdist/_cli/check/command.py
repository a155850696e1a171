"""Check every operator on this machine's device against a float64 reference."""

from __future__ import annotations

import argparse
import sys

import mindspore as ms
import numpy as np

from .. import machine
from ..table import tabulate
from .distances import DISTANCES
from .errors import DTYPES, FLOATS, Errors
from .exact import EXACT
from .neighbourhoods import NEIGHBOURHOODS

_MEASURED = {**DISTANCES, **NEIGHBOURHOODS}
# A half type is a float32 result, rounded once.
_TOLERANCES = {"bfloat16": 2.0**-8 + 1e-5, "float16": 2.0**-11 + 1e-5, "float32": 1e-5, "float64": 1e-12}
# A gradient starts from rounded distances, raises them to a power, and is rounded again.
_GRADIENT_SLACK = 4
_NOT_IN_CANN = {
    **dict.fromkeys(_MEASURED, ("float64",)),
    "diagflat": ("uint16", "uint32", "uint64", "complex128"),
    "floor_divide": ("uint16", "uint32", "uint64", "complex64", "complex128"),
}


def _verdict(name: str, dtype: str) -> tuple[Errors, str]:
    tolerance = _TOLERANCES[dtype] if name in _MEASURED else 0
    try:
        # NumPy's max keeps a NaN, which then fails the comparison.
        errors = tuple(np.max(list({**_MEASURED, **EXACT}[name](dtype)), axis=0))
    except Exception as error:
        print(f"{name} in {dtype} raised {type(error).__name__}: {error}", file=sys.stderr)
        return (), "FAILED"
    within = all(error <= limit for error, limit in zip(errors, (tolerance, tolerance * _GRADIENT_SLACK)))
    return errors, "ok" if within else "WRONG"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=("CPU", "Ascend", "GPU"), help="where to compute (default: MindSpore's choice)"
    )


def execute(arguments: argparse.Namespace) -> int:
    device = arguments.device or ms.get_context("device_target")
    if not machine.use_device(device):
        return 2
    print(tabulate(list({**machine.describe(), "device": device}.items()), "<<"), end="\n\n", flush=True)

    lines = [("operator", "dtype", "error", "gradient error", "")]
    for name in (*_MEASURED, *EXACT):
        for dtype in FLOATS if name in _MEASURED else DTYPES:
            if device != "Ascend" or dtype not in _NOT_IN_CANN[name]:
                errors, verdict = _verdict(name, dtype)
                value, gradient, *_ = (*(f"{error:.1e}" for error in errors), "", "")
                lines.append((name, dtype, value, gradient, verdict))
    total = len(lines) - 1
    passed = sum(line[-1] == "ok" for line in lines)
    print(tabulate(lines, "<<>><"), f"{passed} of {total} checks passed on {device}.", sep="\n\n")
    return 0 if passed == total else 1
