"""The cache: one sealed file for each result of a stage.

An entry is renamed into place when whole, never changes, and ends in a digest of itself. So runs and users can
share a cache with no locks, and a damaged entry is noticed. A cache that cannot be written costs only time.
"""

import contextlib
import json
import math
import os
import re
from pathlib import Path
from typing import Any, BinaryIO

from aiuq_cli.pipeline.identity import digest_of_stream
from aiuq_cli.settings.schema import CachePlace, Caching
from aiuq_cli.support.files import replacing, sweep
from aiuq_cli.support.frozen import Frozen

SEAL_BYTES = 16
OVERSHOOT = 0.01  # of the limit, which each process may add between two prunings
_written: dict[Path, float] = {}  # bytes, by this process since it pruned that folder
_ENTRY = r"([a-z]+)-[0-9a-f]{32}\.(?:h5|json|msgpack)"  # nothing else in the folder is ever touched


class CacheEntry(Frozen):
    path: Path
    stage: str
    bytes: int
    used: float

    def is_sound(self) -> bool:
        with contextlib.suppress(OSError), self.path.open("rb") as file:
            return _is_sealed(file)
        return False


def _is_sealed(file: BinaryIO) -> bool:
    length = os.fstat(file.fileno()).st_size - SEAL_BYTES
    return length > 0 and digest_of_stream(file, length) == file.read()


class Cache(Frozen):
    folder: Path | None
    limit_bytes: float

    @classmethod
    def of(cls, settings: CachePlace) -> Cache:
        if isinstance(settings, Caching) and settings.no_cache:
            return cls(None, 0)
        folder = settings.cache_dir or os.environ.get("AIUQ_CACHE_DIR")
        if not folder:
            from platformdirs import user_cache_path

            folder = user_cache_path("aiuq", appauthor=False)
        return cls(Path(folder) if str(folder)[0] != "~" else None, settings.cache_size)  # ~ stays if there is no home

    def _path(self, name: str, kind: type) -> Path | None:
        """A bulky value is one that counts its `nbytes`."""
        suffix = "json" if kind is dict else "h5" if hasattr(kind, "nbytes") else "msgpack"
        return self.folder and self.folder / f"{name}.{suffix}"

    def read(self, name: str, kind: type) -> Any:
        """None if the entry is missing or damaged."""
        if not (path := self._path(name, kind)):
            return None
        with contextlib.suppress(OSError), path.open("rb") as file:
            if _is_sealed(file):
                with contextlib.suppress(OSError):
                    os.utime(path)
                file.seek(0)
                if kind is dict:
                    return json.loads(file.read()[:-SEAL_BYTES])
                from aiuq_cli.pipeline.packing import from_msgpack, read_hdf5

                return read_hdf5(file, kind) if path.suffix == ".h5" else from_msgpack(file.read()[:-SEAL_BYTES], kind)
        return None

    def would_keep(self, size: float) -> bool:
        """Not an entry of so many bytes that it would flush all the others."""
        return self.folder is not None and size <= self.limit_bytes / 2

    def write(self, name: str, value: Any) -> None:
        if not ((path := self._path(name, type(value))) and self.would_keep(getattr(value, "nbytes", 0))):
            return
        from aiuq_cli.pipeline.packing import to_msgpack, write_hdf5

        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path, durable=False) as partial:
                if path.suffix == ".h5":
                    write_hdf5(partial, value)
                else:
                    partial.write_bytes(json.dumps(value).encode() if isinstance(value, dict) else to_msgpack(value))
                with partial.open("r+b") as file:
                    file.write(digest_of_stream(file, length := partial.stat().st_size))
            _written[path.parent] = _written.get(path.parent, math.inf) + length

    def keep_within_limit(self) -> None:
        """Listing a large cache takes longer than a small fit, so a process does it once, and then now and again."""
        if self.folder and _written.get(self.folder, math.inf) > OVERSHOOT * self.limit_bytes:
            self.prune()
            _written[self.folder] = 0

    def entries(self) -> list[CacheEntry]:
        """The most recently used first."""
        found = []
        with contextlib.suppress(OSError):
            for item in os.scandir(self.folder) if self.folder else ():
                if match := re.fullmatch(_ENTRY, item.name):
                    with contextlib.suppress(OSError):
                        found.append(CacheEntry(Path(item.path), match[1], item.stat().st_size, item.stat().st_mtime))
        return sorted(found, key=lambda entry: -entry.used)

    def prune(self) -> list[CacheEntry]:
        """Remove what killed runs left, and the least recently used entries past the limit."""
        if self.folder:
            sweep(self.folder)
        doomed, total = [], 0
        for entry in self.entries():
            if (total := total + entry.bytes) > self.limit_bytes:
                doomed.append(entry)
        return remove(doomed)


def remove(entries: list[CacheEntry]) -> list[CacheEntry]:
    """Those that could be removed: another user's may not be."""
    removed = []
    for entry in entries:
        with contextlib.suppress(OSError):
            entry.path.unlink()
            removed.append(entry)
    return removed
