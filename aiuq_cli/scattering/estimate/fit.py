"""The optimisation stage: choose the rings and the terms, and maximise the likelihood."""

from collections.abc import Sequence
from copy import replace
from typing import NamedTuple

from numpy.linalg import LinAlgError

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.scoring import maximise
from aiuq_cli.scattering.estimate.climbing import climb, first_climb
from aiuq_cli.scattering.estimate.exposure import cautious_estimate
from aiuq_cli.scattering.estimate.refinements import with_chosen_smoothness, with_major_axis_first
from aiuq_cli.scattering.estimate.selection import (
    TRIAL_EVALUATIONS,
    TRIAL_TOLERANCE,
    WRONG_MODEL,
    select_terms,
    with_limited_blur,
    without_bend,
)
from aiuq_cli.scattering.estimate.start import start_of
from aiuq_cli.scattering.likelihood.checks import AGREEMENT, outer_rings
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.problem import Problem, Setup
from aiuq_cli.scattering.likelihood.sandwich import Sandwich
from aiuq_cli.scattering.likelihood.terms.blur import Blur
from aiuq_cli.scattering.recording.signal import QRange
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen

FEWER_RINGS = "so fewer were used."
RIVAL_TOLERANCE = 0.01  # of the discounted log-likelihood, which is plenty for a ranking
TOLERATED = 0.02  # a disagreement that moves the MSD by less does not matter


class Fit(Frozen):
    """A maximum without its data, as the cache keeps it."""

    setup: Setup
    sandwich: Sandwich
    estimate: Array  # x; it differs from the maximum if the exposure is unknown
    decisions: tuple[Decision, ...]

    @classmethod
    def of(cls, best: Maximum, decisions: Sequence[Decision]) -> Fit:
        return cls(best.setup, best.sandwich, cautious_estimate(best), tuple(decisions))

    @property
    def model_is_wrong(self) -> bool:
        """Whether the terms had to be chosen with the MSD free to bend."""
        return any(one.outcome == WRONG_MODEL for one in self.decisions)

    @property
    def outer_rings_differ(self) -> bool:
        """Whether they were left out for wanting another MSD."""
        return any(one.outcome.endswith(FEWER_RINGS) for one in self.decisions)

    def maximum(self, problem: Problem) -> Maximum:
        return Maximum(problem, self.setup, self.sandwich)


class Sketch(NamedTuple):
    """A rough fit with no terms, which is enough to rank models and to start their climbs."""

    value: float  # the log-likelihood
    values: dict[str, float]  # of x, by name


def sketch(problem: Problem, leader: Fit) -> Sketch | None:
    """On the rings of `leader`."""
    setup, start = start_of(problem, leader.setup.span)
    likelihood = replace(setup, wavevectors=leader.setup.wavevectors).likelihood(problem)
    layout, tolerance = likelihood.layout, TRIAL_TOLERANCE * leader.sandwich.discount
    try:
        found = maximise(likelihood, layout.vector(start), layout.lower, layout.upper, tolerance, TRIAL_EVALUATIONS)
    except LinAlgError:
        return None
    return Sketch(found.point.value, layout.named(found.point.x))


def fit_like(problem: Problem, start: dict[str, float], leader: Maximum, decisions: Sequence[Decision]) -> Fit | None:
    """A model fitted from `start` with the rings, wavevectors and terms of `leader`, for comparison."""
    setup, blur = leader.setup, leader.setup.term(Blur)
    if blur:  # its limit depends on the model
        setup = setup.with_term(replace(blur, most=1.0))
    found = climb(problem, setup, leader.values | start, leader.sandwich.discount, False, RIVAL_TOLERANCE)
    shared = [one for one in decisions if one.outcome != WRONG_MODEL]
    return Fit.of(with_limited_blur(found), shared) if found else None


def fit_rings(problem: Problem, q_range: QRange = "auto") -> Fit:
    """With auto, use the widest span of rings whose outer part agrees with the core."""
    problem.survey.require_motion()
    signal, automatic, spans = problem.survey.signal, q_range == "auto", list[Decision]()
    rings, core = (len(lone.amplitude),) * 2 if (lone := problem.survey.lone) else (len(signal.q), signal.core)
    stops = dict.fromkeys((rings, (rings + core) // 2, core))
    discount = None
    for span in [(0, stop) for stop in stops] if automatic else [signal.named_span(q_range)]:
        if not (plain := first_climb(problem, span, discount)):
            continue
        (best, decisions), discount = select_terms(plain), plain.sandwich.discount
        best = with_chosen_smoothness(with_major_axis_first(best))
        if automatic and span[1] > core:
            check = outer_rings(best.sandwich, best.likelihood.rings.geometry.ring >= core)
            differs = check.score > AGREEMENT and check.size > TOLERATED
            question = (
                f"Do rings {core + 1} to {span[1]} want another MSD than the {core} that hold most of the signal?"
            )
            outcome = f"The outer rings differ by {check.size:.0%}, {FEWER_RINGS}" if differs else "They were used."
            spans = [Decision(question, check.score, AGREEMENT, outcome, differs)]
            if differs:
                continue
        if asked := without_bend(best, plain):
            return Fit.of(asked, [*decisions, *spans])
    raise FitError(
        f"The fit of {problem.model.name} did not converge, so there is no answer. Try a simpler model, or"
        " another --q-range."
    )
