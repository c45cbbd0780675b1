"""What can be learnt of a recording with no model: bad frames, changing light, drift and where the signal is.

A sample of each ring's modes is enough for all of it.
"""

from copy import replace
from typing import NamedTuple

import numpy as np
from msgspec import field
from msgspec.structs import asdict

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.appearance import Appearance
from aiuq_cli.scattering.modes.grid import Grid
from aiuq_cli.scattering.modes.power import (
    change_power,
    mean_over,
    mean_power,
    reciprocal,
    summed_power,
    weighted_power,
)
from aiuq_cli.scattering.modes.spectrum import Spectrum
from aiuq_cli.scattering.recording.drift import Phases, Velocity
from aiuq_cli.scattering.recording.frames import Frames, find_frames, with_hidden_jumps
from aiuq_cli.scattering.recording.illumination import Illumination, find_illumination
from aiuq_cli.scattering.recording.lone_particle import LoneParticle, find_lone_particle, roams_alone
from aiuq_cli.scattering.recording.noise import NoiseInTime, noise_in_time
from aiuq_cli.scattering.recording.places import Places, look_at_places
from aiuq_cli.scattering.recording.signal import PAIRS, Signal, elongation, lost_its_mean, rough_structure
from aiuq_cli.scattering.recording.stage import Following, StagePath
from aiuq_cli.scattering.recording.time_filter import TimeFilter
from aiuq_cli.scattering.recording.uneven_drift import UnevenPhases
from aiuq_cli.scattering.recording.vibration import exponent_if_stiff, with_vibration
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen

SAMPLE_VALUES = 2_000_000  # modes × frames in the sample
SAMPLE_MODES = (8, 64)  # the fewest and the most from one ring
MIN_DRIFT_SCORE = 2.7  # drift is removed when it is this many standard errors: one still video in twenty
MIN_RING_SCORE = 3.0  # standard errors by which a ring that counts as moving must outlast a frame
MIN_MOTION_SCORE = 5.0  # the same for all rings together, which noise does not reach
SMOOTHED = 0.3  # of the correlation that a filter gives Brownian steps; subdiffusion and noise lower it
CODEC_SMOOTHING = 0.2  # of log MSD; a codec takes up to twice that from the first lags of one bead
MAX_RIM = 0.8  # of the moving variance, under the foot of the window


class Survey(Frozen):
    """Frames count from the first one transformed."""

    frames: Frames
    light: Illumination
    stage: StagePath
    signal: Signal
    noise: NoiseInTime
    lone: LoneParticle
    appearance: Appearance
    places: Places = field(default_factory=Places)  # see with_places
    undone: TimeFilter | None = None  # the filter that the surveyed modes were freed from

    def require_motion(self) -> None:
        if not self.signal.motion_score > MIN_MOTION_SCORE:
            raise FitError(
                "No motion stands out from the noise: the sample is still or empty, or it moves so fast that no"
                " frame resembles the next. Check the focus and the contrast, or raise the frame rate."
            )
        if self.appearance.rim > MAX_RIM:
            raise FitError(
                "Nearly all that moves is at the very edge of the frame, where motion cannot be told from coming and"
                " going. Centre the sample, or cut off a clock or a flickering border with --roi."
            )

    @property
    def seems_filtered(self) -> bool:
        """Whether the noise suggests a recursive filter, and the sample's steps are as smooth as it makes them.

        A trap and its noise hide that, so for one bead the noise alone must tell a filter from a codec.
        """
        if not (found := self.noise.filter) or found.frames:
            return False
        one, two = self.signal.moving @ (self.signal.structure[:, :2] * reciprocal(self.signal.structure[:, :1]))
        return self.noise.is_steady if self.lone else bool(two / one / 2 - 1 > SMOOTHED * found.memory)

    @property
    def filter(self) -> TimeFilter | None:
        """To undo it across a blank, a repeat or a jump would spread that fault over the frames after it."""
        return self.noise.filter and replace(self.noise.filter, unbroken=self.frames.usable)

    def freed_from_filter_of(self, stored: Survey) -> Survey:
        """This survey, which took the faults of the `stored` frames for breaks, with those faults named."""
        jumps = np.union1d(self.frames.jumps, stored.frames.jumps)
        return replace(
            self, frames=replace(self.frames, repeated=stored.frames.repeated, jumps=jumps), undone=stored.filter
        )

    @property
    def doubts(self) -> tuple[float, ...]:
        """Errors of log MSD that the recording leaves."""
        by_codec = CODEC_SMOOTHING * bool(self.lone and self.noise.filter)
        return self.frames.suspected, self.lone.doubt, self.undone.doubt if self.undone else by_codec

    def with_places(self, spectrum: Spectrum) -> Survey:
        """With a look at whether the flow or the motion differs over the frame."""
        if not self.signal.motion_score > MIN_MOTION_SCORE or self.lone or self.frames.times is not None:
            return self
        return replace(
            self, places=look_at_places(spectrum, self.signal, self.stage, self.frames.usable, self.light.gain)
        )

    def keeping(self, usable: Array) -> Survey:
        """With these steps in use."""
        return replace(self, frames=replace(self.frames, usable=usable))

    def uncorrected(self) -> Survey:
        """For a method that leaves every fault in, if this survey follows nothing."""
        steady = replace(self.light, gain=np.ones_like(self.light.gain))
        return replace(self, light=steady).keeping(np.ones_like(self.frames.usable))

    @property
    def decisions(self) -> tuple[Decision, ...]:
        lines = " and ".join(("column", "row")[axis] for axis in self.appearance.stripes)
        outcome = f"Stripes along each {lines} of pixels were taken out." if lines else "No."
        stripes = Decision("Do rows or columns have bands or noise of their own?", np.nan, np.nan, outcome, bool(lines))
        parts = self.noise, self.light, self.lone, self.stage, self.places
        filters = self.undone.decisions if self.undone else ()
        return stripes, *filters, *(decision for part in parts for decision in part.decisions)


