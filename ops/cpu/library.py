"""The plain C functions of our library."""

from __future__ import annotations

import ctypes
import os
from functools import cache

from ..framework import Function
from ..framework.custom import LIBRARY


def instruction_sets() -> tuple[str, ...]:
    """The instruction sets that this machine has, narrowest first."""
    return tuple(exported("InstructionSets", ctypes.c_char_p)().decode().split())


def instruction_set() -> str:
    """The instruction set that the kernels use."""
    return str(exported("InstructionSet", ctypes.c_char_p)().decode())


def thread_count() -> int:
    return int(exported("ThreadCount", ctypes.c_int)())


@cache
def exported(symbol: str, result: type, *arguments: type) -> Function:
    """A plain C function of the library, with these ctypes."""
    return ctypes.CFUNCTYPE(result, *arguments)((symbol, library()))


@cache
def library() -> ctypes.CDLL:
    library = ctypes.CDLL(LIBRARY)
    library.LimitThreads(os.environb.get(b"OMP_NUM_THREADS", b""))
    library.InstructionSetProblem.restype = ctypes.c_char_p
    if problem := library.InstructionSetProblem():
        raise ValueError(os.fsdecode(problem))
    return library
