"""The scale of a video: the user's options first, then what the file says if it is believable."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from aiuq_cli.models.optics import APERTURE_LIMITS, WAVELENGTH_LIMITS_UM, Optics
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.units import INTERVAL
from aiuq_cli.settings.video import Scales
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.notices import Notice
from aiuq_cli.video.stack import Metadata
from aiuq_cli.video.timing import Timing, analyse_stamps

PIXEL_LIMITS_UM = (1e-4, 1e3)
MAX_ASPECT = 8
DEFAULT_DPI = (72, 96, 100, 120, 144, 150, 180, 200, 240, 300, 600, 1200, 2400)
MISMATCH = 0.02  # between two statements of one scale
GIVEN = "given"


@dataclass(frozen=True)
class Calibration:
    """Of the frames as they are analysed, after binning and any step between frames."""

    pixel_width_um: float | None
    aspect: float  # a pixel's height over its width
    interval_s: float | None
    exposure_s: float | None
    optics: Optics
    sources: dict[str, str]  # for each value that is known, by the name of its option
    playback_fps: float | None
    timing: Timing | None  # of the time stamps
    gaps: Array  # steps that span no single interval
    elapsed: Array | None  # at each frame since the first, in intervals, if the file shows it
    uneven: str | None  # why the frames cannot be taken as evenly spaced
    notices: tuple[Notice, ...]

    @property
    def exposure_share(self) -> float | None:
        """The share of the interval for which the shutter is open, if it is known."""
        if not self.exposure_s:
            return self.exposure_s
        return min(1.0, self.exposure_s / self.interval_s) if self.interval_s else None


def _differs(first: float | None, second: float | None) -> bool:
    return bool(first and second and abs(first / second - 1) > MISMATCH)


def _stated_pixel(stated: Metadata, notices: list[Notice]) -> tuple[float | None, float]:
    width, height = stated.pixel_width_um, stated.pixel_height_um or stated.pixel_width_um
    if not width or not height:
        return None, 1.0
    if any(abs(width * dpi / 25400 - 1) < 2e-4 for dpi in DEFAULT_DPI):
        return None, 1.0
    if PIXEL_LIMITS_UM[0] <= width <= PIXEL_LIMITS_UM[1] and 1 / MAX_ASPECT <= height / width <= MAX_ASPECT:
        return width, height / width if abs(height / width - 1) > 1e-3 else 1.0
    message = (
        f"The file's pixel of {width:.4g} × {height:.4g} um is not believable, so it is not used; give --pixel-size."
    )
    notices.append(Notice("absurd_calibration", message))
    return None, 1.0


def _pixel(stated: Metadata, given: Scales, notices: list[Notice]) -> tuple[float | None, float, str]:
    width, aspect = _stated_pixel(stated, [] if given.pixel_size else notices)
    if _differs(given.pixel_size, width):
        message = (
            f"The given pixel size of {given.pixel_size:.4g} um is used, but the file says {width:.4g} um; check it."
        )
        notices.append(Notice("calibration_mismatch", message))
    width = given.pixel_size or width
    if given.pixel_height:
        if not width or not 1 / MAX_ASPECT <= given.pixel_height / width <= MAX_ASPECT:
            raise UsageError(f"--pixel-height needs a --pixel-size within a factor of {MAX_ASPECT} of it.")
        aspect = given.pixel_height / width
    return width, aspect, GIVEN if given.pixel_size else stated.source


def _interval(
    stated: Metadata, given: Scales, step: int, timing: Timing | None, notices: list[Notice]
) -> tuple[float | None, str]:
    """The time between stored frames."""
    nominal = stated.interval_s if INTERVAL.limits[0] <= (stated.interval_s or 0) <= INTERVAL.limits[1] else None
    stamped = timing.interval / step if timing and timing.even else None
    if isinstance(given.frame_interval, str):
        if not stated.playback_fps:
            raise UsageError("This file has no playback rate. Give --frame-interval with a unit, as in 20ms.")
        return 1 / stated.playback_fps, "the playback rate"
    if given.frame_interval:
        if _differs(given.frame_interval, known := stamped or nominal):
            message = (
                f"The given frame interval of {given.frame_interval:.4g} s is used, but the file says"
                f" {known:.4g} s; check it."
            )
            notices.append(Notice("calibration_mismatch", message))
        return given.frame_interval, GIVEN
    if _differs(stamped, nominal):
        message = (
            f"The time stamps are {stamped:.4g} s apart, not the nominal {nominal:.4g} s, so the time stamps are used."
        )
        notices.append(Notice("calibration_mismatch", message))
    return (stamped, "time stamps") if stamped else (nominal, stated.source)


def _exposure(stated: Metadata, given: Scales, interval: float | None) -> tuple[float | None, str]:
    def fits(exposure: float) -> bool:
        return exposure == 0 or (interval is not None and 0 < exposure <= 1.05 * interval)

    if given.exposure is None:
        return stated.exposure_s if stated.exposure_s and fits(stated.exposure_s) else None, stated.source
    if isinstance(given.exposure, str):
        return None, GIVEN
    if not fits(given.exposure):
        problem = (
            "needs --frame-interval too" if interval is None else f"exceeds the frame interval of {interval:.4g} s"
        )
        raise UsageError(f"--exposure {problem}.")
    return given.exposure, GIVEN


def _within(value: float | None, limits: tuple[float, float]) -> float | None:
    return value if value is not None and limits[0] <= value <= limits[1] else None


def _optics(stated: Metadata, given: Scales) -> tuple[Optics, dict[str, str]]:
    """Software writes 0 or −1 for an aperture or a wavelength that it does not know."""
    believed = {
        "na": _within(stated.optics.aperture, APERTURE_LIMITS),
        "wavelength": _within(stated.optics.wavelength_um, WAVELENGTH_LIMITS_UM),
        "contrast": stated.optics.contrast,
        "condenser_na": _within(stated.optics.condenser_aperture, APERTURE_LIMITS),
    }
    used: dict[str, Any] = {name: getattr(given, name) or value for name, value in believed.items()}
    sources = {name: GIVEN if getattr(given, name) else stated.source for name, value in used.items() if value}
    if given.sample != "auto":
        sources["sample"] = GIVEN
    return Optics(used["na"], used["wavelength"], used["contrast"], used["condenser_na"], given.sample), sources


def calibrate(stated: Metadata, given: Scales, step: int = 1, binning: int = 1) -> Calibration:
    """`stated` describes the chosen frames, which are every `step`-th of the file."""
    notices: list[Notice] = []
    timing = analyse_stamps(stated.stamps_s, resolution=1e-3)
    if timing and not INTERVAL.limits[0] <= timing.interval <= INTERVAL.limits[1]:
        timing = None
    width, aspect, pixel_source = _pixel(stated, given, notices)
    interval, interval_source = _interval(stated, given, step, timing, notices)
    exposure, exposure_source = _exposure(stated, given, interval)
    optics, optics_sources = _optics(stated, given)

    spacing, uneven = timing or analyse_stamps(stated.ticks), None
    if spacing and not spacing.even:
        what = "time stamps" if timing else "frame numbers"
        uneven = (
            f"The {what} are uneven, with steps from {spacing.shortest:.4g} to"
            f" {spacing.longest:.4g}{' s' * bool(timing)}"
        )
        if timing and given.frame_interval:
            notices.append(Notice("uneven_times", f"{uneven}; the given interval is used for every step."))
            uneven = None
    clock = stated.stamps_s if timing else stated.ticks
    known = {
        "pixel_size": (width, pixel_source),
        "frame_interval": (interval, interval_source),
        "exposure": (exposure, exposure_source),
    }
    return Calibration(
        pixel_width_um=width and width * binning,
        aspect=aspect,
        interval_s=interval and interval * step,
        exposure_s=exposure,
        optics=optics,
        sources={name: source for name, (value, source) in known.items() if value is not None} | optics_sources,
        playback_fps=stated.playback_fps,
        timing=timing,
        gaps=spacing.gaps if spacing and spacing.even else np.zeros(0, int),
        elapsed=(clock - clock[0]) / spacing.interval if clock is not None and spacing and spacing.even else None,
        uneven=uneven,
        notices=tuple(notices),
    )
