"""The scale of a video: the user's options first, then what the file says if it is believable."""

from typing import Any

import numpy as np
from msgspec import Struct, field

from aiuq_cli.models.optics import APERTURE_LIMITS, WAVELENGTH_LIMITS_UM, Optics
from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.units import INTERVAL
from aiuq_cli.settings.video import Scales
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.notices import Notice
from aiuq_cli.video.stack import Doubt, Metadata
from aiuq_cli.video.timing import TOLERANCE, Timing, frame_times

PIXEL_LIMITS_UM = (1e-4, 1e3)
MAX_ASPECT = 8
DEFAULT_DPI = (72, 96, 100, 120, 144, 150, 180, 200, 240, 300, 600, 1200, 2400)
MISMATCH = 0.02  # between two statements of one scale
MAX_EXPOSURE_SHARE = 1.05  # of the interval; software rounds both
FASTEST_S = 1e-3  # the interval by which acquisition software means "as fast as you can"
GIVEN = "given"


class Calibration(Frozen):
    """Of the frames as they are analysed: in the order of time, after binning and any step between frames."""

    pixel_width_um: float | None
    aspect: float  # a pixel's height over its width
    binning: int
    interval_s: float | None  # the shortest one, if the frames are uneven
    exposure_s: float | None
    optics: Optics
    sources: dict[str, str]  # for each value that is known, by the name of its option
    playback_fps: float | None
    timing: Timing | None  # of the time stamps
    order: Array | None  # the stored place of each frame among the chosen ones, if the file shows it
    gaps: Array  # steps at which the video breaks
    elapsed: Array | None  # at each frame since the first, in intervals, if the file shows it
    even: bool  # if not, each frame is fitted at its own elapsed time
    untimed: str | None  # why the frames are not even, and cannot be given times either
    doubts: tuple[Doubt, ...]
    notices: tuple[Notice, ...]

    @property
    def scale(self) -> Scale:
        return Scale(self.pixel_width_um, self.interval_s, self.binning)

    @property
    def spacing_key(self) -> object:
        """All that a cached analysis of the frames needs to know of their times."""
        return self.gaps.tolist(), None if self.even or self.elapsed is None else self.elapsed.round(9).tolist()

    @property
    def exposure_share(self) -> float | None:
        """The share of the interval for which the shutter is open, if it is known."""
        if not self.exposure_s:
            return self.exposure_s
        return min(1.0, self.exposure_s / self.interval_s) if self.interval_s else None


class _Findings(Struct):
    """What is learnt on the way, beside the values."""

    doubts: list[Doubt]
    sources: dict[str, str] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)

    def choose[Value](self, name: str, *offers: tuple[Value | None, str]) -> Value | None:
        """The first value that is known, whose source is noted."""
        for value, source in offers:
            if value is not None:
                self.sources[name] = source
                return value
        return None

    def compare(self, first: float | None, second: float | None, message: str) -> None:
        if first and second and abs(first / second - 1) > MISMATCH:
            self.notices.append(Notice("calibration_mismatch", message.format(f"{first:.4g}", f"{second:.4g}")))


def _within(value: float | None, limits: tuple[float, float]) -> float | None:
    return value if value is not None and limits[0] <= value <= limits[1] else None


def _stated_pixel(stated: Metadata, given: Scales, found: _Findings) -> tuple[float | None, float]:
    width, height = stated.pixel_width_um, stated.pixel_height_um or stated.pixel_width_um
    if not width or not height:
        return None, _within(stated.aspect, (1 / MAX_ASPECT, MAX_ASPECT)) or 1.0
    if dpi := next((dpi for dpi in DEFAULT_DPI if abs(width * dpi / 25400 - 1) < 2e-4), None):
        found.doubts.append(Doubt("pixel_size", f"{dpi} dpi describes a screen or a print.", harmless=True))
        return None, 1.0
    if _within(width, PIXEL_LIMITS_UM) and 1 / MAX_ASPECT <= height / width <= MAX_ASPECT:
        return width, height / width if abs(height / width - 1) > 1e-3 else 1.0
    why = f"The file's pixel of {width:.4g} × {height:.4g} um is not believable, so it is not used; give --pixel-size."
    found.doubts.append(Doubt("pixel_size", why, harmless=True))  # it has a warning of its own
    found.notices += [] if given.pixel_size else [Notice("absurd_calibration", why)]
    return None, 1.0


