"""Writing files so that nobody ever sees half of one, and tables that open rightly in a spreadsheet."""

import csv
import io
import json
import os
import re
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from aiuq_cli.support.errors import UsageError

PARTIAL = ".partial"
ABANDONED_AFTER_S = 3600  # the age past which a partial file has no living writer
_PARTIAL_NAME = re.compile(rf"\..*\.(?:(\w{{8}})-(\d{{1,9}})-)?[0-9a-f]{{12}}{re.escape(PARTIAL)}", re.DOTALL)


def absolute(path: Path) -> Path:
    """Without .., and with its links kept, since users know their files by those names."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def relative_path(path: Path | str, start: Path | str) -> str:
    """The path from `start`, or the whole path where there is none, as between two drives."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return str(path)


def _machine() -> str | None:
    """A tag shared by the processes that can see each other's ids. None where those cannot be probed."""
    if os.name != "posix":
        return None
    container = 0
    with suppress(OSError):
        container = Path("/proc/self/ns/pid").stat().st_ino
    return f"{zlib.crc32(f'{os.uname().nodename} {container}'.encode()):08x}"


def partial_path(path: Path) -> Path:
    """A hidden name beside `path` that says which process is writing it."""
    writer = f"{machine}-{os.getpid()}-" if (machine := _machine()) else ""
    return path.with_name(f".{path.name[:50]}.{writer}{os.urandom(6).hex()}{PARTIAL}")


def _is_abandoned(path: Path, machine: str | None, process: str | None) -> bool:
    if process and machine == _machine():
        try:
            os.kill(int(process), 0)  # signal 0 only asks whether it exists
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
    return path.lstat().st_mtime < time.time() - ABANDONED_AFTER_S


def sweep(folder: Path) -> None:
    """Remove the partial files and folders that killed runs left in `folder`."""
    with suppress(OSError):
        for name in os.listdir(folder):  # noqa: PTH208 - a cache has thousands
            with suppress(OSError):
                if (found := _PARTIAL_NAME.fullmatch(name)) and _is_abandoned(path := folder / name, *found.groups()):
                    (shutil.rmtree if path.is_dir() else os.unlink)(path)


def is_ours(path: Path, mark: bytes) -> bool:
    """Whether the file holds `mark`, which aiuq puts in every file of its kind."""
    return path.is_file() and mark in path.read_bytes()


def require_ours(path: Path, mark: bytes) -> None:
    if path.exists() and not is_ours(path, mark):
        raise not_ours(path)


def not_ours(path: Path) -> UsageError:
    return UsageError(f"aiuq did not write {path}, and will not replace it. Move it, or give another --out.")


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """A temporary name that becomes `path` on success. Unlike mkstemp's, its mode lets colleagues read it."""
    partial = partial_path(path)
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
