"""TIFF in its dialects. tifffile reads a cut-off file without complaint, so whole planes are counted here."""

import json
import logging
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.video import Selection
from aiuq_cli.support.errors import InputError, UsageError
from aiuq_cli.video.micromanager import NDTIFF_INDEX, own_position
from aiuq_cli.video.stack import (
    UNLABELLED,
    Metadata,
    Planes,
    Stack,
    check_size,
    choose_image,
    describe_axes,
    given_axes,
    plane_places,
    raw_planes,
)
from aiuq_cli.video.tiff_metadata import Chosen, tiff_metadata
from aiuq_cli.video.tiff_pages import LOSSY_COMPRESSIONS, is_whole, needs_palette, palette_brightness

LABELS = {"T": "T", "C": "C", "Z": "Z", "R": "P", "P": "P", "M": "P"}  # from tifffile's; the rest are unlabelled
MAX_COLOURS = 4


class _Layout(NamedTuple):
    axes: list[tuple[str, int]]  # with those of the plane
    key: Any  # the page that describes them all
    pages: Sequence[Any]  # None stands for a missing one
    offset: int | None = None  # of the planes, if they lie end to end
    series: int = 0
    name: str | None = None  # by which --image chooses it
    title: str | None = None  # of the series, even if it is the only one
    indexed: bool = False  # whether pixels are to be looked up in a palette

    @property
    def plane_shape(self) -> tuple[int, ...]:
        """The samples of a pixel are colours, unless the dialect calls them channels or they are too many."""
        key = self.key
        is_colour = 1 < key.samplesperpixel <= MAX_COLOURS and "S" in dict(self.axes)
        return (key.imagelength, key.imagewidth, key.samplesperpixel)[: 2 + is_colour]

    @property
    def planes_per_page(self) -> int:
        return self.key.size // math.prod(self.plane_shape)


@contextmanager
def _logged_errors() -> Iterator[list[logging.LogRecord]]:
    records: list[logging.LogRecord] = []
    handler = logging.Handler(logging.ERROR)
    handler.emit = records.append  # type: ignore[method-assign, assignment]
    logging.getLogger("tifffile").addHandler(handler)
    try:
        yield records
    finally:
        logging.getLogger("tifffile").removeHandler(handler)


def _declared_axes(file: tifffile.TiffFile) -> list[tuple[str, int]]:
    """The axes that the first page's description promises, which tifffile drops if the file is short."""
    key = file.pages.first
    own = list(zip(key.axes, key.shape, strict=True))
    if key.shaped_description and key.shaped_description.startswith("{"):
        described = json.loads(key.shaped_description)
        sizes = described["shape"][: -len(own)]
        if math.prod(described["shape"]) == math.prod(sizes) * key.size:
            return [*zip(described.get("axes", UNLABELLED * len(sizes)), sizes, strict=False), *own]
    if imagej := file.imagej_metadata:
        named = [
            (label, imagej.get(name, 1)) for label, name in zip("TZC", ("frames", "slices", "channels"), strict=True)
        ]
        if math.prod(size for _, size in named) == imagej.get("images"):
            return named + own
        return [(UNLABELLED, imagej.get("images", 1)), *own]
    return own


def _readable_pages(file: tifffile.TiffFile) -> tuple[list[Any], bool]:
    """The pages up to the first damaged header, and whether there is such a header."""
    pages = []
    file.pages.useframes = False
    with _logged_errors() as errors:
        try:
            for page in file.pages:
                pages.append(page)
        except Exception:  # a header that is cut short raises almost anything
            return pages, True
    return pages, bool(errors)


