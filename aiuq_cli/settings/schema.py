"""The settings of each command that reads a video, and those of its output and cache."""

from copy import replace
from typing import Annotated, Self

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from aiuq_cli.settings import fields as f
from aiuq_cli.settings import units
from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.estimation import Candidates, Dynamics, Material, Method
from aiuq_cli.settings.fields import option
from aiuq_cli.settings.space import Regions, Tiles
from aiuq_cli.settings.video import Scales, Selection, VideoSettings

_WIDTH = replace(units.LENGTH, examples="85mm or 3.4in", limits=(4e4, 5e5))


class Figures(Settings):
    """Figures"""

    figures: Annotated[tuple[Annotated[str, f.one_of(("svg", "pdf", "png"))], ...], f.LISTED] = option(
        (), "svg,pdf,png", "Write the report, and each figure in these formats with its numbers as CSV."
    )
    figure_width: Annotated[float, PlainValidator(_WIDTH.parse), PlainSerializer(_WIDTH.spell)] = option(
        "132mm", "LENGTH", "The width of a figure, such as 85mm for one column of a journal."
    )
    font_size: Annotated[f.Number, Field(ge=4, le=24)] | None = option(
        None, "POINTS", "The size of a figure's text (default: 7 to 10, to suit its width)."
    )


class Output(Figures):
    """Output"""

    out: f.Location | None = option(None, "DIR", "Where results go (default: beside the input).")
    report: bool = option(False, "", "Also write report.html.")
    threads: f.Count | None = option(None, "N", "Threads to use (default: all that this job may use).")


class CachePlace(Settings):
    cache_dir: f.Location | None = option(None, "DIR", "The cache (default: $AIUQ_CACHE_DIR, or the user's).")
    cache_size: f.Size = option("2GB", "SIZE", "The cache drops its oldest entries past this size.")


class Caching(CachePlace):
    no_cache: bool = option(False, "", "Neither read nor write the cache.")
    memory: f.Size | None = option(None, "SIZE", "The memory to stay within (default: what this job may use).")


class AnalysisSettings(Caching, Output, VideoSettings, Method):
    """What every analysis of a video needs."""


class FitSettings(AnalysisSettings, Regions, Material, Dynamics):
    """The settings of `aiuq fit`."""

    @model_validator(mode="after")
    def _regions_can_be_fitted(self) -> Self:
        if self.regions and (self.method != "aiuq" or self.model == "distribution"):
            raise ValueError("--regions needs the default method, and a model other than distribution.")
        return self


class MapSettings(FitSettings, Tiles):
    """The settings of `aiuq map`."""

    @model_validator(mode="after")
    def _tiles_are_all(self) -> Self:
        if self.method != "aiuq" or self.model == "distribution" or self.regions:
            raise ValueError(
                "A map takes no --regions, other --method or --model distribution. Give those to aiuq fit."
            )
        return self


class CompareSettings(AnalysisSettings, Candidates):
    """The settings of `aiuq compare`."""


class Classical(Settings):
    """Classical DDM"""

    raw: bool = option(False, "", "No window and no corrections, as other DDM programs have it.")
    sectors: Annotated[int, Field(ge=2, le=36)] | None = option(
        None, "N", "Also average over N directions of q apart, for motion that depends on direction."
    )
    two_time: bool = option(False, "", "Add the two-time correlation, for samples that age or move in bursts.")


class DdmSettings(AnalysisSettings, Classical):
    """The settings of `aiuq ddm`."""


class ReportSettings(Figures):
    out: f.Location | None = option(None, "DIR", "Where the page goes (default: beside the result).")


RECORDED = (Dynamics, Material, Method, Regions, Scales, Selection)  # the groups that decide a fit's numbers
