"""A camera, or a program, that averages each frame with those before it.

That is a linear filter in time, on the signal and the noise alike. So the modes that hold only noise show its kernel.
"""

from copy import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.dual import Dual
from aiuq_cli.scattering.likelihood.autocovariance import of_series
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, Reading, Step, Term, Unknown, Variables
from aiuq_cli.scattering.likelihood.terms.noise import coloured_noise
from aiuq_cli.scattering.likelihood.terms.noise import propose as propose_coloured_noise
from aiuq_cli.scattering.recording.noise import LASTING_SCORE
from aiuq_cli.scattering.recording.time_filter import TimeFilter

MIN_GAIN = 5.0  # in log-likelihood: the rings must show it too, since sharp particles can reach the noise's modes
MEMORY_ERROR = 0.02  # of its prior, about what the noise shows
TAIL = 1e-4  # of a recursive kernel, which is left out


class FrameAveraging(Term):
    """c(k) → Σ_j h(j) c(k + j), plus white noise from rounding the averages.

    h(j) is memory^|j| if each stored frame keeps that share of the last, and 1 − |j| / n for a running mean of n.
    """

    name = "averaging"
    step = Step.CAMERA
    frames: int  # of a running mean, or 0 for a recursive filter
    memory: float
    unit: float  # of the noise of rounding
    prior_weight: float = 1.0

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        memory = Unknown("memory", self.memory, 0.0, self.memory + 3 * MEMORY_ERROR, MEMORY_ERROR, self.prior_weight)
        return (Unknown("rounding", 0.2, 1e-4, 20.0), memory)[: 1 if self.frames else 2]

    @property
    def reach(self) -> int:
        return self.frames or int(np.log(TAIL) / np.log(self.memory + 3 * MEMORY_ERROR))

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        offsets, coupling = np.abs(np.arange(-self.reach, self.reach + 1)), context.rings.stage.coupling
        turns = 1.0 if coupling is None else np.cos(np.outer(np.arccos(coupling.clip(-1, 1)), offsets))  # by a drift

        def filtered(series: Array, kernel: Array) -> Array:
            mirrored = np.concatenate([series[..., self.reach : 0 : -1], series], axis=-1)
            return np.matvec(sliding_window_view(mirrored, len(offsets), axis=-1), kernel * turns)

        kernel = Dual(1 - offsets / self.frames) if self.frames else own["memory"] ** offsets
        by_kernel = {name: filtered(curve.value, slope) for name, slope in kernel.slopes.items()}
        rounding = of_series(Dual(1.0 * (context.lags[: -self.reach] == 0)), coupling) * (self.unit / 4)
        return (
            curve.linear(lambda series: filtered(series, kernel.value))
            + Dual(0.0, by_kernel)
            + own["rounding"] * rounding
        )

    def _fitted(self, reading: Reading) -> TimeFilter:
        return TimeFilter(self.frames, reading.values.get("memory", 0.0))

    def reported(self, reading: Reading) -> dict[str, float]:
        return self._fitted(reading).reported

    def describe(self, reading: Reading) -> str:
        return f"{self._fitted(reading).description}, which was modelled."


def propose(best: Maximum) -> Proposal:
    """Noise that lasts comes from a filter, which smooths the signal too, or from a codec, which does not."""
    noise = best.problem.survey.noise
    testable = noise.lasts and not best.problem.rings.uneven
    terms: list[Term] = [*coloured_noise(best)] if testable else []
    if testable and (found := noise.filter):
        terms.insert(0, FrameAveraging(found.frames, found.memory, 0.05 * noise.variogram[0], best.sandwich.discount))
    return Proposal("Does the noise last from frame to frame?", noise.score, LASTING_SCORE, terms, gain=MIN_GAIN)


def propose_unfiltered(best: Maximum) -> Proposal | None:
    """Lasting noise that no filter explains may be a codec's, which must be known before other terms take it up.

    The term must also pay for its parameters, or sharp images that reach the noise's modes would pass for compressed.
    """
    unexplained = best.problem.survey.noise.lasts and not best.setup.term(FrameAveraging)
    proposal = propose_coloured_noise(best) if unexplained else None
    return replace(proposal, gain=0.0) if proposal else None


CANDIDATE, UNFILTERED = Candidate(propose), Candidate(propose_unfiltered)
