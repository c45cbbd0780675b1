"""Labels that blink, or particles whose brightness changes as they tumble."""

import numpy as np

from aiuq_cli.numerics.dual import Dual
from aiuq_cli.scattering.likelihood.checks import AGREEMENT, extra_decay
from aiuq_cli.scattering.likelihood.layout import key
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, Reading, Step, Term, Unknown, Variables
from aiuq_cli.scattering.likelihood.terms.codec import DETAIL_ERROR, CodecLag
from aiuq_cli.scattering.likelihood.terms.noise import coloured_noise

START_TIME = 5.0  # frames
TIMES = (0.5, 1000.0)  # faster blinking is white noise, and slower hardly shows in frame differences
MAX_DEPTH = 0.98
BY_A_CODEC = DETAIL_ERROR  # the depth up to which a codec's own error looks like blinking
USUAL_DEPTH, DEPTH_ERROR = 0.4, 0.22  # blinking that takes nearly all the signal looks just like a tight trap


class Blinking(Term):
    """f × (1 − depth (1 − exp(−t / time))), with the depth the variance over the mean square of the brightness."""

    name = "blinking"
    step = Step.MOTION
    timed: bool = True  # False holds the time, which means nothing while the depth is zero
    prior_weight: float = 1.0

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        if not self.timed:
            return (Unknown("depth", 0.0, 0.0, MAX_DEPTH),)
        depth = Unknown("depth", USUAL_DEPTH, 0.0, MAX_DEPTH, DEPTH_ERROR, self.prior_weight)
        return depth, Unknown("log time", np.log(START_TIME), *np.log(TIMES))

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        assert context.times
        rate = (-1.0 * own["log time"]).exp() if self.timed else Dual(1 / START_TIME)
        return curve * (1 - own["depth"] * (1 - (-1.0 * rate * context.times).exp()))

    def reported(self, reading: Reading) -> dict[str, float]:
        return {"depth": reading.values["depth"], "time": np.exp(reading.values["log time"]) * reading.scale.time}

    def describe(self, reading: Reading) -> str:
        depth, time = self.reported(reading).values()
        return (
            f"The particles' brightness was fitted as fluctuating, with {depth:.0%} of their signal lost over"
            f" {time:.2g} {reading.scale.time_unit}."
        )


def fading_evidence(best: Maximum, name: str) -> float:
    """The score of the probe `name`. Weak fading is no evidence in a compressed video, since the codec causes it."""
    if best.setup.term(CodecLag) and extra_decay(best.sandwich, key(Blinking, "depth")).size < BY_A_CODEC:
        return 0.0
    return extra_decay(best.sandwich, name).score


def propose(best: Maximum) -> Proposal | None:
    if best.setup.term(Blinking):
        return None
    evidence = fading_evidence(best, key(Blinking, "depth"))
    terms = [Blinking(True, best.sandwich.discount), *coloured_noise(best)] * (evidence > AGREEMENT)
    return Proposal("Do the particles blink?", evidence, AGREEMENT, terms, mimics_misfit=True)


CANDIDATE = Candidate(propose, lambda _: Blinking(timed=False))
