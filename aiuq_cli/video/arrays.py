"""Arrays in memory and in .npy files, and what all array formats share. Their axes may stand in any order."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.video import Selection
from aiuq_cli.support.errors import UsageError
from aiuq_cli.video.stack import NoVideoError, Stack, check_size, given_axes, raw_planes


def _usual_axes(path: Path, sizes: tuple[int, ...]) -> str:
    """Time, y, x and perhaps colour, with a dot for an axis of length one."""
    long = [size for size in sizes if size > 1]
    labels = {2: "YX", 3: "TYX"}.get(len(long))
    if len(long) in (3, 4) and long[-1] <= 4:
        labels = "TYX"[4 - len(long) :] + ("C" if long[-1] == 2 else "S")
    if labels is None:
        raise UsageError(
            f"{path} has sizes {' × '.join(map(str, sizes))}, and does not say which axis is time."
            " Label them with --axes, as in TCYX."
        )
    remaining = iter(labels)
    return "".join(next(remaining) if size > 1 else "." for size in sizes)


def array_stack(path: Path, get: Callable[[], Any], labels: str | None, selection: Selection, format: str) -> Stack:
    """`get` gives something that is sliced like an array."""
    sizes, dtype = get().shape, get().dtype
    if len(sizes) < 2:
        raise NoVideoError(f"{path} holds no images.")
    labels = given_axes(path, selection, sizes) or labels or _usual_axes(path, sizes)
    inner = [label for label in "YXS" if label in labels]
    outer = [place for place, label in enumerate(labels) if label not in inner]
    shape = tuple(sizes[labels.index(label)] for label in inner)
    order = [[label for label in labels if label in inner].index(label) for label in inner]
    check_size(path, shape, math.prod(sizes[place] for place in outer))

    def planes(indices: Sequence[int]) -> Iterator[Array]:
        array, where = get(), list[Any]([slice(None)] * len(sizes))
        for index in indices:
            for place, at in zip(outer, np.unravel_index(index, [sizes[p] for p in outer]), strict=True):
                where[place] = at
            yield array[tuple(where)].transpose(order)

    return Stack(format, tuple((labels[p], sizes[p]) for p in outer if sizes[p] != 1), shape, dtype, planes, (path,))


def open_npy(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    with path.open("rb") as file:
        first_version = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        (sizes, fortran_order, dtype), offset = read(file), file.tell()
    if len(sizes) == 3 and min(sizes) > 4 and not fortran_order and (selection.axes or "TYX").upper() == "TYX":
        check_size(path, sizes[1:], sizes[0])
        planes, whole = raw_planes(path, offset, sizes[1:], dtype)
        return Stack("NumPy", (("T", sizes[0]),), sizes[1:], dtype, planes, (path,), whole=whole)
    # A map for each block, so that pages which were read do not stay in this process's memory.
    return array_stack(path, lambda: np.load(path, mmap_mode="r"), None, selection, "NumPy")
