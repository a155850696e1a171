"""Plain-text tables."""

from __future__ import annotations

from collections.abc import Sequence


def tabulate(lines: Sequence[Sequence[str]], alignment: str) -> str:
    """Lays out equally long lines of strings. `alignment` has a `<` or a `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, alignment, widths)).rstrip()
        for line in lines
    )
