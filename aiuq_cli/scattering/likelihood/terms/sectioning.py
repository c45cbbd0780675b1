"""Motion through a thin optical section, as in a confocal or light-sheet microscope."""

import numpy as np

from aiuq_cli.numerics.dual import Dual
from aiuq_cli.scattering.likelihood.checks import AGREEMENT
from aiuq_cli.scattering.likelihood.layout import key
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.likelihood.proposal import Candidate, Proposal
from aiuq_cli.scattering.likelihood.term import Context, Reading, Step, Term, Unknown, Variables
from aiuq_cli.scattering.likelihood.terms.blinking import Blinking, fading_evidence
from aiuq_cli.scattering.likelihood.terms.noise import coloured_noise

MAX_STRENGTH = 100.0


class Sectioning(Term):
    """⟨q_z²⟩ = strength × `unit` at every q. The section's profile has the standard deviation 1 / √(2 ⟨q_z²⟩)."""

    name = "sectioning"
    step = Step.AXIAL
    unit: float  # the q² of a typical ring

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return (Unknown("strength", 0.0, 0.0, MAX_STRENGTH),)

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        return curve + own["strength"] * self.unit

    def reported(self, reading: Reading) -> dict[str, float]:
        """The full width of the section at half its maximum, in the user's unit of length."""
        variance = reading.values["strength"] * self.unit
        return {"thickness": float(np.sqrt(4 * np.log(2) / variance)) * reading.scale.length if variance else np.inf}

    def describe(self, reading: Reading) -> str:
        thickness = self.reported(reading)["thickness"]
        fitted = f"is {thickness:.2g} {reading.scale.length_unit} thick" if thickness < np.inf else "they do not leave"
        return f"Motion of the particles through an optical section was fitted, which {fitted}."


def probe(problem: Problem) -> Sectioning | None:
    optics, signal = problem.optics, problem.survey.signal
    if optics.sample == "planar" or optics.contrast not in (None, "confocal") or problem.model.through_focus:
        return None
    return Sectioning(float(signal.q[signal.middle(np.arange(len(signal.q)))] ** 2))


def propose(best: Maximum) -> Proposal | None:
    """It is always fitted for a confocal microscope, and otherwise if the modes decay even as q goes to zero.

    Blinking does that too, and so does noise that lasts, so the three compete.
    """
    if not (term := probe(best.problem)):
        return None
    if best.problem.optics.contrast:
        return Proposal("Is the microscope confocal?", np.nan, np.nan, [term])
    evidence = fading_evidence(best, key(term, "strength"))
    terms = [term, Blinking(True, best.sandwich.discount), *coloured_noise(best)] * (evidence > AGREEMENT)
    return Proposal("Do particles fade even if they stay in place?", evidence, AGREEMENT, terms, mimics_misfit=True)


CANDIDATE = Candidate(propose, probe)