def _pixel(stated: Metadata, given: Scales, found: _Findings) -> tuple[float | None, float]:
    """The width, and the height over the width."""
    width, aspect = _stated_pixel(stated, given, found)
    found.compare(given.pixel_size, width, "The given pixel size of {} um is used, but the file says {} um; check it.")
    width = found.choose("pixel_size", (given.pixel_size, GIVEN), (width, stated.source))
    if given.pixel_height:
        if not width or not 1 / MAX_ASPECT <= given.pixel_height / width <= MAX_ASPECT:
            raise UsageError(f"--pixel-height needs a --pixel-size within a factor of {MAX_ASPECT} of it.")
        aspect = given.pixel_height / width
    return width, aspect


def _stamped(stated: Metadata, step: int, found: _Findings) -> Timing | None:
    if stated.stamps_s is None or len(stated.stamps_s) < 2 or np.isnan(stated.stamps_s).all():
        return None
    timing = frame_times(stated.stamps_s, stated.interval_s and stated.interval_s * step, stated.exposure_s)
    if timing and _within(timing.interval, INTERVAL.limits):
        found.doubts += timing.doubts
        return timing
    problem = f"are {timing.interval:.4g} s apart" if timing else "do not advance"
    found.doubts.append(Doubt("frame_interval", f"The time stamps {problem}, so they are not used."))
    return None


def _nominal(stated: Metadata, stamped: bool, found: _Findings) -> float | None:
    """The interval that was asked of the camera, unless the camera cannot have kept to it."""
    nominal, exposure = _within(stated.interval_s, INTERVAL.limits), stated.exposure_s
    if nominal is None:
        return None
    if exposure and exposure > MAX_EXPOSURE_SHARE * nominal:
        why = f"is shorter than the exposure of {exposure:.4g} s"
    elif np.isclose(nominal, FASTEST_S) and (stated.stamps_s is not None or stated.source.startswith("Micro-Manager")):
        why = 'only means "as fast as you can"'
    else:
        return nominal
    message = f"The nominal interval of {nominal:.4g} s {why}, so it is not used"
    found.doubts.append(Doubt("frame_interval", message + ("." if stamped else "; give --frame-interval."), stamped))
    return None


def _counted(stated: Metadata, step: int, found: _Findings) -> Timing | None:
    """The pattern of a movie's own times, or of the numbers in file names, which are counts if they are whole."""
    if stated.ticks is None or len(stated.ticks) < 2:
        return None
    nominal = step / stated.playback_fps if stated.playback_fps else step
    counted = frame_times(stated.ticks, nominal, tick=stated.tick)
    found.doubts += counted.doubts if counted else []
    return counted


def _interval(
    stated: Metadata, given: Scales, step: int, timing: Timing | None, counted: Timing | None, found: _Findings
) -> float | None:
    """The time between the chosen frames. A user and a file state the time between stored ones."""
    nominal = _nominal(stated, timing is not None, found)
    if isinstance(given.frame_interval, str):
        if not stated.playback_fps:
            raise UsageError("This file has no playback rate. Give --frame-interval with a unit, as in 20ms.")
        played = step / stated.playback_fps
        if counted and (not counted.even or abs(counted.interval / played - 1) > MISMATCH):
            played = counted.interval  # the rate is only the container's guess
        return found.choose("frame_interval", (played, "the playback rate"))
    measured = timing.interval / step if timing and timing.even else None
    if given.frame_interval:
        message = "The given frame interval of {} s is used, but the file says {} s; check it."
        found.compare(given.frame_interval, measured or nominal, message)
    else:
        message = "The time stamps are {} s apart, not the nominal {} s, so the time stamps are used."
        found.compare(measured, nominal, message)
    offers = (
        (given.frame_interval, GIVEN),
        (timing.interval / step if timing else None, stated.clock),
        (nominal, stated.source),
    )
    interval = found.choose("frame_interval", *offers)
    return interval and interval * step