def _steady_path(drift: Velocity, slip: Array, follows: Following) -> StagePath:
    """The modes turn at `slip` times the sample's velocity."""
    allowed = follows >= Following.DRIFT
    drifts = allowed and drift.score > MIN_DRIFT_SCORE
    followed, faster = np.outer([drifts, (1 + 1 / (drift.score + 1e-9)) * allowed], drift.estimate)
    outcome = "A steady drift was followed." if drifts else "No drift was followed."
    decision = Decision("Does the whole sample drift?", drift.score, MIN_DRIFT_SCORE, outcome, drifts)
    return StagePath(drift.estimate / slip, drift.error / slip, followed, faster, decisions=(decision,))


class _Motion(NamedTuple):
    """See Signal."""

    moving: Array
    score: float
    elongation: float


def _motion(phases: Phases, mode_variance: Array, velocity: Array) -> _Motion:
    """What outlasts one frame in these modes, which have lost their mean."""
    grid, steps, variance = phases.grid, len(phases.steps), phases.grid.ring_mean(mode_variance)
    covariance = grid.ring_mean(phases.covariance(velocity)) + variance / steps
    scores = covariance * reciprocal(variance) * np.sqrt(grid.counts * steps)
    moving = np.where(scores > MIN_RING_SCORE, covariance, 0) * np.diff(grid.edges**2)
    score = float((scores.cumsum() / np.sqrt(np.arange(1, len(scores) + 1))).max())
    return _Motion(moving, score, elongation(mode_variance, grid, moving))


