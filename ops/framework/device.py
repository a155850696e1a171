"""The device and the backend that MindSpore has been told to use."""

from __future__ import annotations

import os

from mindspore import ops
from mindspore._c_expression import JitExecutor_, MSContext, ms_ctx_param
from mindspore.context import get_jit_config

ASCEND_910, ASCEND_950 = "ascend910", "ascend950"
_context = MSContext.get_instance()


def device_target() -> str:
    """`ms.get_context("device_target")`, which takes longer than a small kernel."""
    target: str = _context.get_param(ms_ctx_param.device_target)
    return target


def ascend_chip() -> str:
    return str(_context.get_ascend_soc_version())


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def sorts_in_half_precision() -> bool:
    """The first 910 rounds float32 to float16 before its Sort and its TopK."""
    return device_target() == "Ascend" and ascend_chip() == ASCEND_910


def is_compiling_for_ge() -> bool:
    """On Ascend. It follows MsContext::GetBackend, which Python cannot call."""
    config = JitExecutor_.get_instance().get_jit_config()
    if config.get("backend"):
        return bool(config["backend"] == "GE")
    has_rank_table = any(map(os.environ.get, ("RANK_TABLE_FILE", "MINDSPORE_HCCL_CONFIG_PATH")))
    if has_rank_table and not all(map(os.environ.get, ("MS_ROLE", "MS_SCHED_HOST"))):  # Which msrun sets.
        return True
    own_level = config.get("jit_level")
    level = own_level if own_level and own_level != "O0" else get_jit_config().get("jit_level")
    return bool(level == "O2" if level else ascend_chip() == ASCEND_910)
