"""The one list of analyses. All else about the analysis NAME is found by its name.

commands/NAME.py        `command`, which the command line calls
analyses/NAME.py        `run(source, settings, progress)`, which gives the result
results/NAME.py         its type, if it holds more than every result does
report/figures/NAME.py  `figures(result)`, if it has any
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

from aiuq_cli.settings import fields as f
from aiuq_cli.settings.base import Settings
from aiuq_cli.support.process import imported

if TYPE_CHECKING:
    from aiuq_cli.pipeline.record import Progress
    from aiuq_cli.pipeline.stages import Pipeline
    from aiuq_cli.results.result import Result

ANALYSES = {  # each with its line of help
    "fit": "Estimate how the particles in a video move, with intervals.",
    "map": "Map the parameters and the flow over the frame.",
    "compare": "Rank the models on one video.",
    "groups": "Compare the conditions of a batch, over their replicates.",
    "ddm": "Classical differential dynamic microscopy: structure function, ISF and rates.",
    "series": "Follow the motion over time, and find the gel point.",
    "sample": "Sample the posterior of a model of a video.",
    "calibrate": "Fit a formula, an ODE system or a Python function to a table.",
    "decompose": "Find latent factors, oscillations and forecasts in a video or a table.",
}


class Run(Settings):
    """The keys that only `aiuq run` reads. A joint fit is `aiuq fit` of several videos."""

    input: Annotated[
        tuple[f.Location, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
    ] = ()
    command: Annotated[str, f.one_of((*ANALYSES, "joint", "batch"))] = "fit"


def analyse(name: str, source: Any, settings: Settings, progress: Progress = lambda *_: None) -> Result:
    return imported(f"aiuq_cli.analyses.{name}").run(source, settings, progress)


def on_video[Found](analysis: Callable[[Pipeline, Any], Found]) -> Callable[[Any, Any, Progress], Found]:
    """Makes `run` from an analysis of a video that is already open."""

    def run(source: Any, settings: Any, progress: Progress) -> Found:
        from aiuq_cli.pipeline.stages import opened

        with opened(source, settings, progress) as pipeline:
            return analysis(pipeline, settings)

    return run
