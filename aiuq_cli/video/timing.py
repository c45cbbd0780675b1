"""The one policy by which the time stamps of any format become the order and the times of the frames.

Stamps are believed, but for what no camera can have done. In turn:

1. A stamp that is absent, zero, or out of line with both of its neighbours is missing, and is interpolated.
2. Frames whose stamps run backwards were stored out of order, unless the clock started again.
3. Steps that differ only as a coarse clock, jitter or a late stamp makes them differ are one interval.
4. The few other steps are gaps. If they are many, the recording is uneven.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.video.stack import Doubt

TOLERANCE = 0.2  # a step this far from the interval changes a Brownian step's variance by as much, and is a gap
MAX_GAP_SHARE = 0.25  # of the steps; with more, the recording has no one interval
FEW_GAPS = 0.15  # of the steps; with more, runs hold fewer than seven frames on average
MIN_BURSTS = 3  # gaps; fewer are pauses
WINDOWS_TICK_S = 1 / 64
CLOCK_TICKS_S = (1.0, 0.1, WINDOWS_TICK_S, 0.01, 1e-3, 1e-4, 1e-5, 1e-6)  # the others come of printing few decimals
MAX_SPREAD_TICKS = 1.5  # rounding spreads stamps over one tick about a line; frames lost at random spread them further
MAX_JITTERED = 0.75  # of the interval, by which jitter may move a step or a stamp; a lost frame adds a whole one
NO_STEP = 1e-5  # of the median step; two stamps so close are one time, written twice
CROWDED = 0.6  # of a usual step; a stamp between two others that are one step apart is within half a step of one
REMOTE = 5  # usual steps beyond all other stamps


class Timing(Frozen):
    """Times are in the unit of the stamps. Step t leads from frame t to frame t + 1, once they are in order."""

    order: Array  # the stored places of the frames, from the earliest
    times: Array  # since the first frame
    interval: float  # the mean regular step of an even recording, and the median step of an uneven one
    even: bool
    breaks: Array  # steps of an unknown length
    gaps: Array  # those, and in an even recording the steps that are not one interval
    jitter: float  # the standard deviation of the regular stamped steps, as a share of the interval
    shortest: float
    longest: float
    doubts: tuple[Doubt, ...]

    @property
    def scheduled(self) -> bool:
        """Whether breaking the video at its gaps would lose its long lags, so that each step needs its own length."""
        steps = np.diff(self.times)[np.setdiff1d(self.gaps, self.breaks)]
        in_bursts = len(steps) >= MIN_BURSTS and steps.sum() > self.times[-1] / 2
        return not self.even or in_bursts or len(steps) > max(MIN_BURSTS, FEW_GAPS * len(self.times))


def _count(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"


def _usual_step(stamps: Array) -> float:
    """The lower quartile, which is the short step of a recording in pairs or bursts."""
    steps = np.abs(np.diff(stamps))
    return float(np.quantile(steps[steps > 0], 0.25, method="lower"))


def _spikes(stamps: Array) -> Array:
    """Stamps out of order between two that are in order, which fill no hole elsewhere as a misplaced frame would."""
    before, here, after = stamps[:-2], stamps[1:-1], stamps[2:]
    out_of_line = np.r_[False, (before <= after) & ((here < before) | (here > after)), False]
    order = np.argsort(stamps)
    usual = _usual_step(stamps[order])
    apart, nearest = np.diff(stamps[order]), np.empty(len(stamps))
    nearest[order] = np.minimum(np.r_[np.inf, apart], np.r_[apart, np.inf])
    outermost = (stamps == stamps.min()) | (stamps == stamps.max())
    return out_of_line & ((nearest < CROWDED * usual) | (outermost & (nearest > REMOTE * usual)))


def _believable(stamps: Array) -> Array:
    """Software writes zero for a time that it does not know."""
    known = np.isfinite(stamps)
    known &= ~((stamps == 0) & np.logical_or.accumulate(known & (stamps > 0)))
    if len(np.unique(stamps[known])) > 2:
        known[known] = ~_spikes(stamps[known])
    return known


def _were_misplaced(stamps: Array) -> bool:
    """Sorting the stamps of a clock that started again would shuffle two runs together, or open a long gap."""
    stored, in_order = np.diff(stamps), np.diff(np.sort(stamps))
    if np.mean(stored < 0) > 0.1:  # more often than a clock starts again
        return True
    crowded = CROWDED * _usual_step(stamps)
    new_crowding = np.count_nonzero(in_order < crowded) - np.count_nonzero(np.abs(stored) < crowded)
    return bool(new_crowding <= 0.1 * len(stored) and in_order.max() <= 2 * stored.max())


def _filled(stamps: Array, known: Array) -> Array:
    """Missing stamps are interpolated, and at the ends continued at the median step."""
    places, every = np.flatnonzero(known), np.arange(len(stamps))
    step = np.median(np.diff(stamps[places]) / np.diff(places))
    return np.interp(every, places, stamps[places]) + step * (every - every.clip(places[0], places[-1]))


def _runs(flags: Array) -> list[slice]:
    edges = np.flatnonzero(np.diff(np.r_[False, flags, False]))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]


def _near_median(steps: Array) -> Array:
    median = np.quantile(steps, 0.5, method="lower")
    return (np.abs(steps - median) <= TOLERANCE * median) & (steps > 0)


def _with_late_stamps(steps: Array, regular: Array) -> Array:
    """A computer that stamps a frame late makes one step long and the next short, and so loses no time."""
    regular, interval = regular.copy(), steps[regular].mean()
    for run in _runs(~regular):
        regular[run] = abs(steps[run].sum() - len(steps[run]) * interval) <= 2 * TOLERANCE * interval
        regular[run] &= len(steps[run]) > 1
    return regular


def _off_the_line(steps: Array, regular: Array) -> Array:
    """How far the stamps of the longest regular run lie from a straight line, or infinity if it is too short to say."""
    stamps = np.r_[0, steps[max(_runs(regular), key=lambda run: run.stop - run.start)].cumsum()]
    places = np.arange(len(stamps))
    return stamps - np.polyval(np.polyfit(places, stamps, 1), places) if len(stamps) > 8 else np.array([0, np.inf])


def _jittered_steps(steps: Array) -> Array | None:
    """The steps of an even camera whose stamps each have an error, or None if that does not explain them."""
    regular = np.abs(steps / steps.mean() - 1) < MAX_JITTERED
    if regular.mean() < 0.97 or steps[regular].std() > MAX_JITTERED / 2 * steps.mean():
        return None
    return regular if np.abs(_off_the_line(steps, regular)).max() < MAX_JITTERED * steps.mean() else None


def _rounded_steps(steps: Array, tick: float) -> Array | None:
    """The steps that an even camera would give on a clock of this tick, or None if that does not explain them."""
    printed = 1.01e-3 if tick == WINDOWS_TICK_S else 0.02 * tick  # such ticks are often printed in whole ms
    short = steps[steps <= np.median(steps) + 2 * tick]
    off_tick = np.abs(short - tick * np.round(short / tick).clip(1))
    if np.mean((short == 0) | (off_tick <= printed)) < 0.9:
        return None
    regular = np.abs(steps - np.quantile(steps, 0.5, method="lower")) <= tick + 2 * printed
    regular = np.abs(steps - steps[regular].mean()) < tick + printed
    if not regular.any() or not steps[regular].any():
        return None
    return regular if np.ptp(_off_the_line(steps, regular)) <= MAX_SPREAD_TICKS * tick else None


def _coarse_clock(steps: Array, nominal: float | None, tick: float | None) -> tuple[Array, float] | None:
    """The regular steps and the tick. If a tick is the camera's own interval, a double step is a lost frame."""
    least = float(steps[steps > 0].min())
    repeats = np.mean(steps == 0) > 0.1  # only a clock that is slower than the camera does this
    for one in (*CLOCK_TICKS_S, *([tick] if tick else []), *([least] if repeats else [])):
        is_interval = nominal and abs(one / nominal - 1) < 0.01 and abs(one / least - 1) < 0.01 and not repeats
        if not is_interval and (regular := _rounded_steps(steps, one)) is not None:
            return regular, one
    return None


