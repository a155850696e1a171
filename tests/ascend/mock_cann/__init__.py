"""A stand-in for CANN, so that MindSpore's unmodified Ascend plugin runs on a machine without an NPU.

Device memory is host memory, streams are synchronous and operators are plain loops. It shows which
operators a program launches and whether CANN would accept their arguments, and nothing about a device's speed
or last bits. While ``MOCK_CANN_DRY_RUN`` is set, launches are checked and recorded but compute nothing.
``MOCK_CANN_FAULT`` breaks one assumption about the device; see ``HasFault`` in csrc/platform.h.
"""

from .build import VERSIONS, build, environment
from .log import Launch, Log, TensorArgument

__all__ = ["VERSIONS", "Launch", "Log", "TensorArgument", "build", "environment"]
