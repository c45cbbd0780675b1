"""The regions that a user drew: a label image, as Fiji, Cellpose and napari save it, or ImageJ's ROIs."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.errors import UsageError
from aiuq_cli.video.folder import CODECS, TIFF_SUFFIXES, read_image
from aiuq_cli.video.formats import reading
from aiuq_cli.video.video import Video

MAX_REGIONS = 1000
ROI_SUFFIXES = (".roi", ".zip")
LOSSY_SUFFIXES = (".jpg", ".jpeg")


class Region(NamedTuple):
    name: str
    top: int  # of its box
    left: int
    used: Array  # bool, over that box


def _require_count(path: Path, count: int) -> None:
    if not count:
        raise UsageError(f"{path} holds no region. In a label image 0 is left out, and each other value is a region.")
    if count > MAX_REGIONS:
        raise UsageError(f"{path} holds {count:,} regions, and the limit is {MAX_REGIONS:,}. Is it a label image?")


def _label_image(path: Path, shape: tuple[int, ...]) -> Array:
    if (suffix := path.suffix.lower()) in LOSSY_SUFFIXES:
        raise UsageError(f"{path} is a JPEG, whose compression blurs the labels. Save them as TIFF or PNG.")
    if suffix not in (*TIFF_SUFFIXES, *CODECS, ".npy"):
        raise UsageError(f"--regions takes a label image (.tif, .png or .npy), a .roi or a RoiSet.zip, not {path}.")
    with reading(path):
        image = np.load(path) if suffix == ".npy" else read_image(path)
    if image.shape[:2] != shape or image.ndim > 3:
        raise UsageError(
            f"The labels {path} must be one image as large as a whole frame, {shape[1]} × {shape[0]} pixels."
        )
    if image.ndim == 3:
        colours = image[..., : 3 if image.shape[2] > 2 else 1]  # a further sample is opacity
        if (colours != colours[..., :1]).any():
            raise UsageError(f"{path} is a colour picture. Save the labels themselves, as whole numbers.")
        image = colours[..., 0]
    if image.dtype.kind not in "buif" or not ((image >= 0) & (image == np.floor(image)) & np.isfinite(image)).all():
        raise UsageError(f"The labels {path} must be whole numbers from 0.")
    return image


def _labelled(path: Path, shape: tuple[int, ...]) -> Iterator[Region]:
    from scipy.ndimage import find_objects

    image = _label_image(path, shape)
    values = np.unique(image[image != 0])
    _require_count(path, len(values))
    numbers = (np.searchsorted(values, image) + 1) * (image != 0)
    for number, (rows, columns) in enumerate(find_objects(numbers), 1):
        yield Region(str(int(values[number - 1])), rows.start, columns.start, numbers[rows, columns] == number)


def _filled(outlines: list[Array], shape: tuple[int, ...]) -> tuple[int, int, Array]:
    """The pixels whose centres lie within an odd number of these outlines of (x, y), so that holes stay empty."""
    corners = np.concatenate(outlines)
    left, top = np.clip(np.floor(corners.min(axis=0)), 0, shape[::-1]).astype(int).tolist()
    right, bottom = np.clip(np.ceil(corners.max(axis=0)), 0, shape[::-1]).astype(int).tolist()
    crossings = np.zeros((bottom - top, right - left + 1), np.uint8)
    for outline in outlines:
        for (x0, y0), (x1, y1) in zip(outline.tolist(), np.roll(outline, 1, axis=0).tolist(), strict=True):
            rows = np.arange(*np.clip(np.ceil(np.sort([y0, y1]) - 0.5), top, bottom).astype(int))
            x = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0 or 1)
            crossings[rows - top, np.clip(np.ceil(x - 0.5), left, right).astype(int) - left] ^= 1
    return top, left, np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1] > 0


def _outlined(path: Path, shape: tuple[int, ...]) -> Iterator[Region]:
    from roifile import ROI_TYPE, roiread

    with reading(path):
        found = roiread(path)
        rois = found if isinstance(found, list) else [found]
        _require_count(path, len(rois))
        outlines = [[np.asarray(one, float) for one in roi.coordinates(multi=True) if len(one)] for roi in rois]
    areas, names = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED), set[str]()
    for number, (roi, outline) in enumerate(zip(rois, outlines, strict=True), 1):
        name = roi.name.strip() or str(number)
        while name in names:
            name = f"{name}-{number}"
        names.add(name)
        if roi.roitype not in areas or not outline or not np.isfinite(np.concatenate(outline)).all():
            raise UsageError(f"The ROI {name} of {path} is a line or a point. Regions must be areas.")
        yield Region(name, *_filled(outline, shape))


def _in_use(region: Region, video: Video) -> Region:
    """From pixels of the file to those that are fitted. A binned pixel must lie wholly inside."""
    size, spans = video.settings.bin, []
    starts = region.top - video.roi.y, region.left - video.roi.x
    for start, length, most in zip(starts, region.used.shape, video.shape, strict=True):
        first = max(-(-start // size), 0)
        count = max(min((start + length) // size, most) - first, 0)
        spans.append((first, count, slice(first * size - start, (first + count) * size - start)))
    (top, height, rows), (left, width, columns) = spans
    return Region(
        region.name, top, left, region.used[rows, columns].reshape(height, size, width, size).all(axis=(1, 3))
    )


def read_regions(path: Path, video: Video) -> list[Region]:
    """In the order of their labels, or of the file."""
    read = _outlined if path.suffix.lower() in ROI_SUFFIXES else _labelled
    return [_in_use(region, video) for region in read(path, video.stack.shape[:2])]
