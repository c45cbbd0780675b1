"""A file has one number format. Its other cells tell whether 1.000 and 1,500 have a decimal or a thousands mark."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from aiuq_cli.support.frozen import Frozen

_SIGN = "[-+−]?"
_EITHER = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}([.,])\d{{3}}")
_DECIMAL = re.compile(rf"{_SIGN}\d*([.,])\d+(?:[eE]{_SIGN}\d+)?")
_GROUPED = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}([.,])\d{{3}}(?:\1\d{{3}})*(?:(?!\1)([.,])\d+)?")


def _sure_mark(cell: str) -> str | None:
    """The decimal mark that this cell shows beyond doubt."""
    if found := _GROUPED.fullmatch(cell):
        return found[2]
    return found[1] if (found := _DECIMAL.fullmatch(cell)) else None


class DecimalMarks(Frozen):
    by_column: dict[int, set[str]]
    in_file: set[str]
    separator: str

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]], separator: str) -> DecimalMarks:
        rows = list(rows)
        by_column = defaultdict[int, set[str]](set)
        if any("," in cell for cells in rows for cell in cells):  # else every point is a decimal point
            for cells in rows:
                for place, cell in enumerate(cells):
                    if mark := _sure_mark(cell):
                        by_column[place].add(mark)
        return cls(dict(by_column), set().union(*by_column.values()), separator)

    def plain(self, cell: str, place: int) -> str:
        """A number with a decimal point and no thousands mark. Other text, and a doubtful 1,500, stay as they are."""
        if not self.in_file:
            return cell
        own = self.by_column.get(place, set())
        if mark := _sure_mark(cell):
            if len(own) > 1:
                raise ValueError("some numbers have a decimal point, and others a comma. Use one of the two.")
        elif found := _GROUPED.fullmatch(cell):
            marks = own or self.in_file
            if not own and marks == {","} and found[1] == "." and self.separator == ",":
                marks = {",", "."}  # a quoted 1,2 between commas may as well be a list
            if len(marks) > 1 and _EITHER.fullmatch(cell):
                raise ValueError(
                    f"{cell!r} could have a decimal or a thousands mark, since other numbers have a decimal comma."
                    " Write all numbers in one way."
                )
            if len(marks) > 1 or (found[1] in marks and not _EITHER.fullmatch(cell)):
                return cell
            (mark,) = marks
        else:
            return cell
        return cell.replace("," if mark == "." else ".", "").replace(",", ".")
