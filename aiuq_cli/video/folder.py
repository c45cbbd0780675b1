"""Folders and globs of image files, one frame a file."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.video import Selection
from aiuq_cli.support.errors import InputError, UsageError
from aiuq_cli.video.stack import MAX_FRAME_PIXELS, Metadata, Stack, check_size
from aiuq_cli.video.tiff_metadata import LOSSY_COMPRESSIONS, tiff_metadata

TIFF_SUFFIXES = (".tif", ".tiff")
CODECS = {".png": "png", ".jpg": "jpeg8", ".jpeg": "jpeg8", ".bmp": "bmp"}
MIN_SEQUENCE = 8  # fewer images with like names are strays, if a longer sequence stands beside them


def holds_one_frame(file: tifffile.TiffFile) -> bool:
    """A second page may be a thumbnail, and ImageJ may keep a whole stack under one header."""
    if file.pages.is_multipage:
        return bool(file.pages.get(1, aspage=True).keyframe.is_reduced)  # type: ignore[union-attr]
    return (file.imagej_metadata or {}).get("images", 1) == 1 or file.filehandle.size < 2 * file.pages.first.nbytes


def read_image(path: Path) -> Array:
    """One picture, shaped (y, x) or (y, x, colour)."""
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            check_size(path, (page.imagelength, page.imagewidth), 1)
            if not holds_one_frame(file):
                raise InputError(f"{path} holds several images, not one frame. Name one file, or use aiuq batch.")
            pixels = page.asarray(maxworkers=1)
            return np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels
    import imagecodecs

    content = path.read_bytes()
    if CODECS[suffix] == "jpeg8" and b"\xff\xd9" not in content[content.rfind(b"\xff\xda") :]:
        raise InputError(f"{path} is cut off.")  # the decoder would fill the rest with grey
    room = np.empty(4 * MAX_FRAME_PIXELS, np.uint8).data  # never touched, but caps what a header may claim
    return getattr(imagecodecs, f"{CODECS[suffix]}_decode")(content, out=room)


def sequences(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """Image files grouped by their names without the numbers, each group in natural order."""
    groups: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        if path.suffix.lower() in (*TIFF_SUFFIXES, *CODECS) and not path.name.startswith("."):
            groups[re.sub(r"\d+", "*", path.name.lower())].append(path)
    return {pattern: sorted(files, key=_numbers) for pattern, files in groups.items()}


def _numbers(path: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", f"{path.parent}/{path.name}")]


def _frame_files(path: Path) -> list[Path]:
    found = path.iterdir() if path.is_dir() else map(Path, glob.iglob(str(path)))  # noqa: PTH207
    groups = sequences(found)
    if not groups:
        raise InputError(f"{path} holds no TIFF, PNG, JPEG or BMP frames.")
    long = [pattern for pattern, files in groups.items() if len(files) >= MIN_SEQUENCE]
    if len(long) > 1:
        choices = ", ".join(f"{groups[pattern][0].name} … ({len(groups[pattern])} files)" for pattern in long[:8])
        raise UsageError(f"{path} holds {len(long)} sequences: {choices}. Name one with a quoted glob.")
    return max(groups.values(), key=len)


def _counter(path: Path, files: list[Path], selection: Selection) -> Array | None:
    """The number in the names that counts the frames. Two numbers that repeat are two axes."""
    if selection.axes or len(files) == 1:
        return None
    rows = [_numbers(file) for file in files]
    counters = [column for column in zip(*rows, strict=False) if list(column) == sorted(set(column))]
    if not counters:
        raise UsageError(
            f"No one number in the names counts the frames of {path} ({files[0].name}, {files[1].name}, …)."
            " Name one channel or plane with a quoted glob, or give --axes TYX if they all follow in time."
        )
    counter = min(counters, key=lambda column: column[-1] - column[0])
    return np.array([number - counter[0] for number in counter], float)


def _is_lossy(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return CODECS[path.suffix.lower()] == "jpeg8"
    with tifffile.TiffFile(path) as file:
        return file.pages.first.compression in LOSSY_COMPRESSIONS


def open_folder(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    files = _frame_files(path)
    first = read_image(files[0])
    check_size(files[0], first.shape, len(files))
    counter = _counter(path, files, selection)

    def planes(indices: Sequence[int]) -> Iterator[Array]:
        for file in (files[index] for index in indices):
            try:
                frame = read_image(file)
            except (RuntimeError, ValueError) as error:
                raise InputError(f"{file} is damaged or cut off ({error}).") from error
            if (frame.shape[:2], frame.dtype) != (first.shape[:2], first.dtype):
                sizes = (f"{image.shape[1]} × {image.shape[0]} {image.dtype}" for image in (frame, first))
                raise InputError(
                    "{0} is {2}, but {1.name} is {3}. Frames must be alike.".format(file, files[0], *sizes)
                )
            yield frame

    def metadata(indices: Array) -> Metadata:
        stated = Metadata()
        if files[0].suffix.lower() in TIFF_SUFFIXES:
            with tifffile.TiffFile(files[0]) as file:
                stated = tiff_metadata(file, 0, (), indices[:1])
        return replace(stated, stamps_s=None, ticks=None if counter is None else counter[indices])

    name = f"{files[0].suffix[1:].upper()} frames"
    return Stack(
        name, (("T", len(files)),), first.shape, first.dtype, planes, tuple(files), metadata, lossy=_is_lossy(files[0])
    )
