"""Plain text for a terminal or a log: safe strings, tables, sizes and units."""

import math
import re
from collections.abc import Sequence


def printable(text: object) -> str:
    """File names may hold escape sequences, or bytes that are not text."""
    return "".join(mark if mark.isprintable() else mark.encode("unicode_escape").decode() for mark in str(text))


def table(rows: Sequence[Sequence[object]], right: Sequence[int] = ()) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(widths[place]) if place in right else cell.ljust(widths[place]) for place, cell in enumerate(row)
        ).rstrip()
        for row in cells
    ]


def size(count: float) -> str:
    power = min(int(math.log10(max(count, 1))) // 3, 4)
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def pretty(text: str) -> str:
    """Units as they are printed. Words that only hold their letters, such as medium, stay as they are."""
    text = re.sub(r"(?<![^\W\d])um\b", "µm", text)
    return re.sub(r"\^2\b(?!\.\d)", "²", text).replace("Pa.s", "Pa·s").replace("^alpha", "^α")
