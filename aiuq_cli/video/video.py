"""The load stage: one run of grey frames chosen from a stack, with its calibration."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.binning import binned
from aiuq_cli.settings.fields import FrameRange, Rectangle
from aiuq_cli.settings.video import Selection, VideoSettings
from aiuq_cli.support.errors import InputError, UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.video.calibration import Calibration, calibrate
from aiuq_cli.video.formats import open_stack, reading
from aiuq_cli.video.stack import UNLABELLED, Metadata, Stack, check_size, describe_axes

MIN_FRAMES, MAX_FRAMES = 12, 500_000
MAX_UNEVEN_FRAMES = 20_000  # each costs about ten times what an even frame does
MIN_SIDE = 24
MAX_CHANNELS = 8  # a lone channel axis that is longer holds time
COLOURS = ("red", "green", "blue")
OPTIONS = {"C": ("channel", "channels"), "Z": ("z", "focal planes"), "P": ("position", "positions")}


class Video(Frozen):
    path: Path
    stack: Stack
    settings: VideoSettings
    frames: range  # the chosen ones, counted in the file
    planes: Array  # where each lies in the stack, in the order of time
    colour: int | None
    roi: Rectangle
    calibration: Calibration
    cut_off: InputError | None
    obstacle: InputError | UsageError | None  # why these frames cannot be analysed

    @property
    def shape(self) -> tuple[int, int]:
        return self.roi.height // self.settings.bin, self.roi.width // self.settings.bin

    def times(self, rows: range) -> Array | None:
        """Of these frames in intervals, or None if the frames are even."""
        elapsed = self.calibration.elapsed
        return None if self.calibration.even or elapsed is None else elapsed[rows] - elapsed[rows.start]

    def span(self, rows: range | None = None) -> int:
        """How many even frames would last as long as these, or all. It bounds the lags."""
        rows = range(len(self.frames)) if rows is None else rows
        return len(rows) if (times := self.times(rows)) is None else round(times[-1]) + 1

    def unbinned(self) -> Video:
        """For reading the camera's own pixels."""
        return replace(self, settings=self.settings.model_copy(update={"bin": 1}))

    def _cut(self, image: Array) -> Array:
        (x, y, _, _), (height, width), size = self.roi, self.shape, self.settings.bin
        return image[y : y + height * size, x : x + width * size]

    def _binned(self, image: Array) -> Array:
        size = self.settings.bin
        return image if size == 1 else binned(image, size) / np.float32(size**2)

    def _grey(self, plane: Array) -> Array:
        if plane.ndim == 2:
            return plane
        if self.colour is not None or plane.shape[2] < 3:  # a second sample is opacity
            return plane[..., self.colour or 0]
        grey = np.add(plane[..., 0], plane[..., 1], dtype=np.float32)
        grey += plane[..., 2]
        grey /= 3
        return grey

    def read(self, rows: Sequence[int]) -> Iterator[Array]:
        """The frames at these rising places among the chosen ones."""
        with reading(self.path):
            for plane in self.stack.planes(self.planes[list(rows)].tolist()):
                if plane.shape[:2] != self.stack.shape[:2]:
                    raise InputError(f"{self.path} mixes frames of different sizes.")
                yield self._binned(self._grey(self._cut(plane)))

    def whole_frame(self, row: int) -> Array:
        with reading(self.path):
            (plane,) = self.stack.planes([int(self.planes[row])])
        return self._grey(plane)

    def mask(self) -> Array | None:
        """True where a pixel is used."""
        path = self.settings.mask
        if path is None:
            return None
        from aiuq_cli.video.folder import read_image

        with reading(path):
            image = np.load(path) if path.suffix.lower() == ".npy" else read_image(path)
        if image.shape[:2] != self.stack.shape[:2]:
            height, width = self.stack.shape[:2]
            raise UsageError(f"The mask {path} must be as large as a whole frame, {width} × {height} pixels.")
        used = self._binned(self._grey(self._cut(image)) != 0) == 1
        if np.count_nonzero(used) < MIN_SIDE**2:
            raise UsageError(f"The mask {path} leaves too few pixels. Its zeros are the part that is left out.")
        return used

    def describe(self) -> dict[str, Any]:
        scale, (height, width) = self.calibration, self.shape
        pixel = scale.pixel_width_um
        return {
            "frames": len(self.frames),
            "height": height,
            "width": width,
            "pixel_size_um": pixel,
            **({"pixel_height_um": pixel * scale.aspect} if pixel and scale.aspect != 1 else {}),
            "frame_interval_s": scale.interval_s,
            **({} if scale.even else {"uneven": True}),
            "exposure_s": scale.exposure_s,
            "na": scale.optics.aperture,
            "wavelength_um": scale.optics.wavelength_um,
            "contrast": scale.optics.contrast,
            "condenser_na": scale.optics.condenser_aperture,
            "sample": scale.optics.sample,
            "lossy": self.stack.lossy,
            "sources": scale.sources,
        }


