"""What every reader returns: planes along labelled axes, and what the file says about their scale."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from aiuq_cli.models.optics import Optics
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.units import unit_factor
from aiuq_cli.settings.video import Selection
from aiuq_cli.support.errors import InputError, UsageError
from aiuq_cli.support.frozen import Frozen

MAX_FRAME_PIXELS = 8192**2
MAX_PLANES = 20_000_000  # over all axes
UNLABELLED = "Q"

type Planes = Callable[[Sequence[int]], Iterable[Array]]


class NoVideoError(InputError):
    """A sound file that holds no stack of images at all."""


class Doubt(NamedTuple):
    """Something that a file states and that is not taken at its word."""

    about: str  # the option that would settle it, or order
    why: str
    harmless: bool = False  # then only `info` shows it, and a fit gives no warning


class Metadata(Frozen):
    """As the file states it, however absurd. Arrays have one entry for each plane asked about."""

    source: str = ""
    pixel_width_um: float | None = None
    pixel_height_um: float | None = None
    interval_s: float | None = None
    exposure_s: float | None = None
    playback_fps: float | None = None
    stamps_s: Array | None = None
    clock: str = "time stamps"  # where the stamps came from
    ticks: Array | None = None  # show gaps and are no calibration: the numbers in file names, or a movie's own times
    tick: float | None = None  # to which `ticks` are rounded
    aspect: float | None = None  # a pixel's height over its width, where its size is not stated
    doubts: tuple[Doubt, ...] = ()
    optics: Optics = Optics()


class Stack(Frozen):
    """A plane is shaped (y, x), or (y, x, colour), and is addressed by its flat index over `axes`."""

    format: str
    axes: tuple[tuple[str, int], ...]  # T, C, Z, P or UNLABELLED, with sizes
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    planes: Planes  # may be called from several threads at once
    files: tuple[Path, ...]  # all that hold pixels or metadata
    metadata: Callable[[Array], Metadata] = lambda _: Metadata()
    whole: Array | int | None = None  # of a cut-off file: which planes, or how many, can be read
    labels_are_sure: bool = True  # False where software is known to store time under other labels
    sequential: bool = False  # planes are cheap only in one pass, in order
    image: str | None = None  # its name within a container
    lossy: bool = False  # whether its codec changes the pixels, as H.264 and JPEG do


class Reader(Protocol):
    """Opens one image of a file, leaving in `resources` whatever must be closed."""

    def __call__(self, path: Path, selection: Selection, resources: ExitStack) -> Stack: ...


def measure(value: object, unit: object = None, factors: Mapping[str, float] | None = None) -> float | None:
    """A number that a file states, in the unit of `factors` if it has one. None if either cannot be read."""
    factor = unit_factor(str(unit), factors) if factors else 1.0
    try:
        return float(str(value)) * factor if factor else None
    except ValueError:
        return None


def plane_places(axes: Sequence[tuple[str, int]], planes: Array) -> dict[str, Array]:
    """The index of each plane along each axis, with zeros along those of T, Z and C that the stack lacks."""
    indices = np.unravel_index(planes, [size for _, size in axes]) if axes else ()
    return dict.fromkeys("TZC", np.zeros_like(planes)) | dict(zip((label for label, _ in axes), indices, strict=True))


def unique_names[Image](images: Iterable[tuple[str, Image]]) -> dict[str, Image]:
    """The second image of a name is NAME#2, and so on."""
    named: dict[str, Image] = {}
    seen: Counter[str] = Counter()
    for name, image in images:
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name}#{seen[name]}"] = image
    return named


def check_size(path: Path, shape: Sequence[int], planes: int) -> None:
    """Refuse a header that claims too much, before anything of that size is made."""
    if shape[0] * shape[1] > MAX_FRAME_PIXELS:
        side = math.isqrt(MAX_FRAME_PIXELS)
        raise InputError(f"{path} claims frames of {shape[1]} × {shape[0]} pixels. The limit is {side} × {side}.")
    if planes > MAX_PLANES:
        raise InputError(f"{path} claims {planes:,} images. The limit is {MAX_PLANES:,}.")


def describe_axes(axes: Iterable[tuple[str, int]]) -> str:
    return " ".join(f"{label}{size}" for label, size in axes)


def given_axes(path: Path, selection: Selection, sizes: Sequence[int]) -> str | None:
    """The user's labels for stored axes of these sizes."""
    if selection.axes is None:
        return None
    labels = selection.axes.upper()
    if len(set(labels)) != len(labels) or len(labels) != len(sizes) or not {*"YX"} <= {*labels} <= {*"TCZPYXS"}:
        raise UsageError(
            f"--axes needs one letter for each axis of {path}, which has sizes {' × '.join(map(str, sizes))}:"
            " Y, X and any of T, C, Z, P (position) and S (colour)."
        )
    return labels


def choose_image[Image](
    path: Path, images: Mapping[str, Image], axes: Callable[[Image], str], wanted: str | None
) -> tuple[str, Image]:
    """The image that the user named or numbered, or the only one."""
    names = list(images)
    if not names:
        raise NoVideoError(f"{path} holds no images.")
    if wanted is None and len(names) == 1:
        wanted = names[0]
    if wanted is not None:
        wanted = wanted if wanted in images else wanted.strip("/")
        if wanted not in images and wanted.isdecimal() and int(wanted) < len(names):
            wanted = names[int(wanted)]
        if wanted in images:
            return wanted, images[wanted]
    choices = ", ".join(f"{name} ({axes(images[name])})" for name in names[:12]) + ", …" * (len(names) > 12)
    problem = f"holds {len(names)} images" if wanted is None else f"has no image {wanted!r}"
    raise UsageError(f"{path} {problem}. Choose one with --image: {choices}.")


def raw_planes(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Planes, int]:
    """Planes that lie end to end in a file, and how many of them the file has room for."""
    size = math.prod(shape) * dtype.itemsize

    def planes(indices: Sequence[int]) -> Iterator[Array]:
        with path.open("rb", buffering=0) as file:
            for index in indices:
                file.seek(offset + index * size)
                yield np.frombuffer(file.read(size), dtype).reshape(shape)

    return planes, max(0, path.stat().st_size - offset) // max(size, 1)
