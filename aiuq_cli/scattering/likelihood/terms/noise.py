"""The noise B of a mode: white, or varying with q and lasting in time as that of codecs and scanners does."""

import numpy as np

from aiuq_cli.numerics.dual import Dual
from aiuq_cli.numerics.interpolation import hat_functions
from aiuq_cli.scattering.likelihood.autocovariance import NOISE
from aiuq_cli.scattering.likelihood.checks import AGREEMENT, beyond_the_msd
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, NoiseTerm, Reading, Unknown, Variables
from aiuq_cli.scattering.modes.geometry import Geometry
from aiuq_cli.scattering.recording.survey import Survey

KNOTS = 6  # of the noise against log q
HELD = 1e9  # the weight of a prior that the data cannot move
MAX_MEMORY = 0.9  # noise that lasts longer cannot be told from slow motion


class WhiteNoise(NoiseTerm):
    """B [t = 0], the same in every ring. The basis is the least change that a ring shows in one frame."""

    start: float = 0.5

    @property
    def levels(self) -> tuple[Unknown, ...]:
        return (Unknown("level", self.start, 1e-6, 10.0),)

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        return curve

    def describe(self, reading: Reading) -> str:
        return "The noise was taken to be white."


class PathNoise(WhiteNoise):
    """The errors of one particle's path. The basis is B as measured around it, which its own shot noise may raise.

    The fit could not tell them from a shorter exposure, so the level is held, and its error goes to the intervals.
    """

    @property
    def levels(self) -> tuple[Unknown, ...]:
        return (Unknown("level", 1.2, 0.0, 10.0, 0.3, HELD),)

    def describe(self, reading: Reading) -> str:
        return "The noise in the particle's position was measured from its image."


class ColouredNoise(NoiseTerm):
    """white [t = 0] + (B(q) − white) ρᵗ.

    B may be negative, because a codec also holds back small changes from one frame to the next.
    """

    white: float = 0.0  # the camera's own noise, which the highest q shows

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return (Unknown("memory", 0.1, 0.0, MAX_MEMORY),)

    @property
    def levels(self) -> tuple[Unknown, ...]:
        return tuple(Unknown(f"level {knot}", 0.2, -1.0, 10.0) for knot in range(self.basis.shape[1]))

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        coloured = curve.linear(lambda noise: noise[..., :1]) - self.white
        return curve + coloured * own["memory"] ** context.lags * (context.lags > 0)

    def describe(self, reading: Reading) -> str:
        memory = reading.values["memory"]
        return f"The noise was fitted as a function of q, with a correlation of {memory:.2f} between frames."


def coloured_noise(best: Maximum) -> list[ColouredNoise]:
    """The term, unless the fit has it already."""
    if best.setup.term(ColouredNoise):
        return []
    return coloured_noise_of(best.likelihood.rings.geometry, best.problem.survey)


def coloured_noise_of(geometry: Geometry, survey: Survey) -> list[ColouredNoise]:
    """The term, if there are rings enough for it. Its basis is scaled by the change of each ring in one frame."""
    if len(q := geometry.q) < KNOTS:
        return []
    knots, order = np.quantile(q, np.linspace(0, 1, min(KNOTS, len(q) // 2))), q.argsort()
    scale = np.interp(knots, q[order], survey.signal.structure[geometry.ring[order], 0])
    white = 0.0 if survey.noise.lasts else 2 * survey.appearance.noise
    return [ColouredNoise(scale * hat_functions(np.log(q), np.log(knots)), white)]


def propose(best: Maximum) -> Proposal | None:
    """Whether the noise wants to bend with q."""
    if not (terms := coloured_noise(best)):
        return None
    q = best.likelihood.rings.geometry.q
    bends = best.likelihood.noise_term.basis * hat_functions(q, np.linspace(q[0], q[-1], 3))[:, :-1]
    evidence = beyond_the_msd(best.sandwich, bends, NOISE).score
    return Proposal("Does the noise vary with q?", evidence, AGREEMENT, terms * (evidence >= AGREEMENT))


CANDIDATE = Candidate(propose)
