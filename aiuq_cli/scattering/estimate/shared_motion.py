"""Whether what the survey took for the stage's motion is only what a few persistent particles share by chance."""

from collections.abc import Callable

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.estimate.climbing import climb
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.recording.vibration import SURE_DRIFT
from aiuq_cli.support.decisions import Decision

MIN_VIBRATION = 0.01  # of the MSD; less changes no result
PERSISTENT = 3.0  # the growth of MSD / t, from lag 4 to the whole video, past which particles keep their course
CHANCE_DRIFT = 4.0  # times the mean square that N such particles share: it is exceeded in one video of 50
CHANCE_VIBRATION = 3.0  # the same for the steps of a vibration
STILL_BEHIND_FILTER = Decision(
    "Does the stage move once the filter in time is undone?",
    np.nan,
    np.nan,
    "The shared steps are the particles' own, so they were kept.",
    False,
)


def drift_is_chance(best: Maximum, x: Array) -> Decision | None:
    """A few swimmers have a net velocity that lasts, and to follow it would blur the motion of the rest."""
    frames, speed = best.problem.rings.duration, best.problem.survey.stage.followed_speed
    short, long = best.msd(np.array([4.0, frames]), x)
    excess = float((speed * frames) ** 2 * best.effective_particles / long)
    if not speed or long / frames < PERSISTENT * short / 4 or excess >= CHANCE_DRIFT:
        return None
    question = "Is the drift more than these persistent particles share by chance?"
    return Decision(question, excess, CHANCE_DRIFT, "The net motion is the particles' own, so it was kept.", True)


def drift_is_refuted(best: Maximum, at_rest: Callable[[], Problem]) -> Decision | None:
    """Frames that are not differenced keep what stands still, which a weak drift that is not real would set moving."""
    stage, discount = best.problem.survey.stage, best.sandwich.discount
    if best.problem.rings.differenced or not stage.followed_speed or stage.drift_score > SURE_DRIFT:
        return None
    still = climb(at_rest(), best.setup, best.values, discount, refit_wavevectors=False)
    if not still or (gain := (still.sandwich.point.value - best.sandwich.point.value) / discount) <= 0:
        return None
    return Decision("Do the frames fit better with no drift?", gain, 0.0, "They do, so none was followed.", False)


def vibration_is_chance(best: Maximum, x: Array) -> Decision | None:
    if not best.problem.survey.stage.unsteady or vibration_share(best, x):
        return None
    question = "Is the vibration more than these particles share by chance?"
    return Decision(question, 0.0, MIN_VIBRATION, "The shared steps are the particles' own, so they were kept.", False)


def vibration_share(best: Maximum, x: Array) -> float:
    """The largest share of the recorded MSD that the stage made, or 0 if a few persistent particles explain it."""
    if not (stage := best.problem.survey.stage).unsteady:
        return 0.0
    lags = np.arange(1.0, len(best.problem.rings.frames) // 8 + 2)
    msd, shared = best.msd(lags, x), stage.variogram(len(lags) + 1)
    persistence = np.maximum(msd / (lags * msd[0]), 1)  # steady steps hide from the survey how few the particles are
    shares = shared[1:].sum(axis=1) / msd
    shares *= shares > MIN_VIBRATION + CHANCE_VIBRATION * persistence * stage.chance / msd[0] * (1 - 1 / lags)
    return float(shares.max() / (1 + shares.max()))
