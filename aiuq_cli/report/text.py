"""Plain text for a terminal or a log: safe strings, rounding that follows the error bar, and tables."""

import math
from collections.abc import Sequence
from typing import Any


def printable(text: object) -> str:
    """File names may hold escape sequences, or bytes that are not text."""
    return "".join(mark if mark.isprintable() else mark.encode("unicode_escape").decode() for mark in str(text))


def rounded(entry: dict[str, Any]) -> tuple[str, str, str]:
    """Estimate, lower and upper, to two digits of the nearer bound's distance."""
    values = [entry[end] for end in ("estimate", "lower", "upper")]
    known = [value for value in values if value is not None]
    distances = [abs(a - b) for a in known for b in known if a != b]
    largest = max(map(abs, known), default=0)
    distance = max(min(distances), abs(values[0] or 0) / 1e6) if distances else largest / 10
    decimals = 1 - math.floor(math.log10(distance)) if distance else 2

    def show(value: float | None, missing: str) -> str:
        if value is None:
            return missing
        if -3 <= decimals <= 6 and largest < 1e7:
            return f"{round(value, decimals) + 0:.{max(decimals, 0)}f}"
        return f"{value:.{min(max(decimals + math.floor(math.log10(abs(value) or 1)), 1), 5)}e}"

    return show(values[0], "unknown"), show(values[1], "open"), show(values[2], "open")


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


def pretty(unit: str) -> str:
    return unit.replace("um", "µm").replace("^2", "²").replace("Pa.s", "Pa·s").replace("^alpha", "^α")
