"""Vibration, or a drift that changes: the steps that all particles share beyond what chance would give them."""

import math
from copy import replace
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.scattering.modes.power import reciprocal
from aiuq_cli.scattering.recording.drift import Phases
from aiuq_cli.scattering.recording.frames import stretches
from aiuq_cli.scattering.recording.registration import is_small, long_steps, steps_of_mean_image
from aiuq_cli.scattering.recording.smear import smear_left
from aiuq_cli.scattering.recording.stage import StagePath, anchored_steps
from aiuq_cli.scattering.recording.static_image import StaticImage
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.frozen import Frozen

QUESTION = "Does the whole sample shake, or change its drift?"
MIN_STEPS = 30  # fewer give no spectrum to judge
CHANCE_FACTOR = 2.0  # by which the measured level of chance may be wrong
MANY_SPOTS = 16  # among fewer, a shared random walk may be one particle's own
CROWD_FACTOR = 1.3  # the most by which a flat spectrum raises the level of chance among more spots
MARGIN = 18.0  # over that level, for one line of the spectrum: chance passes it about once in 20,000 lines
SUSPECTED = MARGIN / 3  # for an octave; shaking raises the level of chance, so past this that is measured again
SECOND_MARGIN = 4.0  # for the other octaves, once one stands out
STIFF_SHARE = 0.5  # of the image's power; a sample is stiff if less of it changes
STIFF_EXPONENT = 0.5  # of the MSD of a typical such sample
PARTS = 4  # into which the video of a stiff sample is cut if it also drifts
SURE_DRIFT = 6.0  # standard errors; shaking can pass for a weaker drift, and to follow that would hide it
NEARBY = 8  # steps from which the mean place beside a break is found
MIN_SMEAR = 2.0  # times the variance that chance gives it, of which a shaking with no smear shows up to 1.8
ROUNDS = 4
SETTLED = 0.01  # of the level of chance: a change of the steps that needs no further round

type Statics = dict[int, StaticImage | None]  # by ring


class _SharedSteps(Frozen):
    """The shift of the whole sample in each usable step, and its spectrum."""

    steps: Array
    spectrum: Array
    lines: Array  # its power over what chance gives it
    octave: Array  # of each line
    chance: float

    @classmethod
    def of(cls, steps: Array, chance: float, spots: float, exponent: float = 1.0) -> _SharedSteps:
        """Particles whose MSD has an `exponent` under one share less by chance at low frequencies."""
        spectrum = np.fft.rfft(np.r_[steps, steps[::-1]], axis=0, norm="ortho")
        level = chance * (np.arange(1, len(spectrum) + 1) * 4 / len(spectrum)).clip(max=1) ** (1 - exponent)
        lines = (np.abs(spectrum) ** 2).sum(axis=1) / (level + 1e-100)
        found = cls(steps, spectrum, lines, np.frexp(np.arange(len(spectrum)))[1], chance)
        floor = np.clip(found.octaves[found.counts >= 8].min(), 1, np.inf if spots < MANY_SPOTS else CROWD_FACTOR)
        return replace(found, lines=lines / floor, chance=float(chance * floor))

    @property
    def counts(self) -> Array:
        return np.bincount(self.octave)

    @property
    def octaves(self) -> Array:
        return np.bincount(self.octave, self.lines) / self.counts

    @property
    def octave_margin(self) -> float:
        """By how much the strongest octave exceeds chance. The first, a drift, is left out."""
        return float(((self.octaves - CHANCE_FACTOR) * np.sqrt(self.counts))[1:].max()) if self.chance > 0 else 0.0

    @property
    def margin(self) -> float:
        """The same for the strongest octave or line."""
        return float(max(self.octave_margin, self.lines[1:].max() - CHANCE_FACTOR)) if self.chance > 0 else 0.0

    def excess(self, spare_chance: bool = False) -> Array:
        """The steps in the octaves that exceed chance, which hold the particles' own share unless it is spared."""
        kept = (self.octaves > 1 + SECOND_MARGIN / np.sqrt(self.counts)) * (
            1 - spare_chance / np.sqrt(self.octaves + 1e-100)
        )
        return np.fft.irfft(self.spectrum * kept[self.octave, None], axis=0, norm="ortho")[: len(self.steps)]


def _along(steady: StagePath, steps: Array, phases: Phases) -> StagePath:
    """The path with these usable steps. Any other joins the mean places on its two sides, or jitter would wander."""
    runs = stretches(np.isin(np.arange(len(phases.modes) - 1), phases.steps), differenced=False)
    leverage = np.concatenate([np.arange(1, len(run)) * np.arange(len(run) - 1, 0, -1) for run in runs])
    drift = leverage @ steps / leverage.sum()  # the slope of straight lines through the runs
    every = np.tile(drift, (len(phases.modes) - 1, 1))
    every[phases.steps] = steps
    for run in runs:
        own = every[run.start : run.stop - 1] - drift
        for beside, inward in ((run.start - 1, own[:NEARBY]), (run.stop - 1, own[::-1][:NEARBY])):
            if 0 <= beside < len(every):
                every[beside] -= inward.cumsum(axis=0).sum(axis=0) / (len(inward) + 1)
    return replace(steady, steps=every, spread=phases.spread, followed_velocity=np.zeros(2))


def _seen_from(path: StagePath, phases: Phases, known: Statics) -> tuple[Array, Statics]:
    """The modes as seen from the sample, less what stays with the camera, and what that was."""

    def followed(ring: int) -> tuple[Array, StaticImage | None]:
        own = slice(*phases.grid.starts[ring : ring + 2])
        modes = np.ascontiguousarray(phases.modes[:, own])
        return path.followed(modes, phases.q[:, own], phases.steps, False, known.get(ring))

    seen, statics = zip(*threaded_map(followed, range(len(phases.grid.counts)), phases.threads), strict=True)
    return np.hstack(seen), dict(enumerate(statics))