def _regular_steps(
    steps: Array, nominal: float | None, exposure: float | None, tick: float | None
) -> tuple[Array, Doubt | None]:
    """Which steps are one interval, and why some of them are so despite their stamps."""
    plain = _near_median(steps)
    odd = np.count_nonzero(~plain)
    if odd < 3:  # too few to show a pattern, and cheap to leave out
        return plain, None
    if (coarse := _coarse_clock(steps, nominal, tick)) and np.count_nonzero(~coarse[0]) < odd - 2:
        why = f"The clock ticks only every {coarse[1]:.4g} s, so the frames are taken as evenly spaced."
        return coarse[0], Doubt("frame_interval", why, harmless=True)
    if exposure and exposure <= 1.05 * steps.mean() and np.mean(steps < (1 - TOLERANCE) * exposure) > 0.1:
        why = "Time stamps closer than the exposure tell when frames arrived, so the frames are taken as evenly spaced."
        return np.ones_like(plain), Doubt("frame_interval", why)
    if (jittered := _jittered_steps(steps)) is not None and np.count_nonzero(~jittered) < odd - 2:
        why = "The time stamps scatter about an even rate, so the frames are taken as evenly spaced."
        return jittered, Doubt("frame_interval", why, harmless=True)
    if plain.mean() > 0.5 and (regular := _with_late_stamps(steps, plain)).sum() > plain.sum():
        why = "Some time stamps are late and the next ones catch up, so those frames are taken as evenly spaced."
        return regular, Doubt("frame_interval", why, harmless=True)
    return plain, None


