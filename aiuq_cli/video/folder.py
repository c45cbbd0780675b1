"""Folders and globs of image files, one frame a file."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from copy import replace
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import numpy as np
import tifffile

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.video import Selection
from aiuq_cli.support.errors import InputError, UsageError
from aiuq_cli.video.micromanager import NDTIFF_INDEX, is_micromanager
from aiuq_cli.video.stack import MAX_FRAME_PIXELS, Metadata, Stack, check_size
from aiuq_cli.video.tiff_metadata import lone_page_metadata
from aiuq_cli.video.tiff_pages import LOSSY_COMPRESSIONS, is_whole, needs_palette, palette_brightness

TIFF_SUFFIXES = (".tif", ".tiff")
CODECS = {".png": "png", ".jpg": "jpeg8", ".jpeg": "jpeg8", ".bmp": "bmp"}
WHOLE, DECIMAL = re.compile(r"\d+"), re.compile(r"\d+(?:\.\d+)?")
MIN_SEQUENCE = 8  # fewer images with like names are strays, if a longer sequence stands beside them


def holds_one_frame(file: tifffile.TiffFile) -> bool:
    """A second page may be a thumbnail, and ImageJ may keep a whole stack under one header."""
    if file.pages.is_multipage:
        return bool(file.pages.get(1, aspage=True).keyframe.is_reduced)  # type: ignore[union-attr]
    return (file.imagej_metadata or {}).get("images", 1) == 1 or file.filehandle.size < 2 * file.pages.first.nbytes


def read_image(path: Path, brightness: bool = False) -> Array:
    """One picture, shaped (y, x) or (y, x, colour). `brightness` looks up a TIFF's palette, as labels must not."""
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            check_size(path, (page.imagelength, page.imagewidth), 1)
            if not holds_one_frame(file):
                raise InputError(f"{path} holds several images, not one frame. Name one file, or use aiuq batch.")
            if not is_whole(page):
                raise InputError(f"{path} is cut off.")
            pixels = page.asarray(maxworkers=1)
            if brightness and needs_palette(page):
                return palette_brightness(page, pixels)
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
            groups[DECIMAL.sub("*", path.name.lower())].append(path)
    return {pattern: _in_order(files)[0] for pattern, files in groups.items()}


def _counted(files: list[Path], number: re.Pattern[str]) -> tuple[list[Path], list[Decimal] | None]:
    """The files in the order of the numbers in their names, and the number that counts them, if one does."""
    rows = sorted((list(map(Decimal, number.findall(f"{file.parent}/{file.name}"))), file) for file in files)
    columns = zip(*(numbers for numbers, _ in rows), strict=False)
    counters = [list(column) for column in columns if all(first < second for first, second in pairwise(column))]
    return [file for _, file in rows], min(counters, key=lambda column: column[-1] - column[0], default=None)


def _in_order(files: list[Path]) -> tuple[list[Path], list[Decimal] | None]:
    """A point may part two counts, as in s1.9 and s1.10, or be decimal, as in t0.95 and t1.0.

    The right reading is the one whose counter most often takes the same step.
    """

    def regularity(reading: tuple[list[Path], list[Decimal] | None]) -> int:
        return max(Counter(second - first for first, second in pairwise(reading[1] or ())).values(), default=0)

    has_points = any(re.search(r"\d\.\d", file.name) for file in files)
    return max((_counted(files, number) for number in (DECIMAL, WHOLE)[not has_points :]), key=regularity)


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
    if not (counter := _in_order(files)[1]):
        raise UsageError(
            f"No one number in the names counts the frames of {path} ({files[0].name}, {files[1].name}, …)."
            " Name one channel or plane with a quoted glob, or give --axes TYX if they all follow in time."
        )
    return np.array([number - counter[0] for number in counter], float)


def _ome_set(files: list[Path], xml: str) -> tuple[Metadata, list[Path]] | None:
    """The metadata of these files if one OME-XML describes them all, and the other file that holds it."""
    from aiuq_cli.video.ome import Ome

    ome = Ome(xml)
    if (main := ome.main_file(files[0])) and main.is_file():
        ome = Ome(main.read_bytes() if main.suffix.lower() == ".ome" else tifffile.tiffcomment(main) or xml)
    held = ome.planes_by_file()
    if not all(file.name in held for file in files):
        return None
    stated = ome.metadata(held[files[0].name][0][0], [held[file.name][0][1] for file in files])
    return stated, [main] if main and main.is_file() and main not in files else []


def _own_stamp(path: Path) -> float:
    """NaN for a file that cannot be read, which is reported when its pixels are."""
    try:
        with tifffile.TiffFile(path) as file:
            stamps = lone_page_metadata(file).stamps_s
    except Exception:  # a damaged header raises almost anything
        return np.nan
    return np.nan if stamps is None else stamps[0]


def _tiff_metadata(files: list[Path]) -> tuple[Callable[[Array], Metadata], list[Path]]:
    """The first file gives the calibration. The stamps are in a set's OME-XML, or in each file."""
    with tifffile.TiffFile(files[0]) as file:
        stated, xml = lone_page_metadata(file), None if is_micromanager(file) else file.ome_metadata
    if xml and (found := _ome_set(files, xml)):
        whole, stamps = found[0], found[0].stamps_s
        return lambda indices: replace(whole, stamps_s=None if stamps is None else stamps[indices]), found[1]
    if stated.stamps_s is None:
        return lambda _: stated, []
    return lambda indices: replace(stated, stamps_s=np.array([_own_stamp(files[index]) for index in indices])), []


def _is_lossy(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return CODECS[path.suffix.lower()] == "jpeg8"
    with tifffile.TiffFile(path) as file:
        return file.pages.first.compression in LOSSY_COMPRESSIONS


def open_folder(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    if (path / NDTIFF_INDEX).is_file() and (stacks := sorted(path.glob("*NDTiffStack.tif"))):
        from aiuq_cli.video.tiff import open_tiff

        return open_tiff(stacks[0], selection, resources)
    files = _frame_files(path)
    first = read_image(files[0], brightness=True)
    check_size(files[0], first.shape, len(files))
    counter = _counter(path, files, selection)

    def planes(indices: Sequence[int]) -> Iterator[Array]:
        for file in (files[index] for index in indices):
            try:
                frame = read_image(file, brightness=True)
            except (RuntimeError, ValueError) as error:
                raise InputError(f"{file} is damaged or cut off ({error}).") from error
            if (frame.shape[:2], frame.dtype) != (first.shape[:2], first.dtype):
                sizes = (f"{image.shape[1]} × {image.shape[0]} {image.dtype}" for image in (frame, first))
                raise InputError(
                    "{0} is {2}, but {1.name} is {3}. Frames must be alike.".format(file, files[0], *sizes)
                )
            yield frame

    is_tiff = files[0].suffix.lower() in TIFF_SUFFIXES
    stated, companions = _tiff_metadata(files) if is_tiff else (lambda _: Metadata(), [])

    def metadata(indices: Array) -> Metadata:
        return replace(stated(indices), ticks=None if counter is None else counter[indices])

    name = f"{files[0].suffix[1:].upper()} frames"
    return Stack(
        name,
        (("T", len(files)),),
        first.shape,
        first.dtype,
        planes,
        (*files, *companions),
        metadata,
        lossy=_is_lossy(files[0]),
    )