def _page_by_page(path: Path) -> _Layout:
    """The layout of a file that was written in pieces, or that is damaged."""
    with tifffile.TiffFile(path, is_ome=False) as file:
        key, axes = file.pages.first, _declared_axes(file)
        indexed = needs_palette(key)
        check_size(path, (key.imagelength, key.imagewidth), math.prod(size for _, size in axes) // key.size)
        pages, broken = _readable_pages(file)
    pages = [page for page in pages if page.shape and not page.is_reduced]
    if broken and len(pages) > 1 and pages[-1].shape != key.shape:
        pages.pop()
    if odd := next((page for page in pages if (page.shape, page.dtype) != (key.shape, key.dtype)), None):
        raise InputError(f"{path} mixes frames of different sizes or types: page {odd.index} is unlike the first.")
    declared = math.prod(size for _, size in axes) // key.size
    end_to_end = len(pages) < 2 or pages[1].dataoffsets[:1] == (key.dataoffsets[0] + key.nbytes,)
    if declared < len(pages) or declared == 1:
        axes = [(UNLABELLED, len(pages) + broken), *zip(key.axes, key.shape, strict=True)]
    elif key.is_final and end_to_end and not indexed:
        return _Layout(axes, key, (), key.dataoffsets[0])
    return _Layout(axes, key, pages, indexed=indexed)


def _is_unsound(series: Sequence[Any], errors: bool, declared_values: int) -> bool:
    """Whether tifffile split one video into several series, or made do with less than the file promises."""
    kind, short = series[0].kind, series[0].size < declared_values
    if kind in ("generic", "uniform"):
        return errors or short or len(series) > 1
    return (kind == "imagej" and short) or (kind in ("shaped", "imagej") and errors and len(series) == 1)


def _are_blocks(series: Sequence[Any]) -> bool:
    """Whether these are runs of like frames, with no names, that were appended to one file."""
    key = series[0].keyframe
    return len(series) > 1 and all(
        one.kind == "shaped" and not one.name and one.ndim <= key.ndim + 1 and one.keyframe.shape == key.shape
        for one in series
    )


def _own_series(path: Path, series: Sequence[Any]) -> str | None:
    """In a set with a file for each stage position, the one series that has frames in this file."""
    if len(series) == 1 or series[0].kind != "ome":
        return None
    own = [
        number
        for number, one in enumerate(series)
        if any(page is not None and page.parent.filename == path.name for page in one)
    ]
    return str(own[0]) if len(own) == 1 else None


def _layout(path: Path, file: tifffile.TiffFile, selection: Selection) -> _Layout:
    key = file.pages.first
    declared = math.prod(size for _, size in _declared_axes(file)) // max(key.size, 1)
    check_size(path, (key.imagelength, key.imagewidth), declared)
    if needs_palette(key):  # each page may have its own
        return _page_by_page(path)
    if file.is_shaped and declared == 1:  # tifffile would make a series of each frame, slowly
        return _page_by_page(path)
    with _logged_errors() as errors:
        try:
            series = list(file.series)  # it is lazy, and logs its errors only as it is walked
        except Exception:  # as in _readable_pages
            return _page_by_page(path)
    if _is_unsound(series, bool(errors), declared * key.size) or (selection.image is None and _are_blocks(series)):
        return _page_by_page(path)
    series = series[:1] if file.is_lsm else series  # the second holds its thumbnails
    names = [one.name for one in series]
    images = {name if name and names.count(name) == 1 else str(number): number for number, name in enumerate(names)}
    wanted = selection.image
    if wanted is None and len(series) > 1:  # OME keeps positions as images
        wanted = _own_series(path, series) if selection.position is None else str(selection.position)
    name, number = choose_image(
        path, images, lambda n: describe_axes(zip(series[n].axes, series[n].shape, strict=True)), wanted
    )
    chosen = series[number]
    axes = list(zip(chosen.axes, chosen.shape, strict=True))
    offset = chosen.dataoffset if chosen.keyframe.parent is file else None
    return _Layout(
        axes,
        chosen.keyframe,
        chosen if offset is None else (),
        offset,
        number,
        name if len(series) > 1 else None,
        chosen.name,
    )


def _one_position(path: Path, layout: _Layout, position: int, selection: Selection) -> _Layout:
    """tifffile joins Micro-Manager's files for all positions. A file that holds one position stands for that one."""
    if selection.position not in (None, position):
        raise UsageError(f"{path} holds position {position}. For position {selection.position}, name its own file.")
    outer = layout.axes[: -layout.key.ndim]
    if dict(outer).get("R", 1) > 1:
        places = plane_places(outer, np.arange(len(layout.pages)))["R"]
        pages = [page for page, place in zip(layout.pages, places, strict=True) if place == position]
        layout = layout._replace(axes=[axis for axis in layout.axes if axis[0] != "R"], pages=pages, offset=None)
    return layout._replace(name=f"position {position}") if position or selection.position is not None else layout


def _paged_planes(layout: _Layout, resources: ExitStack) -> Planes:
    """A page may hold several planes, as samples or as depth."""
    key, shape, per_page = layout.key, layout.plane_shape, layout.planes_per_page
    inner = [key.axes.index(label) for label in "YXS"[: len(shape)]]
    handles = tifffile.FileCache(size=32, lock=threading.RLock())
    resources.callback(handles.clear)

    @lru_cache(maxsize=1)
    def decode(number: int) -> Array:
        page = layout.pages[number]
        if page is None:
            return np.zeros((per_page, *shape), key.dtype)
        handles.open(page.parent.filehandle)
        try:
            pixels = page.asarray(lock=handles.lock, maxworkers=1).reshape(key.shape)
            if layout.indexed:
                with handles.lock:  # the palette is read on first use
                    pixels = palette_brightness(page, pixels)
        finally:
            handles.close(page.parent.filehandle)
        return np.moveaxis(pixels, inner, range(-len(inner), 0)).reshape(per_page, *shape)

    return lambda indices: (decode(index // per_page)[index % per_page] for index in indices)


def _whole_pages(layout: _Layout, aborted: bool) -> Array:
    """Micro-Manager plans frames that a stopped run never takes. They read as blank, and are trimmed."""

    pages = math.prod(size for _, size in layout.axes) // layout.key.size
    whole = np.zeros(pages, bool)
    whole[: len(layout.pages)] = [aborted if page is None else is_whole(page) for page in layout.pages[:pages]]
    return np.repeat(whole, layout.planes_per_page)


def _outer_axes(path: Path, layout: _Layout, selection: Selection) -> tuple[tuple[str, int], ...]:
    shape = layout.plane_shape
    axes = [(label, size) for label, size in layout.axes if size > 1 or label in "YX"]
    plane = [place for place, (label, _) in enumerate(axes) if label in "YXS"[: len(shape)]]
    outer = [place for place in range(len(axes)) if place not in plane]
    labels = given_axes(path, selection, [size for _, size in axes])
    if sorted(axes[place][1] for place in plane) != sorted(shape) or (labels and {labels[p] for p in outer} & {*"YX"}):
        raise InputError(f"The pages of {path} ({describe_axes(axes)}) are not frames. Save it with Y and X last.")
    return tuple((labels[p] if labels else LABELS.get(axes[p][0], UNLABELLED), axes[p][1]) for p in outer)


def _open(path: Path, resources: ExitStack) -> tuple[tifffile.TiffFile, list[Path]]:
    """The file that describes the set to which `path` belongs, and the other files that say what it holds."""
    file = resources.enter_context(tifffile.TiffFile(path))
    if file.is_ndtiff:
        return file, [path.with_name(NDTIFF_INDEX)]
    if file.is_mmstack or "BinaryOnly" not in (file.ome_metadata or "")[:2000]:
        return file, []
    from aiuq_cli.video.ome import Ome

    main = Ome(file.ome_metadata or "").main_file(path)
    if main is None or not main.is_file():
        return file, []
    if main.suffix.lower() == ".ome":
        return resources.enter_context(tifffile.TiffFile(path, omexml=main.read_text("utf-8"))), [main]
    return resources.enter_context(tifffile.TiffFile(main)), [main]


def open_tiff(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    file, companions = _open(path, resources)
    layout = _layout(path, file, selection)
    if (position := own_position(file)) is not None:
        layout = _one_position(path, layout, position, selection)
    key, shape, axes = layout.key, layout.plane_shape, _outer_axes(path, layout, selection)
    check_size(path, shape, math.prod(size for _, size in axes))
    whole: Array | int
    if layout.offset is None:
        layout = layout._replace(pages=list(layout.pages))
        planes, whole = _paged_planes(layout, resources), _whole_pages(layout, file.is_mmstack)
    elif key.shape == shape:
        holder = Path(key.parent.filehandle.path)
        planes, whole = raw_planes(holder, layout.offset, shape, key.dtype.newbyteorder(file.byteorder))
    else:
        layout = layout._replace(pages=list(file.series[layout.series]))
        planes, whole = _paged_planes(layout, resources), _whole_pages(layout, False)

    def metadata(indices: Array) -> Metadata:
        def pages() -> list[Any]:
            held = layout.pages or [key]
            return [held[number] if number < len(held) else None for number in indices // layout.planes_per_page]

        return tiff_metadata(file, Chosen(plane_places(axes, indices), pages, layout.series, layout.title), indices)

    holders = {Path(page.parent.filehandle.path) for page in layout.pages if page is not None}
    others = (holders | {one.resolve() for one in companions}) - {path.resolve()}
    return Stack(
        "TIFF",
        axes,
        shape,
        np.dtype(np.uint16) if layout.indexed else key.dtype,
        planes,
        (path, *sorted(others)),
        metadata,
        whole,
        labels_are_sure=selection.axes is not None,
        image=layout.name,
        lossy=key.compression in LOSSY_COMPRESSIONS,
    )
