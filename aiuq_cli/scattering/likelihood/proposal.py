"""How a term asks to be fitted. Each costs precision, so it is added only on evidence."""

from collections.abc import Callable, Sequence

from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.likelihood.term import Term
from aiuq_cli.support.frozen import Frozen


class Proposal(Frozen):
    """The outcome of a test. With no terms in it, the fit stays as it is."""

    question: str
    evidence: float
    threshold: float
    terms: Sequence[Term] = ()  # alternatives, of which the likeliest is kept
    otherwise: str = "No."  # what the decision says if none is kept
    gain: float | None = None  # the least rise of the discounted log-likelihood that a term must then bring
    only_bounds: bool = False  # the term is in the fit already, and only its bounds change
    notable: bool = True  # whether the user is told on the terminal
    mimics_misfit: bool = False  # then a term must fit better than a bend in the MSD does


class Candidate(Frozen):
    """A physical effect, as the fit's loop meets it."""

    propose: Callable[[Maximum], Proposal | None]  # None if the question does not arise
    probe: Callable[[Problem], Term | None] = lambda _: None  # a term whose score `propose` needs
    for_one_particle: bool = False  # whether it applies to a lone particle, whose rings all show the same path
