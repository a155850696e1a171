"""Aliases for two private modules that pickles of format version 1 name."""

import sys

from . import patched
from ._ops.framework import context


def keep_loading() -> None:
    sys.modules["mindspore_cdist._ops.drop_in"] = patched
    sys.modules["mindspore_cdist._ops.route"] = context