def stored_axes(stack: Stack) -> list[tuple[str, int]]:
    return [*(axis for axis in stack.axes if axis[1] != 1), *zip("YXS", stack.shape, strict=False)]


def _time_axis(stack: Stack, selection: Selection) -> int | None:
    """Software stores time as slices, pages or channels when nobody tells it better."""
    long = {place: label for place, (label, size) in enumerate(stack.axes) if size != 1}
    if "T" in long.values():
        return next(place for place, label in long.items() if label == "T")
    candidates = [place for place, label in long.items() if label == UNLABELLED]
    if not stack.labels_are_sure and len(long) == 1:
        ((place, label),) = long.items()
        many_channels = label == "C" and selection.channel is None and stack.axes[place][1] > MAX_CHANNELS
        if many_channels or (label == "Z" and selection.z is None):
            return place
    return candidates[0] if candidates else None


def _choice(path: Path, label: str, size: int, selection: Selection) -> int | UsageError:
    """The index along one axis, or the question that the user must answer."""
    name, plural = OPTIONS[label]
    value = getattr(selection, name)
    if value is None:
        return 0 if size == 1 else UsageError(f"{path} has {size} {plural}. Choose one with --{name} 0 to {size - 1}.")
    if not str(value).isdecimal() or int(value) >= size:
        raise UsageError(f"--{name} {value} is not in {path}, whose {plural} count from 0 to {size - 1}.")
    return int(value)


def _choose_planes(path: Path, stack: Stack, selection: Selection) -> tuple[Array, int | None, UsageError | None]:
    """The plane of every time, the colour, and the first open question. An open choice is taken as 0."""
    time, sizes = _time_axis(stack, selection), [size for _, size in stack.axes]
    others = {label: size for place, (label, size) in enumerate(stack.axes) if place != time and size != 1}
    if not others.keys() <= OPTIONS.keys() or (time is None and len(others) > 1 and not stack.labels_are_sure):
        raise UsageError(
            f"{path} has axes {describe_axes(stored_axes(stack))}, and does not say which is time."
            " Label them with --axes, as in TCYX."
        )
    colour, channel = None, (selection.channel or "").casefold()
    if len(stack.shape) == 3 and channel and "C" not in others:
        names = COLOURS[: stack.shape[2]]
        if channel not in (*names, *map(str, range(len(names)))):
            raise UsageError(f"--channel {channel} is not in {path}. Choose from {', '.join(names)}.")
        colour = names.index(channel) if channel in names else int(channel)
    elsewhere = {"C": colour is not None, "P": stack.image is not None and "P" not in others, "Z": False}
    choices = {
        label: _choice(path, label, others.get(label, 1), selection) for label in OPTIONS if not elsewhere[label]
    }
    indices = {label: choice for label, choice in choices.items() if isinstance(choice, int) and label in others}
    where = [
        np.arange(size) if place == time else indices.get(label, 0) for place, (label, size) in enumerate(stack.axes)
    ]
    planes = (
        np.atleast_1d(np.ravel_multi_index(where, sizes)) if sizes and all(sizes) else np.zeros(int(all(sizes)), int)
    )
    return planes, colour, next((choice for choice in choices.values() if isinstance(choice, UsageError)), None)


def _rectangle(path: Path, stack: Stack, roi: Rectangle | None) -> Rectangle:
    height, width = stack.shape[:2]
    if roi and (roi.x + roi.width > width or roi.y + roi.height > height):
        raise UsageError(f"--roi {roi} (X,Y,WIDTH,HEIGHT) leaves the {width} × {height} frames of {path}.")
    return roi or Rectangle(0, 0, width, height)


