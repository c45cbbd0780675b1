"""HDF5 datasets, also where a detector's master file only links to the files that hold them."""

import importlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.video import Selection
from aiuq_cli.support.errors import InputError
from aiuq_cli.video.arrays import array_stack
from aiuq_cli.video.formats import missing_package
from aiuq_cli.video.stack import Metadata, Stack, choose_image

CHUNK_CACHE_BYTES = 128 * 2**20  # holds the chunks under a frame when they span many frames
NUMBERED_BLOCK = re.compile(r"(.*data)_\d{6}")  # as Dectris detectors name the blocks of one run


def open_file(path: Path, resources: ExitStack) -> Any:
    return resources.enter_context(
        h5py.File(path, "r", locking=False, rdcc_nbytes=CHUNK_CACHE_BYTES, rdcc_nslots=100_003)
    )


def _is_stack(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and item.ndim >= 3 and item.dtype.kind in "buif"


def _stacks_under(group: Any, prefix: str = "", follow: bool = True) -> Iterator[tuple[str, Any]]:
    """Each stack by its name. The name of a file stands for one that is linked and missing."""
    links: list[tuple[str, Any]] = []
    group.visititems_links(lambda *link: links.append(link))
    for name, link in links:
        external = isinstance(link, h5py.ExternalLink)
        if isinstance(link, h5py.SoftLink) or (external and not follow):
            continue
        item = group.get(name)
        if item is None:
            yield prefix + name, link.filename
        elif _is_stack(item):
            yield prefix + name, item
        elif external and isinstance(item, h5py.Group):
            yield from _stacks_under(item, f"{prefix}{name}/", follow=False)


def _videos(file: Any) -> dict[str, list[Any]]:
    """The blocks of each video. A missing file counts only among blocks, or if there is nothing else."""
    videos: dict[str, list[Any]] = {}
    seen = set()
    for name, item in sorted(_stacks_under(file), key=lambda named: named[0]):
        if isinstance(item, str) or item.id not in seen:  # NeXus gives one dataset several names
            seen.add(getattr(item, "id", None))
            block = NUMBERED_BLOCK.fullmatch(name)
            videos.setdefault(f"{block[1]}_*" if block else name, []).append(item)
    present = {name: blocks for name, blocks in videos.items() if any(map(_is_stack, blocks))}
    return present or videos


class _Joined:
    """Blocks of frames, read as one array by one index along their first axis."""

    def __init__(self, blocks: Sequence[Any]) -> None:
        self._blocks, self._starts = blocks, np.cumsum([0, *map(len, blocks)])
        self.shape, self.dtype = (int(self._starts[-1]), *blocks[0].shape[1:]), blocks[0].dtype

    def __getitem__(self, where: tuple[Any, ...]) -> Array:
        number = int(np.searchsorted(self._starts, where[0], "right")) - 1
        return self._blocks[number][(where[0] - self._starts[number], *where[1:])]


def _stored_labels(dataset: Any) -> str | None:
    """ilastik's axistags, or HDF5's own dimension labels."""
    if "axistags" in dataset.attrs:
        names = [axis["key"] for axis in json.loads(dataset.attrs["axistags"])["axes"]]
    else:
        names = [dimension.label for dimension in dataset.dims]
    labels = "".join(name[:1].upper() for name in names)
    return labels if len(set(labels)) == dataset.ndim and {*"YX"} <= {*labels} <= {*"TCZYX"} else None


def _block_files(path: Path, block: Any) -> set[Path]:
    """HDF5 reads a missing part of a virtual dataset as zeros."""
    if isinstance(block, str):
        files = {path.parent / block}
    else:
        home = Path(block.file.filename)
        names = [source.file_name for source in block.virtual_sources()] if block.is_virtual else []
        names += [part[0] for part in block.external or ()]
        files = {home, *(home.parent / name for name in names if name != ".")}
    if missing := [file for file in sorted(files) if isinstance(block, str) or not file.exists()]:
        raise InputError(f"{path} keeps its frames in {missing[0]}, which is missing or damaged.")
    return files


def _load_filters(path: Path, dataset: Any) -> None:
    """Detectors compress with filters, such as bitshuffle, that HDF5 itself lacks. A virtual dataset hides them."""
    properties = dataset.id.get_create_plist()
    lacking = not all(h5py.h5z.filter_avail(properties.get_filter(n)[0]) for n in range(properties.get_nfilters()))
    if lacking or dataset.is_virtual:
        try:
            importlib.import_module("hdf5plugin")
        except ModuleNotFoundError as error:
            if lacking:
                raise missing_package(f"the compression of {path}", "hdf5plugin") from error


def _sizes(blocks: Sequence[Any]) -> str:
    return " × ".join(map(str, _Joined(blocks).shape)) if all(map(_is_stack, blocks)) else "in a missing file"


def open_hdf5(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    file = open_file(path, resources)
    videos = _videos(file)
    if selection.image and _is_stack(named := file.get(selection.image)):  # one block, or a dataset's other name
        videos = {selection.image.strip("/"): [named]}
    name, blocks = choose_image(path, videos, _sizes, selection.image)
    others = {file for block in blocks for file in _block_files(path, block) if not file.samefile(path)}
    first = blocks[0]
    _load_filters(path, first)
    array = _Joined(blocks) if len(blocks) > 1 else first
    stack = array_stack(path, lambda: array, _stored_labels(first), selection, "HDF5")
    stated = Metadata()
    if np.size(element := first.attrs.get("element_size_um", ())) >= 2:  # Fiji's HDF5 plugin: z, y, x
        stated = Metadata("element_size_um", float(element[-1]), float(element[-2]))
    return replace(stack, files=(path, *sorted(others)), metadata=lambda _: stated, image=name)
