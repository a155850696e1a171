"""The device and the backend that MindSpore has been told to use."""

from __future__ import annotations

from mindspore._c_expression import JitExecutor_, MSContext, ms_ctx_param
from mindspore.context import get_jit_config

_context = MSContext.get_instance()


def device_target() -> str:
    """`ms.get_context("device_target")`, which takes longer than a small kernel."""
    target: str = _context.get_param(ms_ctx_param.device_target)
    return target


def ascend_chip() -> str:
    return str(_context.get_ascend_soc_version())


def is_compiling_for_ge() -> bool:
    config = JitExecutor_.get_instance().get_jit_config()
    level = config.get("jit_level") or get_jit_config().get("jit_level")
    return bool(config.get("backend") == "GE" or level == "O2")
