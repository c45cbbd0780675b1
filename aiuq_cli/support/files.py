"""Writing files so that nobody ever sees half of one, and tables that open rightly in a spreadsheet."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PARTIAL = ".partial"


def absolute(path: Path) -> Path:
    """Without .., and with its links kept, since users know their files by those names."""
    return Path(os.path.abspath(path))  # noqa: PTH100


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """A temporary name that becomes `path` on success. Unlike mkstemp's, its mode lets colleagues read it."""
    partial = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}{PARTIAL}")
    try:
        yield partial
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=1, allow_nan=False) + "\n").encode()


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(value, str) and value.lstrip(" ")[:1] in ("=", "+", "-", "@", "\t", "\r")
    return f"'{value}" if risky else value


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """With a byte-order mark only where Excel needs one, to see that the text is UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in (header, *rows))
    content = text.getvalue()
    return content.encode("ascii" if content.isascii() else "utf-8-sig", errors="backslashreplace")


def columns_csv(columns: Mapping[str, Sequence[object]]) -> bytes:
    return csv_bytes(list(columns), zip(*columns.values(), strict=True))
