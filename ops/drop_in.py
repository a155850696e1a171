"""Pickles in format version 1 name these here."""

from ..patched import FloorDiv, diagflat, floor_div, floor_divide

__all__ = ["FloorDiv", "diagflat", "floor_div", "floor_divide"]
