"""The optimisation stage: choose the rings and the terms, and maximise the likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.estimate.climbing import climb
from aiuq_cli.scattering.estimate.exposure import cautious_estimate
from aiuq_cli.scattering.estimate.refinements import with_chosen_smoothness, with_major_axis_first
from aiuq_cli.scattering.estimate.selection import select_terms
from aiuq_cli.scattering.estimate.start import start_of
from aiuq_cli.scattering.likelihood.checks import AGREEMENT, outer_rings
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.problem import Problem, Setup
from aiuq_cli.scattering.likelihood.sandwich import Sandwich
from aiuq_cli.scattering.likelihood.term import NoiseTerm
from aiuq_cli.scattering.likelihood.terms.blur import Blur
from aiuq_cli.scattering.recording.signal import QRange
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.errors import FitError

TOLERATED = 0.02  # a disagreement that moves the MSD by less does not matter


@dataclass(frozen=True)
class Fit:
    """A maximum without its data, as the cache keeps it."""

    setup: Setup
    sandwich: Sandwich
    estimate: Array  # x; it differs from the maximum if the exposure is unknown
    decisions: tuple[Decision, ...]

    @classmethod
    def of(cls, best: Maximum, decisions: Sequence[Decision]) -> Fit:
        return cls(best.setup, best.sandwich, cautious_estimate(best), tuple(decisions))

    @property
    def noise_levels(self) -> int:
        return sum(len(term.levels) for term in self.setup.terms if isinstance(term, NoiseTerm))

    def maximum(self, problem: Problem) -> Maximum:
        return Maximum(problem, self.setup, self.sandwich)


def effective_particles(problem: Problem, fit: Fit) -> float:
    return fit.maximum(problem).effective_particles


def fit_like(problem: Problem, own: Fit, leader: Fit) -> Fit | None:
    """The model of `own`, fitted with the rings, wavevectors and terms of `leader`, so that the two compare."""
    if own is leader:
        return own
    setup, mine = leader.setup, own.maximum(problem)
    if blur := own.setup.term(Blur):  # its limit depends on the model
        setup = setup.with_term(blur)
    layout, count = setup.likelihood(problem).layout, len(problem.model.names)
    x = np.r_[mine.x[:count], leader.sandwich.point.x[count - len(layout.names) :]]
    found = climb(problem, setup, mine.values if mine.layout.names == layout.names else layout.named(x), False)
    return Fit.of(found, leader.decisions) if found else None


def fit_rings(problem: Problem, q_range: QRange = "auto") -> Fit:
    """With auto, use the widest span of rings whose outer part agrees with the core."""
    problem.survey.require_motion()
    signal, automatic, spans = problem.survey.signal, q_range == "auto", list[Decision]()
    rings, core = (len(lone.amplitude),) * 2 if (lone := problem.survey.lone) else (len(signal.q), signal.core)
    stops = dict.fromkeys((rings, (rings + core) // 2, core))
    for span in [(0, stop) for stop in stops] if automatic else [signal.named_span(q_range)]:
        if not (best := climb(problem, *start_of(problem, span))):
            continue
        best, decisions = select_terms(best)
        best = with_chosen_smoothness(with_major_axis_first(best))
        if automatic and span[1] > core:
            check = outer_rings(best.sandwich, best.likelihood.rings.geometry.ring >= core)
            differs = check.score > AGREEMENT and check.size > TOLERATED
            question = (
                f"Do rings {core + 1} to {span[1]} want another MSD than the {core} that hold most of the signal?"
            )
            outcome = (
                f"The outer rings differ by {check.size:.0%}, so fewer were used." if differs else "They were used."
            )
            spans = [Decision(question, check.score, AGREEMENT, outcome, differs)]
            if differs:
                continue
        return Fit.of(best, [*decisions, *spans])
    raise FitError(
        f"The fit of {problem.model.name} did not converge, so there is no answer. Try a simpler model, or"
        " another --q-range."
    )