def _exposure(stated: Metadata, given: Scales, interval: float | None, found: _Findings) -> float | None:
    """`interval` is the shortest time between stored frames."""

    def fits(exposure: float) -> bool:
        return exposure == 0 or (interval is not None and 0 < exposure <= MAX_EXPOSURE_SHARE * interval)

    if isinstance(given.exposure, str):
        return None
    if given.exposure is not None and not fits(given.exposure):
        problem = f"exceeds the frame interval of {interval:.4g} s" if interval else "needs --frame-interval too"
        raise UsageError(f"--exposure {problem}.")
    believed = stated.exposure_s if stated.exposure_s and fits(stated.exposure_s) else None
    if stated.exposure_s and interval and not believed:
        why = f"The stated exposure of {stated.exposure_s:.4g} s does not fit in the frame interval, so it is not used."
        found.doubts.append(Doubt("exposure", why, harmless=True))
    return found.choose("exposure", (given.exposure, GIVEN), (believed, stated.source))


def _optics(stated: Metadata, given: Scales, found: _Findings) -> Optics:
    """Software writes 0 or −1 for an aperture or a wavelength that it does not know."""
    believed = {
        "na": _within(stated.optics.aperture, APERTURE_LIMITS),
        "wavelength": _within(stated.optics.wavelength_um, WAVELENGTH_LIMITS_UM),
        "contrast": stated.optics.contrast,
        "condenser_na": _within(stated.optics.condenser_aperture, APERTURE_LIMITS),
    }
    used: dict[str, Any] = {
        name: found.choose(name, (getattr(given, name), GIVEN), (value, stated.source))
        for name, value in believed.items()
    }
    if given.sample != "auto":
        found.sources["sample"] = GIVEN
    return Optics(used["na"], used["wavelength"], used["contrast"], used["condenser_na"], given.sample)


def _untimed(counted: Timing, stated: Metadata, given: Scales) -> str | None:
    """Uneven counts say nothing sure of time. A movie's times do if they are asked for, or skip whole frames."""
    if counted.even or given.frame_interval == "playback":
        return None
    if stated.playback_fps:
        steps = np.diff(counted.times) * stated.playback_fps
        why = "Its frames are uneven. Give --frame-interval playback if its own times are true, or else --times."
        return why if np.abs(steps - steps.round().clip(1)).max() > TOLERANCE else None
    return (
        f"The frame numbers are uneven, with steps from {counted.shortest:.4g} to {counted.longest:.4g}. Give --times,"
        " or --axes TYX if the frames were even."
    )


def calibrate(stated: Metadata, given: Scales, step: int = 1, binning: int = 1) -> Calibration:
    """`stated` describes the chosen frames, which are every `step`-th of the file."""
    found = _Findings(list(stated.doubts))
    width, aspect = _pixel(stated, given, found)
    timing = _stamped(stated, step, found)
    counted = None if timing else _counted(stated, step, found)
    interval, spacing = _interval(stated, given, step, timing, counted, found), timing or counted
    order = spacing.order if spacing else None
    if timing and not timing.even and isinstance(given.frame_interval, float):
        message = f"The time stamps are uneven, with steps from {timing.shortest:.4g} to {timing.longest:.4g} s;"
        found.notices.append(Notice("uneven_times", f"{message} the given interval is used for every step."))
        spacing = None
    unit, even = spacing.interval if spacing else 1.0, True
    if spacing and spacing.scheduled and (timing or stated.playback_fps):
        unit, even = float(np.diff(spacing.times).min()), False
        usual = spacing.interval
        if stated.playback_fps and not spacing.even and isinstance(given.frame_interval, float):
            usual = step / stated.playback_fps  # the user's interval stands for one frame of the movie's own rate
        interval = interval and interval * unit / usual
    exposure = _exposure(stated, given, interval and interval / (step if even else 1 - TOLERANCE), found)
    optics = _optics(stated, given, found)
    troubling = [doubt for doubt in found.doubts if not doubt.harmless and getattr(given, doubt.about, None) is None]
    return Calibration(
        pixel_width_um=width and width * binning,
        aspect=aspect,
        binning=binning,
        interval_s=interval,
        exposure_s=exposure,
        optics=optics,
        sources=found.sources,
        playback_fps=stated.playback_fps,
        timing=timing,
        order=order,
        gaps=(spacing.gaps if even else spacing.breaks) if spacing else np.zeros(0, int),
        elapsed=spacing.times / unit if spacing else None,
        even=even,
        untimed=_untimed(counted, stated, given) if counted else None,
        doubts=tuple(found.doubts),
        notices=(*found.notices, *(Notice("distrusted_metadata", doubt.why) for doubt in troubling)),
    )
