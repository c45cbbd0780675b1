"""Labels that blink, or particles whose brightness changes as they tumble."""

from dataclasses import dataclass

import numpy as np

from aiuq_cli.numerics.dual import Dual
from aiuq_cli.scattering.likelihood.checks import AGREEMENT, extra_decay
from aiuq_cli.scattering.likelihood.layout import key
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, Reading, Step, Term, Unknown, Variables

START_TIME = 5.0  # frames
TIMES = (0.5, 1000.0)  # faster blinking is white noise, and slower hardly shows in frame differences
MAX_DEPTH = 0.98


@dataclass(frozen=True)
class Blinking(Term):
    """f × (1 − depth (1 − exp(−t / time))), with the depth the variance over the mean square of the brightness."""

    name = "blinking"
    step = Step.MOTION
    timed: bool = True  # False holds the time, which means nothing while the depth is zero

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        time = Unknown("log time", np.log(START_TIME), *np.log(TIMES))
        return (Unknown("depth", 0.1 * self.timed, 0.0, MAX_DEPTH), time)[: 1 + self.timed]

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


def propose(best: Maximum) -> Proposal | None:
    if best.setup.term(Blinking):
        return None
    evidence = extra_decay(best.sandwich, key(Blinking, "depth"))
    return Proposal("Do the particles blink?", evidence, AGREEMENT, [Blinking()] * (evidence > AGREEMENT))


CANDIDATE = Candidate(propose, lambda _: Blinking(timed=False))