class _Sample(Frozen):
    """A few of each ring's modes."""

    spectrum: Spectrum
    grid: Grid
    modes: Array
    changes: Array  # their change_power
    noise: NoiseInTime
    pairs: int  # see rough_structure
    threads: int

    def _light(self, frames: Frames, step_power: Array) -> Illumination:
        amplitude = np.sqrt(weighted_power(self.modes, self.grid.per_mode(reciprocal(step_power))), dtype=float)
        amplitude[amplitude == 0] = amplitude[frames.blank] = amplitude[:-1][frames.usable].mean()
        return find_illumination(amplitude, self.spectrum.brightness, frames.usable)

    def surveyed(self, frames: Frames, follows: Following) -> tuple[Survey, Array]:
        """With the modes as seen in a steady light, and from the sample if that shakes."""
        spectrum, grid, steps, times = self.spectrum, self.grid, np.flatnonzero(frames.usable), frames.times
        step_power = grid.ring_mean(mean_over(self.changes, steps).astype(float))
        power, light = grid.ring_mean(summed_power(self.modes)) / len(self.modes), self._light(frames, step_power)
        if lone := find_lone_particle(spectrum, self.modes, grid, steps):
            follows = Following.NOTHING
        whole, shown = light.divided_out(self.modes), np.union1d(steps, steps + 1)
        modes = whole - mean_over(whole, shown)

        mode_variance = mean_power(modes, steps)
        lasting = np.clip(1 - step_power * reciprocal(2 * grid.ring_mean(mode_variance)), 0.05, 1)
        weights = grid.per_mode(lasting * reciprocal(step_power))
        phases = Phases(modes, steps, weights, grid, spectrum.appearance, spectrum.spread, self.threads)
        phases = phases if times is None else UnevenPhases(**asdict(phases), times=times)
        if (drift := phases.rough()).score > MIN_DRIFT_SCORE:
            drift = phases.refined(drift)

        motion, q2 = _motion(phases, mode_variance, drift.estimate), grid.ring_mean(grid.q2)
        # The modes turn slower than the sample moves, because the window mixes in stronger ones of lower q.
        slip = np.maximum(1 - 2 * np.array(spectrum.spread) * motion.moving.sum() / (motion.moving @ q2 + 1e-300), 0.5)
        stage = _steady_path(drift, slip, follows)
        lags, structure = rough_structure(modes, grid, frames.usable, stage.followed_velocity, times, self.pairs)
        if follows == Following.VIBRATION and isinstance(phases, UnevenPhases):  # following it needs even steps
            phases.require_no_shaking(stage.followed_velocity)
        elif follows == Following.VIBRATION:
            exponent = exponent_if_stiff(structure[:, lags & (lags - 1) == 0], power, motion.moving)
            stage, seen = with_vibration(stage, phases, replace(phases, modes=whole), drift.estimate, exponent)
            if seen is not None:
                modes = seen - mean_over(seen, shown)
                motion = _motion(replace(phases, modes=modes), mean_power(modes, steps), np.zeros(2))
                lags, structure = rough_structure(modes, grid, frames.usable, np.zeros(2))
        centred = lost_its_mean(self.modes, grid)
        signal = Signal(np.sqrt(q2), power, motion.moving, lags, structure, motion.score, centred, motion.elongation)
        return Survey(frames, light, stage, signal, self.noise, lone, spectrum.appearance), modes


def survey(
    spectrum: Spectrum,
    breaks: Array,
    follows: Following = Following.VIBRATION,
    times: Array | None = None,
    known: Survey | None = None,
    threads: int = 1,
) -> Survey:
    """Survey a recording whose time stamps show gaps at the steps `breaks`. Uneven frames have `times`.

    A part of the frame is given what is `known` from the whole: its frames and its noise.
    """
    rings = len(spectrum.grid.counts)
    grid, index = spectrum.grid.thinned(int(np.clip(SAMPLE_VALUES // (len(spectrum.modes) * rings), *SAMPLE_MODES)))
    changes = change_power(modes := spectrum.modes.take(index, axis=1))
    frames = known.frames if known else find_frames(modes, changes, grid, breaks, times)
    noise = known.noise if known else noise_in_time(spectrum.noise_modes, frames.usable)
    frames = frames.without_first(noise.starting)
    pairs = PAIRS // 4 if known else PAIRS  # a part needs them only for starting values
    sample = _Sample(spectrum, grid, modes, changes, noise, pairs, threads)
    found, seen = sample.surveyed(frames, follows)
    if not known and found.lone:
        return replace(found, frames=frames.without_jumps(frames.jumps[found.lone.is_ordinary(frames.jumps)]))
    if not known and times is None:
        fewer = with_hidden_jumps(frames, seen, grid, spectrum.noise_modes, found.stage.unsteady)
        same = np.array_equal(fewer.usable, frames.usable)
        found = replace(found, frames=fewer) if same else sample.surveyed(fewer, follows)[0]
    if found.stage.is_followed and (decision := roams_alone(spectrum, np.flatnonzero(found.frames.usable))):
        return replace(sample.surveyed(found.frames, Following.NOTHING)[0], lone=LoneParticle(decisions=(decision,)))
    return found
