"""The last stage of a fit: from what a method found to the estimates, curves and warnings of a result."""

import math

from aiuq_cli.models.model import Model
from aiuq_cli.models.scale import Scale
from aiuq_cli.pipeline.estimation import Outcome
from aiuq_cli.pipeline.properties import material
from aiuq_cli.pipeline.summary import Summary
from aiuq_cli.results.part import Record, plain
from aiuq_cli.settings.schema import FitSettings
from aiuq_cli.support.errors import FitError


def describe(model: Model, outcome: Outcome, settings: FitSettings, scale: Scale, frames: int) -> Record:
    """The JSON data of a `Measured`, followed by the method's details."""
    summary = Summary(model, outcome.uncertainty, scale, frames)
    if not (math.isfinite(summary.msd.lower[0]) or math.isfinite(summary.msd.upper[0])):
        raise FitError("The data set no limits on the size of the motion. Record for longer, or fit a simpler model.")
    found = material(summary, settings, settings.level)
    return plain(
        {
            "parameters": summary.parameters | outcome.parameters | found.parameters,
            "msd": summary.msd,
            **summary.axis_msds(),
            **found.curves,
            "warnings": [*outcome.notices, *summary.notices(), *found.notices],
            **outcome.details,
        }
    )
