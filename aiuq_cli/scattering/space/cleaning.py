"""Leave out what is not the sample: decide from a few frames what to do, and do it to every frame.

Areas are masked, and the transform's window falls smoothly to zero round them. Lone pixels are replaced by the
median of their neighbours, because a soft-edged hole round each would waste the frame.
"""

import math
from collections.abc import Callable, Iterable
from copy import replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from msgspec import field

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.space import pixels, voids
from aiuq_cli.scattering.space.aggregates import BrightObjects
from aiuq_cli.scattering.space.glimpse import Glimpse, grown, middle_value, of_squares
from aiuq_cli.scattering.space.overlays import burnt_in_text, with_paper
from aiuq_cli.support.frozen import Frozen

MIN_GLIMPSE = 8  # frames; fewer cannot tell an artefact from chance
RUINED = 0.5  # of what the usual frame shows; the margins of a frame that shows less do not mask the others


class Reason(IntEnum):
    """Why a pixel is left out."""

    USED = 0
    MASK = 1
    MISSING = 2
    MARGIN = 3
    STUCK = 4
    FIELD_STOP = 5
    TEXT = 6
    AGGREGATE = 7


class Cleaning(Frozen):
    """What is done to each frame. The default leaves it as it is."""

    reasons: Array | None = None  # uint8 (y, x), or None if every pixel is used
    dead: Array = field(default_factory=lambda: np.zeros(0, int))  # flat places that are filled in every frame
    signed: bool = False  # unsigned pixels are read as signed
    offset: float = 0.0
    gain: float = 1.0
    level: float = 0.0  # a usual value, after the offset and the gain
    limits: tuple[float, float] = (-math.inf, math.inf)  # see pixels.spike_limits
    switching: int = 0  # pixels that switch like text
    brightest: float = 0.0  # see BrightObjects.brightness
    roaming: bool = False  # an aggregate was found, and had to be left in

    @cached_property
    def used(self) -> Array | None:
        return None if self.reasons is None else self.reasons == Reason.USED

    @cached_property
    def _unused(self) -> Array | None:
        return None if self.reasons is None else self.reasons != Reason.USED

    def without(self, region: Array | None, reason: Reason) -> Cleaning:
        if region is None or not region.any():
            return self
        reasons = np.zeros(region.shape, np.uint8) if self.reasons is None else self.reasons.copy()
        reasons[region & (reasons == Reason.USED)] = reason
        return replace(self, reasons=reasons)

    def without_faulty(self, faulty: Array, reason: Reason) -> Cleaning:
        """Lone pixels and lines one pixel wide are filled in, and anything wider is masked."""
        if not faulty.any():
            return self
        wide = faulty & of_squares(np.logical_or, np.pad(of_squares(np.logical_and, faulty), 1))
        return replace(self.without(wide, reason), dead=np.union1d(self.dead, np.flatnonzero(faulty & ~wide)))

    def converted(self, frame: Array) -> Array:
        """The frame on a scale that single precision can hold."""
        if self.signed and frame.dtype.kind == "u":
            frame = frame.astype(f"i{frame.itemsize}")
        if frame.dtype.kind == "b":
            return frame.view(np.uint8)
        if self.offset or self.gain != 1:
            with np.errstate(over="ignore", invalid="ignore"):
                frame = (np.subtract(frame, self.offset, dtype=float) * self.gain).astype(np.float32)
        return frame

    def mended(self, frame: Array) -> tuple[Array, int]:
        """The frame with `level` in the masked pixels, and how many others were replaced. The input is not changed.

        Missing values stay if there are too many to fill, for the transform to refuse.
        """
        frame, count = self.converted(frame), 0
        if self._unused is not None or len(self.dead):
            with np.errstate(over="ignore"):
                frame = frame.astype(np.float32, order="C")
            if self._unused is not None:
                np.copyto(frame, np.float32(self.level), where=self._unused)
            self._fill(frame, self.dead)
        low, high = float(frame.min()), float(frame.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            frame, missing = frame.copy(), np.flatnonzero(~np.isfinite(frame))
            if len(missing) > pixels.MAX_SPIKES * frame.size:
                return frame, 0
            self._fill(frame, missing)
            low, high, count = float(frame.min()), float(frame.max()), len(missing)
        if (low < self.limits[0] or high > self.limits[1]) and len(found := pixels.spikes(frame, self.limits)):
            frame = frame.astype(np.float32, order="C")
            frame.flat[found] = pixels.surroundings(frame, found)
            count += len(found)
        return frame, count

    def _fill(self, frame: Array, where: Array) -> None:
        if len(where):
            frame.flat[where] = np.nan
            frame.flat[where] = np.nan_to_num(pixels.surroundings(frame, where), nan=self.level)

    def levelled(self, mended: Array) -> Array:
        """With the mean of the used pixels in the masked ones, so that those do not even move the frame's mean."""
        if self._unused is not None:
            excess = np.einsum("yx->y", mended).sum(dtype=float) - self.level * mended.size
            np.copyto(mended, np.float32(self.level + excess / max(self._used_count, 1)), where=self._unused)
        return mended

    @cached_property
    def _used_count(self) -> int:
        return 0 if self.used is None else int(np.count_nonzero(self.used))

    def __call__(self, frame: Array) -> Array:
        return self.levelled(self.mended(frame)[0])


class Footage(Frozen):
    """The frames as they were recorded."""

    preview: list[Array]  # a few from across the video
    following: Callable[[int], Array]  # the frame after one of those
    everything: Callable[[], Iterable[Array]]  # read only once the preview has shown a fault that moves


def is_blank(frame: Array) -> bool:
    """Whether all its values are the same, or missing."""
    if frame[0, 0] != frame[-1, frame.shape[1] // 2] and frame.dtype.kind != "f":
        return False
    return not np.fmin.reduce(frame, axis=None) < np.fmax.reduce(frame, axis=None)


def _ever(faulty: Callable[[Array], Array], footage: Footage, used: Array) -> Array:
    """The used pixels that are faulty in any frame of the video, unless that frame is ruined."""
    usual = middle_value(np.array([np.count_nonzero(used & ~faulty(frame)) for frame in footage.preview[::4]]))
    found = np.zeros(used.shape, bool)
    for frame in footage.everything():
        if np.count_nonzero(used & ~(here := faulty(frame))) > RUINED * usual:
            found |= here
    return found & used


def _without_margins(cleaning: Cleaning, footage: Footage, frames: list[Array], automatic: bool) -> Cleaning:
    """Registration leaves margins that move, so the whole video is read if the preview shows any."""
    used = _used(cleaning, frames)
    if missing := [found for frame in frames if not _is_finite(frame) and (found := used & ~np.isfinite(frame)).any()]:
        if any(_areas(found).any() for found in missing):
            areas = _ever(lambda frame: _areas(used & ~np.isfinite(frame)), footage, used)
            cleaning = cleaning.without(areas, Reason.MISSING)
        mostly = sum(found.astype(np.uint8) for found in missing) > len(frames) / 2
        cleaning = cleaning.without_faulty(mostly & _used(cleaning, frames), Reason.MISSING)
    if automatic and voids.has_black_margins(frames, used := _used(cleaning, frames)):
        margins = _ever(lambda frame: voids.black_margin(np.where(used, frame, 0)), footage, used)
        cleaning = cleaning.without(grown(margins, 1), Reason.MARGIN)  # interpolation dims the next pixel
    return cleaning


def _is_finite(frame: Array) -> bool:
    return frame.dtype.kind != "f" or bool(np.isfinite(frame.min()) and np.isfinite(frame.max()))


def _areas(faulty: Array) -> Array:
    """Without lone pixels, which are filled in frame by frame."""
    padded = np.pad(faulty, 1).astype(np.uint8)
    return faulty & (padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2] >= 2)


def _used(cleaning: Cleaning, frames: list[Array]) -> Array:
    return np.ones(frames[0].shape, bool) if cleaning.used is None else cleaning.used


def _with_usable_values(cleaning: Cleaning, frames: list[Array], automatic: bool) -> Cleaning:
    used = _used(cleaning, frames)
    cleaning = replace(cleaning, signed=automatic and pixels.wraps(frames, used))
    offset, gain = pixels.rescaling([cleaning.converted(frame) for frame in frames], used)
    cleaning = replace(cleaning, offset=offset, gain=gain)
    values = cleaning.converted(frames[0][::3, ::3])[used[::3, ::3]]
    return replace(cleaning, level=middle_value(values[np.isfinite(values)]))


def _glimpse(cleaning: Cleaning, frames: list[Array]) -> Glimpse:
    mended = [cleaning.mended(frame)[0] for frame in frames]
    corner = mended[0][:16, :16] if cleaning.used is None else mended[0][cleaning.used][:256]
    whole_numbers = np.allclose(corner * 3, np.round(corner * 3), rtol=0, atol=1e-3)  # or the mean of three colours
    return Glimpse(mended, _used(cleaning, frames), 1.0 * whole_numbers)


def plan_cleaning(footage: Footage, mask: Array | None, automatic: bool = True) -> Cleaning:
    """`mask` is true where the user wants a pixel used. Unless `automatic`, only missing values join it."""
    cleaning = Cleaning().without(None if mask is None else ~mask, Reason.MASK)
    numbers = [number for number, frame in enumerate(footage.preview) if not is_blank(frame)]
    if not (frames := [footage.preview[number] for number in numbers]):
        return cleaning
    cleaning = _without_margins(cleaning, footage, frames, automatic)
    cleaning = _with_usable_values(cleaning, frames, automatic)
    numbers = [n for n in numbers if _is_finite(footage.preview[n]) or _is_finite(cleaning(footage.preview[n]))]
    frames = [footage.preview[number] for number in numbers]
    if not automatic or len(frames) < MIN_GLIMPSE or not _used(cleaning, frames).any():
        return cleaning
    glimpse = _glimpse(cleaning, frames)

    def adopt(changed: Cleaning) -> None:
        nonlocal cleaning, glimpse
        if changed is not cleaning:
            cleaning, glimpse = changed, _glimpse(changed, frames)

    text, switching = burnt_in_text(glimpse)
    stuck = voids.stuck_pixels(glimpse)
    adopt(cleaning.without(text if text is None else with_paper(text, stuck), Reason.TEXT))
    adopt(cleaning.without_faulty(stuck & glimpse.used, Reason.STUCK))
    adopt(cleaning.without(voids.field_stop(glimpse), Reason.FIELD_STOP))
    limits = pixels.spike_limits(glimpse, lambda number: cleaning.mended(footage.following(numbers[number]))[0])
    cleaning = replace(cleaning, limits=limits, switching=switching)
    if glimpse.darkest.min() < limits[0] or glimpse.brightest.max() > limits[1]:
        glimpse = _glimpse(cleaning, frames)
    objects = BrightObjects(glimpse)
    cleaning = replace(cleaning, brightest=objects.brightness)
    if not objects.are_aggregates():
        return cleaning
    path = objects.path(cleaning.mended(frame)[0] for frame in footage.everything())
    return replace(cleaning.without(path, Reason.AGGREGATE), roaming=path is None)
