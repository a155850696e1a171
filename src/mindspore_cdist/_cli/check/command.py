"""Check every operator on this machine's device against a float64 reference."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator

import mindspore as ms
import numpy as np

from ..._ops.framework import pynative
from .. import machine
from ..table import tabulate
from .assumptions import assumptions
from .distances import DISTANCES, dynamic_product
from .errors import DTYPES, FLOATS, Check, Errors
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
# How this package refuses what a chip lacks.
_REFUSAL = re.compile(r"For '\w+', .*(on Ascend \(\w+\) must be one of|this \w+ saturates).*")
_LINE = "{:36}  {:10}  {:>7}  {:>14}  {}"


def _checks(device: str) -> Iterator[Check]:
    for name, measure in {**_MEASURED, **EXACT}.items():
        for dtype in FLOATS if name in _MEASURED else DTYPES:
            if device != "Ascend" or dtype not in _NOT_IN_CANN[name]:
                yield Check(name, dtype, measure)
    yield Check("product, dynamic graph", "float32", dynamic_product)
    yield from assumptions(device)


def _run(check: Check) -> tuple[Errors, str, str]:
    """The largest errors, the verdict, and what was raised. The cases before a refusal still count."""
    tolerance = 0 if check.name in EXACT else _TOLERANCES.get(check.dtype, 0)
    measured, verdict, raised = [], "ok", ""
    try:
        for errors in check.measure(check.dtype):
            measured.append(errors)
        pynative.wait_for_queue()
    except Exception as error:
        pynative.recover()
        refusal = _REFUSAL.search(str(error))
        verdict = "refused" if refusal else "FAILED"
        raised = refusal[0] if refusal else f"{check.name} in {check.dtype}: {type(error).__name__}: {error}"
    # NumPy's max keeps a NaN, which then fails the comparison.
    errors = tuple(np.max(measured, axis=0)) if measured else ()
    within = all(error <= limit for error, limit in zip(errors, (tolerance, tolerance * _GRADIENT_SLACK)))
    return errors, verdict if within else "WRONG", raised


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=("CPU", "Ascend", "GPU"), help="where to compute (default: MindSpore's choice)"
    )


def execute(arguments: argparse.Namespace) -> int:
    device = arguments.device or ms.get_context("device_target")
    if not machine.use_device(device):
        return 2
    facts = {**machine.describe(), "device": device, **(machine.describe_npu() if device == "Ascend" else {})}
    print(tabulate(list(facts.items()), "<<"), end="\n\n")
    print(_LINE.format("check", "dtype", "error", "gradient error", "").rstrip(), flush=True)

    verdicts, messages = [], []
    for check in _checks(device):
        errors, verdict, raised = _run(check)
        value, gradient, *_ = (*(f"{error:.1e}" for error in errors), "", "")
        # At once, so that a crash loses no line.
        print(_LINE.format(check.name, check.dtype, value, gradient, verdict), flush=True)
        verdicts.append(verdict)
        messages.append(raised)
    passed, refused = verdicts.count("ok"), verdicts.count("refused")
    summary = f"{passed} of {len(verdicts) - refused} checks passed on {device}."
    summary += f" Another {refused} need more than this chip and its CANN have." if refused else ""
    print("", *filter(None, dict.fromkeys(messages)), summary, sep="\n")
    return 0 if passed + refused == len(verdicts) else 1
