"""Digests of content, and a result's identity. A name, a size and a time can all stay while a video changes."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from aiuq_cli.models.formula import PYTHON_FUNCTION
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.settings.config import names_a_file

PIECE_BYTES = 32 * 2**20  # hashed apart, so that threads share one large file
BUFFER_BYTES = 2**18
MEMBERS = ("videos", "points")
TICK_S = 3  # the coarsest file systems keep times to 2 s, so a second write within that can leave no trace

type Stamp = Sequence[tuple[int, ...]]


def digest_of_stream(file: BinaryIO, length: int) -> bytes:
    digest, buffer = xxhash.xxh3_128(), memoryview(bytearray(min(length, BUFFER_BYTES)))
    while length and (count := file.readinto(buffer[:length])):  # type: ignore[attr-defined]
        digest.update(buffer[:count])
        length -= count
    return digest.digest()


def _pieces(files: Sequence[Path]) -> Iterator[tuple[Path, int, int]]:
    for path in files:
        size = path.stat().st_size
        yield from ((path, start, min(PIECE_BYTES, size - start)) for start in range(0, size, PIECE_BYTES))


def digest_of_files(files: Sequence[Path], threads: int = 1) -> str:
    """The windows of a series share one digest. A fresh file gets none, as a clock's tick could hide a write."""
    stamp = tuple(stamp_of(files))
    return (_digest if is_settled(stamp) else _digest.__wrapped__)(tuple(files), stamp, threads)


@lru_cache(maxsize=2)
def _digest(files: Sequence[Path], stamp: object, threads: int) -> str:
    def digest(piece: tuple[Path, int, int]) -> bytes:
        with piece[0].open("rb", buffering=0) as file:
            file.seek(piece[1])
            return digest_of_stream(file, piece[2])

    return digest_of_bytes(b"".join(threaded_map(digest, _pieces(files), threads if len(files) < 16 else 1)))


def digest_of_bytes(content: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def digest_of(*parts: object) -> str:
    return digest_of_bytes(json.dumps(parts, sort_keys=True, default=repr).encode())


def stamp_of(files: Sequence[Path | str]) -> Stamp:
    """What changes whenever a file is written, even by a program that restores its time of modification."""
    return [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino) for stat in map(os.stat, files)]


def is_settled(stamp: Stamp) -> bool:
    """Whether any later write is sure to change the stamp."""
    return time.time_ns() - max((changed for _, _, changed, _ in stamp), default=0) > TICK_S * 1e9


def named_files(settings: Mapping[str, Any]) -> dict[str, Path]:
    """The files that recorded settings name, such as a mask or the source of a Python model, by setting."""
    return {
        name: Path(code[1] if (code := PYTHON_FUNCTION.fullmatch(value)) else value)
        for name, value in settings.items()
        if isinstance(value, str) and names_a_file(name, value)
    }


def by_content(settings: Mapping[str, Any], digests: Mapping[str, str]) -> dict[str, Any]:
    """The settings, with each file's digest in place of its path."""
    found = dict(settings)
    for name in digests.keys() & settings.keys():
        code = PYTHON_FUNCTION.fullmatch(str(settings[name]))
        found[name] = f"{digests[name]}:{code[2]}" if code else digests[name]
    return found


def members_of(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The videos of a joint fit or a series, each of which has settings of its own."""
    return [member for key in MEMBERS for member in result.get(key) or () if "settings" in member]


def identity_of(result: Mapping[str, Any]) -> str:
    """A digest of all that went into a result: its pixels, the files in `files`, its settings and aiuq's version.

    No path is part of it, so a result keeps its identity when its input is renamed or moved.
    """
    inputs = result["input"] if isinstance(result["input"], list) else [result["input"]]
    settings = [by_content(part["settings"], part.get("files", {})) for part in (result, *members_of(result))]
    return digest_of(result["command"], [one.get("xxh128") for one in inputs], settings, result["versions"]["aiuq"])


def identified(result: Mapping[str, Any]) -> dict[str, Any]:
    """The result with its `identity`, and with the digests of the `files` that its settings name."""

    def with_files(part: Mapping[str, Any]) -> dict[str, Any]:
        files = {name: digest_of_files([path]) for name, path in named_files(part.get("settings", {})).items()}
        return {**part, "files": files} if files else dict(part)

    found = with_files(result)
    for key in found.keys() & MEMBERS if members_of(found) else ():
        found[key] = list(map(with_files, found[key]))
    return found | {"identity": identity_of(found)}