def frame_times(
    stamps: Array, nominal: float | None = None, exposure: float | None = None, tick: float | None = None
) -> Timing | None:
    """None if the stamps give no time. They are in stored order, with NaN for none.

    `nominal` is the interval that was asked of the camera, and `tick` that of the clock, if the file states them.
    """
    known = _believable(stamps)
    if len(np.unique(stamps[known])) < 2:
        return None
    doubts = []
    if missing := int(np.count_nonzero(~known)):
        what = _count(missing, "time stamp is", "time stamps are")
        doubts.append(Doubt("frame_interval", f"{what} missing, zero or out of line; the others are used."))

    order, places = np.arange(len(stamps)), np.flatnonzero(known)
    if np.diff(stamps[known]).min() < 0 and _were_misplaced(stamps[known]):
        order[places] = places[np.argsort(stamps[known], kind="stable")]
        moved = np.count_nonzero(order != np.arange(len(stamps)))
        doubts.append(Doubt("order", f"{moved} frames are stored out of order, and are used in the order of time."))
    steps = np.diff(_filled(stamps[order], known))
    if steps.max() <= 0:
        return None
    steps[np.abs(steps) < NO_STEP * np.median(steps[steps > 0])] = 0
    if (restarts := steps < 0).any():
        doubts.append(Doubt("order", "The clock jumps back, so the video is taken to break there."))
        steps[restarts] = np.median(steps[~restarts])

    regular, doubt = _regular_steps(steps, nominal, exposure, tick)
    even = bool(np.count_nonzero(~regular) <= max(1, MAX_GAP_SHARE * len(steps))) and regular.any()
    guessed = (steps == 0) | ~known[1:] | ~known[:-1]
    regular &= even
    breaks = restarts | (guessed & ~regular)
    interval = float(steps[regular].mean() if even else np.quantile(steps[steps > 0], 0.5, method="lower"))
    used = np.where(regular | breaks & (steps < interval), interval, steps)
    doubts += [doubt] if doubt and even else []
    return Timing(
        order=order,
        times=np.r_[0, used.cumsum()],
        interval=interval,
        even=bool(even),
        breaks=np.flatnonzero(breaks),
        gaps=np.flatnonzero(breaks | (~regular & even)),
        jitter=float(steps[regular].std() / interval) if even else 0.0,
        shortest=float(steps.min()),
        longest=float(steps.max()),
        doubts=tuple(doubts),
    )
