"""The choices that an analysis makes by itself, kept so that a result can say what was done and why."""

from aiuq_cli.support.frozen import Frozen


class Decision(Frozen):
    """A test and what came of it. The evidence and the threshold are on one scale, as a rule standard errors."""

    question: str  # such as "Does the camera average frames?"
    evidence: float
    threshold: float
    outcome: str  # one sentence
    changed: bool  # whether the answer differs from what it would be without this choice
