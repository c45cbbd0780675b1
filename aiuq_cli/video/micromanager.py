"""Micro-Manager and NDTiff. Each page carries its own JSON, which survives a crash and is in every file of a set."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from aiuq_cli.video.stack import Doubt, Metadata, measure

PAGE_TAG = 51123
NDTIFF_INDEX = "NDTiff.index"
PLACEHOLDER_UM = 1.0  # the pixel size of a microscope that nobody calibrated
_LATER_PART = re.compile(r"(.*_MMStack.*|.*NDTiffStack)_\d+((?:\.ome)?\.tif)")  # a new file starts every 4 GB


def first_part(name: str) -> str | None:
    """The name of the file that this one would continue."""
    return (part := _LATER_PART.fullmatch(name)) and part[1] + part[2]


def is_micromanager(file: tifffile.TiffFile) -> bool:
    return PAGE_TAG in file.pages.first.tags


def own_position(file: tifffile.TiffFile) -> int | None:
    """The stage position whose frames this file holds, if it holds only one."""
    entries = (file.micromanager_metadata or {}).get("IndexMap") if file.is_mmstack else None
    positions = set() if entries is None else set(entries[entries[:, 4] > 0, 3].tolist())
    return positions.pop() if len(positions) == 1 else None


def _number(text: bytes, *keys: str) -> float | None:
    """The JSON of a page lists every device, in some 30 kB, so it is searched and not parsed."""
    for key in keys:
        if found := re.search(rb'"%s"\s*:\s*"?([-+.\deE]+)' % key.encode(), text):
            return measure(found[1].decode())
    return None


def _tag_span(page: Any) -> tuple[int, int]:
    tag = page.aspage().tags.get(PAGE_TAG) if page.offset and not page.is_virtual else None
    return (tag.valueoffset, tag.count) if tag else (0, 0)


def _page_texts(file: tifffile.TiffFile, pages: Sequence[Any]) -> Iterator[bytes]:
    """The JSON of each page. tifffile does not visit the pages of an NDTiff, whose index says where it is."""
    entries = tifffile.read_ndtiff_index(Path(file.filehandle.dirname, NDTIFF_INDEX)) if file.is_ndtiff else ()
    indexed = {(entry[1], entry[2]): entry[7:9] for entry in entries}
    for handle, run in groupby(pages, lambda page: None if page is None else page.parent.filehandle):
        if handle is None:
            yield from (b"" for _ in run)
            continue
        with ExitStack() as resources:
            if handle.closed:
                handle.open()
                resources.callback(handle.close)
            for page in run:
                offset, length = indexed.get((handle.name, page.dataoffsets[0])) or _tag_span(page)
                handle.seek(offset)
                yield handle.read(min(length, handle.size))


def micromanager_metadata(file: tifffile.TiffFile, pages: Sequence[Any]) -> Metadata:
    """`pages` hold the chosen frames, with None for one that was never taken."""
    summary = (file.micromanager_metadata or {}).get("Summary", {})
    first, stamps_ms = b"", []
    for text in _page_texts(file, pages):
        first = first or text
        stamps_ms.append(_number(text, "ElapsedTime-ms"))
    pixel, doubts = _number(first, "PixelSizeUm", "PixelSize_um") or measure(summary.get("PixelSize_um")), []
    if pixel == PLACEHOLDER_UM:
        why = "The pixel size of exactly 1 um is Micro-Manager's placeholder, so it is not used; give --pixel-size."
        pixel, doubts = None, [Doubt("pixel_size", why)]
    interval_ms = measure(summary.get("Interval_ms", summary.get("WaitInterval")))
    exposure_ms = _number(first, "Exposure-ms", "Exposure")
    return Metadata(
        "Micro-Manager metadata",
        pixel,
        pixel,
        interval_ms and interval_ms / 1000,
        exposure_ms and exposure_ms / 1000,
        stamps_s=np.array(stamps_ms, float) / 1000,
        doubts=tuple(doubts),
    )
