"""Digests of content. A name, a size and a time of change can all stay the same while a video changes."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import xxhash

from aiuq_cli.numerics.threads import threaded_map

PIECE_BYTES = 32 * 2**20  # hashed apart, so that threads share one large file
BUFFER_BYTES = 2**18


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
    settled = time.time_ns() - max(changed for _, _, changed, _ in stamp) > 3e9
    return (_digest if settled else _digest.__wrapped__)(tuple(files), stamp, threads)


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


def stamp_of(files: Sequence[Path]) -> list[tuple[int, ...]]:
    """What changes whenever a file is written, even by a program that restores its time of modification."""
    return [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino) for stat in map(os.stat, files)]
