"""The device and the backend that MindSpore has been told to use."""

from __future__ import annotations

import os

from mindspore._c_expression import JitExecutor_, MSContext, ms_ctx_param
from mindspore.context import get_jit_config

ASCEND_910, ASCEND_950 = "ascend910", "ascend950"
A2, A3 = "ascend910b", "ascend910_93"
_context = MSContext.get_instance()


def device_target() -> str:
    """The same as ``ms.get_context("device_target")``, which takes longer than a small kernel."""
    target: str = _context.get_param(ms_ctx_param.device_target)
    return target


def ascend_chip() -> str:
    return str(_context.get_ascend_soc_version())


def ascend_saturates() -> bool:
    """Whether the NPU gives its largest float for inf, and 0 for NaN. A2 and A3 do so on request."""
    chip = ascend_chip()
    if chip in (A2, A3):
        return os.environ.get("MS_ASCEND_CHECK_OVERFLOW_MODE") == "SATURATION_MODE"
    return chip == ASCEND_910 or chip.startswith("ascend310")


def require_infinities(operator: str) -> None:
    if ascend_saturates():
        raise RuntimeError(
            f"For '{operator}', the device must compute with inf and NaN, but this {ascend_chip()} "
            "saturates. Use the CPU, or an A2, A3 or 950 without "
            "MS_ASCEND_CHECK_OVERFLOW_MODE=SATURATION_MODE."
        )


def is_compiling_for_ge() -> bool:
    """Whether an Ascend graph goes to GE. Mirrors MsContext::GetBackend, which Python cannot call."""
    config = JitExecutor_.get_instance().get_jit_config()
    if config.get("backend"):
        return bool(config["backend"] == "GE")
    has_rank_table = any(map(os.environ.get, ("RANK_TABLE_FILE", "MINDSPORE_HCCL_CONFIG_PATH")))
    if has_rank_table and not all(map(os.environ.get, ("MS_ROLE", "MS_SCHED_HOST"))):  # msrun sets both.
        return True
    own_level = config.get("jit_level")
    level = own_level if own_level and own_level != "O0" else get_jit_config().get("jit_level")
    return bool(level == "O2" if level else ascend_chip() == ASCEND_910)