class _Round(NamedTuple):
    measured: _SharedSteps
    stiff: bool
    statics: Statics
    seen: Array


def _remeasured(steady: StagePath, steps: Array, whole: Phases, exponent: float | None) -> _Round:
    """Better steps, from what still moves once these are followed."""
    seen, statics = _seen_from(_along(steady, steps, whole), whole, {}) if steps.any() else (whole.modes, {})
    shared, chance = replace(whole, modes=seen).shared_steps(np.zeros(2))
    sample = seen[whole.steps[:: 1 + len(steps) // 64]]
    stiff = bool(
        whole.weights @ sample.var(axis=0) < STIFF_SHARE * whole.weights @ np.mean(np.abs(sample) ** 2, axis=0)
    )
    early = exponent if stiff and exponent is not None else 1.0
    return _Round(_SharedSteps.of(steps + shared, chance, whole.appearance.spots, early), stiff, statics, seen)


def _with_smear(path: StagePath, seen: Array, whole: Phases) -> tuple[StagePath, Array]:
    """The path with the smear that it leaves in each frame, if that varies, and the modes as seen from it."""
    smear, evidence = smear_left(seen, whole.grid, whole.steps, noise := whole.appearance.noise)

    if not evidence > MIN_SMEAR:
        return path, seen
    for _ in range(ROUNDS):
        seen = _seen_from(path := replace(path, smear=smear), whole, {})[0]
        more, left = smear_left(seen, whole.grid, whole.steps, noise * smear.gain(whole.q) ** 2)
        if left < 1:
            break
        smear = smear + more
    question, outcome = "Does shaking smear some frames more than others?", "The smear of each frame was evened out."
    return replace(path, decisions=(*path.decisions, Decision(question, evidence, MIN_SMEAR, outcome, True))), seen


def exponent_if_stiff(structure: Array, power: Array, moving: Array) -> float | None:
    """Of the MSD, up to 1, from what D gains as the lag doubles. The noise cancels in those gains."""
    if moving @ (structure[:, -1] * reciprocal(2 * power)) >= STIFF_SHARE * moving.sum():
        return None
    gains = np.diff(moving @ (structure[:, :4] * reciprocal(structure[:, :1])))
    if len(gains) < 2 or gains.min() <= 0:
        return 0.0
    return min(max(math.log2(gains[-1] / gains[0]) / (len(gains) - 1), 0.0), 1.0)


def with_vibration(
    steady: StagePath, changes: Phases, whole: Phases, velocity: Array, exponent: float | None
) -> tuple[StagePath, Array | None]:
    """The path, and if it has an unsteady part, the modes as seen from the sample.

    `changes` has the modes of `whole` less their mean. The MSD's `exponent` is given if that mean may be the sample
    itself. Such a stiff sample shows any error in the path, so there that image is held still.
    """
    if len(changes.steps) < MIN_STEPS:
        return steady, None
    shared, chance = changes.shared_steps(velocity)
    measured = _SharedSteps.of(shared, chance, changes.appearance.spots)
    evidence, needed = measured.margin, MARGIN
    found, sane = evidence > needed, is_small(shared, changes)
    long = long_steps((changes, whole), velocity * steady.is_followed, found and sane)
    if (suspected := found or measured.octave_margin > SUSPECTED) or exponent is not None or long is not None:
        first_order = shared * (suspected and sane) + velocity * (suspected or steady.is_followed)
        starts = [first_order if long is None else long]
        if not found and long is None and steady.is_followed and steady.drift_score < SURE_DRIFT:
            starts.append(0 * shared)
        tries = (_remeasured(steady, start, whole, exponent) for start in starts)
        measured, stiff, *_ = max(tries, key=lambda one: one.measured.margin)
        evidence, needed = (evidence, needed) if found else (measured.margin, MARGIN / 2 if stiff else MARGIN)
    if not evidence > needed:
        return replace(steady, decisions=(*steady.decisions, Decision(QUESTION, evidence, needed, "No.", False))), None
    for _ in range(ROUNDS):
        before = measured.steps
        steps = before if stiff else measured.excess()
        measured, stiff, statics, seen = _remeasured(steady, steps, whole, exponent)
        if np.mean((measured.steps - before) ** 2) < SETTLED * measured.chance:
            break
    slowest = _SharedSteps.of(anchored_steps(measured.steps), measured.chance, np.inf, exponent or 1.0).lines[:2]
    parts = PARTS if stiff and slowest.max() > CHANCE_FACTOR + SECOND_MARGIN else 1
    # What the particles share by chance would set the lasting image wandering, so that counts as far as it can tell.
    further, error = steps_of_mean_image(seen, whole)
    trust = 1.0 if stiff else measured.chance / (measured.chance + error)
    path = _along(steady, trust * (steps + further) + (1 - trust) * measured.excess(spare_chance=True), whole)
    growth = STIFF_EXPONENT if stiff and parts == 1 else 1.0  # what particles that stay put share grows slowly
    creep = np.full(2, np.sqrt(measured.chance / 2 * len(path.steps) ** (growth - 2)))
    refuted = stiff * (velocity - anchored_steps(path.steps).mean(axis=0))  # a quick vibration can pass for a drift
    path = replace(path, velocity_error=np.hypot(path.velocity_error, refuted))
    decision = Decision(QUESTION, evidence, needed, "The unsteady path of the whole sample was followed.", True)
    path = replace(path, faster_velocity=creep, chance=measured.chance, stiff=stiff, parts=parts, decisions=(decision,))
    return _with_smear(path, _seen_from(path, whole, statics)[0], whole)
