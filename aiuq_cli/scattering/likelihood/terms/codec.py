"""Lossy compression, which draws a particle where it was until it has moved enough to be worth the bits.

That takes the same amount off the MSD at every lag past the first few, which looks like superdiffusion. It also
rounds off the fine detail of each image, with an error that changes as the particle moves.
"""

import numpy as np

from aiuq_cli.numerics.dual import Dual
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, Reading, Step, Term, Unknown, Variables
from aiuq_cli.scattering.likelihood.terms.noise import ColouredNoise
from aiuq_cli.scattering.recording.noise import LASTING_SCORE

OFFSET_ERROR = 0.3  # px²: a faint particle can move by half a pixel before a codec redraws it
DELAY = 1.5  # frames, a typical distance between those that a codec stores with care
DELAY_ERROR = 0.5  # of its logarithm
DETAIL_ERROR = 0.05  # of the power at the middle of the signal, for images that are kept to a fifth of their contrast
REDRAWN = 1.0  # px²: the MSD by which an image has been coded anew


class CodecLag(Term):
    """MSD + offset × (1 − exp(−t / delay)), and f × exp(−detail × (q / q_middle)⁴ (1 − exp(−t / redrawn))).

    The offset may be positive too, since rounding a position adds scatter. An error of the detail can only lower f.
    """

    name = "codec"
    step = Step.FRAME
    unit: float  # px², of the fitted offset
    middle_q2: float
    redrawn: float  # frames
    prior_weight: float = 1.0

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        error, delay = OFFSET_ERROR / self.unit, np.log(DELAY)
        return (
            Unknown("offset", 0.0, -5 * error, 5 * error, error, self.prior_weight),
            Unknown("log delay", delay, delay - 2, delay + 2, DELAY_ERROR, self.prior_weight),
            Unknown("detail", 0.0, 0.0, 5 * DETAIL_ERROR, DETAIL_ERROR, self.prior_weight),
        )

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        reached = 1 - ((-1.0 * own["log delay"]).exp() * -context.lags).exp()
        q2 = context.wavevectors.q2[:, None]
        blurred = own["detail"] * ((q2 / self.middle_q2) ** 2 * np.expm1(-context.lags / self.redrawn))
        return curve * (own["offset"] * reached * (-self.unit / 4 * q2) + blurred).exp()

    def reported(self, reading: Reading) -> dict[str, float]:
        offset, delay = reading.values["offset"] * self.unit, np.exp(reading.values["log delay"])
        detail = reading.values["detail"]
        return {"offset": offset * reading.scale.length**2, "delay": delay * reading.scale.time, "detail": detail}

    def describe(self, reading: Reading) -> str:
        offset, unit = self.reported(reading)["offset"], reading.scale.length_unit
        return f"The video is compressed, which was fitted as changing the MSD by {offset:.2g} {unit}^2."


def propose(best: Maximum) -> Proposal:
    """Frames that were compressed once and then saved without loss still have a codec's lasting noise."""
    noise = best.problem.survey.noise
    compressed = best.problem.lossy or (noise.lasts and best.setup.term(ColouredNoise))
    step, middle_q2 = float(best.msd(np.ones(1))[0]), float(best.setup.wavevectors.q2[best.middle_ring])
    term = CodecLag(min(step, OFFSET_ERROR), middle_q2, REDRAWN / step, best.sandwich.discount)
    evidence = np.nan if best.problem.lossy else noise.score
    return Proposal("Was the video compressed with loss?", evidence, LASTING_SCORE, [term] * bool(compressed))


CANDIDATE = Candidate(propose, for_one_particle=True)
