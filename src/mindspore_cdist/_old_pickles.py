"""Pickles in format version 1 name functions by their private modules. These two have moved since."""

import sys

from . import patched
from ._ops.framework import context


def keep_loading() -> None:
    sys.modules["mindspore_cdist._ops.drop_in"] = patched
    sys.modules["mindspore_cdist._ops.route"] = context