def _cut_off(path: Path, stack: Stack, planes: Array, frames: range) -> InputError | None:
    if stack.whole is None:
        return None
    whole = planes < stack.whole if isinstance(stack.whole, int) else stack.whole[planes]
    if whole[frames].all():
        return None
    count = int(whole.argmin())
    remedy = f" Use them with --frames 0:{count}." if count >= MIN_FRAMES else ""
    return InputError(
        f"{path} is cut off or damaged: only the first {count} of {len(planes)} frames are whole.{remedy}"
    )


def _unfit(
    path: Path, stack: Stack, frames: int, shape: tuple[int, int], calibration: Calibration
) -> InputError | None:
    if frames < MIN_FRAMES:
        count = "one frame" if frames == 1 else f"{frames} frames"
        axes = describe_axes(stored_axes(stack))
        return InputError(f"{path} gives {count} in time (its axes are {axes}). At least {MIN_FRAMES} are needed.")
    if frames > MAX_FRAMES:
        return InputError(f"{path} has {frames:,} frames. The limit is {MAX_FRAMES:,}; choose some with --frames.")
    if min(shape) < MIN_SIDE:
        return InputError(f"Frames of {shape[1]} × {shape[0]} pixels are too small. Each side needs {MIN_SIDE}.")
    if not calibration.even and frames > MAX_UNEVEN_FRAMES:
        limit = f"The limit is {MAX_UNEVEN_FRAMES:,}; choose some with --frames."
        return InputError(f"{path} has {frames:,} uneven frames. {limit}")
    return InputError(f"{path}: {calibration.untimed}") if calibration.untimed else None


def _with_given_times(path: Path, stated: Metadata, settings: VideoSettings, frames: range, stored: int) -> Metadata:
    from aiuq_cli.video.times_file import read_times

    assert settings.times
    if settings.frame_interval:
        raise UsageError("--times and --frame-interval both set the clock. Give one of them.")
    seconds, source = read_times(settings.times)
    if len(seconds) != stored:
        raise InputError(
            f"{settings.times} holds {len(seconds)} times, and {path} holds {stored} frames. Give one time for each"
            " stored frame, whatever --frames chooses."
        )
    doubts = tuple(doubt for doubt in stated.doubts if doubt.about != "frame_interval")
    return replace(stated, stamps_s=seconds[frames], clock=source, doubts=doubts)


def select(path: Path, stack: Stack, settings: VideoSettings) -> Video:
    """What cannot be analysed can still be described, so such faults are kept in `obstacle`."""
    check_size(path, stack.shape, math.prod(size for _, size in stack.axes))
    if stack.dtype.kind not in "buif":
        raise InputError(f"{path} holds {stack.dtype} values. A video needs integers or real numbers.")
    planes, colour, question = _choose_planes(path, stack, settings)
    frames = range(len(planes))[slice(*(settings.frames or FrameRange(0, None, 1)))]
    if not frames:
        raise (UsageError if len(planes) else InputError)(f"{path} has {len(planes)} frames, so none is chosen.")
    with reading(path):
        stated = stack.metadata(planes[frames])
    if settings.times:
        stated = _with_given_times(path, stated, settings, frames, len(planes))
        stack = replace(stack, files=(*stack.files, settings.times) if stack.files else ())
    calibration = calibrate(stated, settings, frames.step, settings.bin)
    if settings.times and not calibration.timing:
        raise InputError(f"The times in {settings.times} do not advance by believable steps. Check their unit.")
    if stack.sequential and calibration.order is not None and (np.diff(calibration.order) < 0).any():
        raise InputError(f"The times in {settings.times} run backwards, and a movie can only be read in order.")
    chosen = planes[frames] if calibration.order is None else planes[frames][calibration.order]
    roi = _rectangle(path, stack, settings.roi)
    shape = roi.height // settings.bin, roi.width // settings.bin
    unfit = _unfit(path, stack, len(frames), shape, calibration)
    cut_off = _cut_off(path, stack, planes, frames)
    return Video(path, stack, settings, frames, chosen, colour, roi, calibration, cut_off, cut_off or unfit or question)


@contextmanager
def open_video(source: Path | Array, settings: VideoSettings) -> Iterator[Video]:
    with ExitStack() as resources:
        if isinstance(source, Path):
            yield select(source, open_stack(source, settings, resources), settings)
        else:
            from aiuq_cli.video.arrays import array_stack

            path = Path("array")
            stack = array_stack(path, lambda: source, None, settings, "array")
            yield select(path, replace(stack, files=()), settings)
