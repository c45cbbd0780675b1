"""OME-Zarr up to version 0.5, and plain Zarr arrays, in a folder, through zarr."""

import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from copy import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import zarr

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.units import LENGTHS_UM, TIMES_S
from aiuq_cli.settings.video import Selection
from aiuq_cli.video.arrays import array_stack
from aiuq_cli.video.formats import ZARR_MARKS
from aiuq_cli.video.ome import Ome
from aiuq_cli.video.stack import Doubt, Metadata, Stack, choose_image, measure, plane_places

MAX_SLAB_BYTES = 128 * 2**20
OME_XML = "OME/METADATA.ome.xml"  # where bioformats2raw keeps the stamps and the optics of images 0, 1, …

type Pyramid = Mapping[str, Any]  # one entry of "multiscales"


class _Slabs:
    """Reads as many frames as a chunk spans, so that the chunk is not decoded again for each of them."""

    def __init__(self, array: Any) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        depth = max(1, min(array.chunks[0], MAX_SLAB_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize)))
        self._array, self._depth, self._lock = array, depth, threading.Lock()
        self._slab = lru_cache(maxsize=2)(lambda number: array[number * depth : (number + 1) * depth])

    def __getitem__(self, where: tuple[Any, ...]) -> Array:
        if self._depth == 1 or isinstance(where[0], slice):
            return self._array[where]
        with self._lock:
            slab = self._slab(int(where[0]) // self._depth)
        return slab[(where[0] % self._depth, *where[1:])]


def _images(node: Any) -> Iterator[tuple[str, tuple[Any, Pyramid]]]:
    """Each image at its full resolution, by its path in the store."""
    if isinstance(node, zarr.Array):
        if node.ndim >= 3:
            yield node.path, (node, {})
    elif pyramids := node.attrs.get("ome", node.attrs).get("multiscales"):
        yield node.path, (node[pyramids[0]["datasets"][0]["path"]], pyramids[0])
    else:
        for _, member in sorted(node.members(), key=lambda named: (len(named[0]), named[0])):
            yield from _images(member)


def _axes(array: Any, pyramid: Pyramid) -> list[Mapping[str, str]]:
    """The earliest versions do not list their five axes, and version 0.3 lists only names."""
    listed = pyramid.get("axes", "tczyx") if pyramid else getattr(array.metadata, "dimension_names", None) or ()
    return [axis if isinstance(axis, Mapping) else {"name": axis or "?"} for axis in listed]


def _label(axis: Mapping[str, str]) -> str:
    return {"time": "T", "channel": "C"}.get(axis.get("type", ""), axis["name"][0].upper())


def _stated(axes: list[Mapping[str, str]], pyramid: Pyramid) -> Metadata:
    """The format demands a scale for each axis, so writers put 1 where they know none."""
    levels = (pyramid["datasets"][0], pyramid)
    scales = [one["scale"] for level in levels for one in level.get("coordinateTransformations", ()) if "scale" in one]
    found, doubts = {}, {}
    for place, axis in enumerate(axes):
        label, scale = _label(axis), math.prod(factors[place] for factors in scales)
        option, factors = ("frame_interval", TIMES_S) if label == "T" else ("pixel_size", LENGTHS_UM)
        if scale != 1:
            found[label] = measure(scale, axis.get("unit"), factors)
        elif label in "TX" and "unit" in axis:
            why = f"A scale of exactly 1 {axis['unit']} may be a placeholder, so it is not used; give --{option}."
            doubts[option] = Doubt(option, why.replace("_", "-"))
    return Metadata("OME-Zarr metadata", found.get("X"), found.get("Y"), found.get("T"), doubts=tuple(doubts.values()))


def _files(path: Path, array: Any) -> tuple[Path, ...]:
    """The array's chunks, and the attributes of each group above it."""
    folder = path / array.path
    above = [
        group / name for group in folder.parents if group.is_relative_to(path) for name in (*ZARR_MARKS, ".zattrs")
    ]
    return tuple(file for file in (*above, path / OME_XML, *sorted(folder.rglob("*"))) if file.is_file())


def open_zarr(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    images = dict(_images(zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")))
    wanted = selection.image if selection.position is None else str(selection.position)
    name, (array, pyramid) = choose_image(path, images, lambda one: " × ".join(map(str, one[0].shape)), wanted)
    axes, slabs = _axes(array, pyramid), _Slabs(array)
    labels = "".join(map(_label, axes))
    labelled = len(set(labels)) == array.ndim and {*"YX"} <= {*labels} <= {*"TCZYX"}
    stack = array_stack(path, lambda: slabs, labels if labelled else None, selection, "Zarr")

    def metadata(indices: Array) -> Metadata:
        if name.isdecimal() and (path / OME_XML).is_file():
            places = zip(*(plane_places(stack.axes, indices)[label].tolist() for label in "TZC"), strict=True)
            return Ome((path / OME_XML).read_bytes()).metadata(int(name), list(places))
        return _stated(axes, pyramid) if pyramid else Metadata()

    return replace(stack, files=_files(path, array), metadata=metadata, image=name or None)
