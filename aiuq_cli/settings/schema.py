"""Every setting of an analysis. A field here is a YAML key, an option of the same name, and a line of help."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, model_validator

from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.settings import fields as f
from aiuq_cli.settings.fields import option

METHODS = ("aiuq", "published", "ddm-fixed", "ddm-opt")
MODEL_NAMES = (*MODELS, "free", "custom")

ModelName = Annotated[str, f.one_of(MODEL_NAMES)]
Anisotropy = Annotated[str, f.one_of(("none", "axes", "free"))]


class Settings(BaseModel):
    shares_configs: ClassVar[bool] = True  # whether it passes over the keys of the analyses of videos
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, validate_default=True)

    def record(self, *groups: type[Settings]) -> dict[str, Any]:
        """The settings of these groups, as text that reads back to the same values."""
        return self.model_dump(mode="json", include={name for group in groups for name in group.model_fields})


class Selection(Settings):
    """Which part of the file"""

    frames: f.Frames | None = option(None, "START:STOP[:STEP]", "Frames to use, from 0; STOP is left out.")
    roi: f.Roi | None = option(None, "X,Y,WIDTH,HEIGHT", "The rectangle to use, in pixels.")
    mask: f.Location | None = option(None, "IMAGE", "An image as large as a frame; its zeros are left out.")
    bin: f.Count = option(1, "N", "Average N × N pixels into one.")
    channel: f.Name | None = option(None, "N", "The channel, from 0; or red, green or blue.")
    z: f.Index | None = option(None, "N", "The focal plane, from 0.")
    position: f.Index | None = option(None, "N", "The stage position, from 0.")
    image: f.Name | None = option(None, "NAME", "The image or dataset in a container, by name or from 0.")
    axes: str | None = option(None, "LETTERS", "The stored axes, such as TYX or YXT, if the file does not say.")


class Scales(Settings):
    """Calibration (default: from the file)"""

    pixel_size: f.Length | None = option(None, "LENGTH", "The width of a pixel in the sample, such as 0.1um.")
    pixel_height: f.Length | None = option(None, "LENGTH", "The height of a pixel that is not square.")
    frame_interval: f.IntervalOrPlayback | None = option(
        None, "TIME", "Such as 20ms or 50fps; or playback, for a movie's own rate."
    )
    exposure: f.DurationOrFit | None = option(
        None, "TIME", "Such as 5ms, or 0 for none; fitted if unknown, or if given as fit."
    )


class Confidence(Settings):
    level: f.Level = option(0.95, "SHARE", "The level of the intervals.")


class Method(Confidence):
    """Method"""

    background: Annotated[str, f.one_of(("static", "none"))] = option(
        "static", "static|none", "none declares that nothing in the image stands still."
    )
    q_range: f.QRange = option("auto", "RANGE", "auto, all, reduced, or two values such as 0.5:4/um.")
    segment: f.Segment | None = option(None, "N|exact", "Frames in a segment of the likelihood (default: 64).")


class Dynamics(Settings):
    """Model"""

    model: ModelName = option("bm", "NAME", f"One of {', '.join(MODEL_NAMES)}.")
    method: Annotated[str, f.one_of(METHODS)] = option("aiuq", "NAME", f"One of {', '.join(METHODS)}.")
    particles: f.Count | None = option(None, "N", "The number of particles, for --method published only.")
    anisotropy: Anisotropy = option("none", "none|axes|free", "Fit x and y apart, or find the principal axes.")
    msd: f.Code | None = option(None, "FORMULA", "A model of your own: the MSD in t, or FILE.py:FUNCTION.")
    isf: f.Code | None = option(None, "FORMULA", "A model of your own: f in q and t, or FILE.py:FUNCTION.")
    start: f.Values = option({}, "NAME=VALUE", "Where a parameter of your own model starts; repeat it.")
    bounds: f.Spans = option({}, "NAME=LOW:HIGH", "Bounds on a parameter of your own model; repeat it.")

    @model_validator(mode="before")
    @classmethod
    def _formula_is_custom(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"model": "custom"} | values if values.get("msd") or values.get("isf") else values

    @model_validator(mode="after")
    def _model_is_complete(self) -> Self:
        if self.method == "published" and self.particles is None:
            raise ValueError("The published method needs the number of particles. Give --particles.")
        if (self.model == "custom") != bool(self.msd) + bool(self.isf):
            raise ValueError("The model custom, and no other, takes one of --msd and --isf.")
        if (self.start or self.bounds) and self.model != "custom":
            raise ValueError("--start and --bounds are for a model of your own. Built-in models need no guess.")
        return self


class Material(Settings):
    """Material properties"""

    temperature: f.Temperature | None = option(None, "TEMPERATURE", "Such as 25C; needs a radius or a viscosity.")
    radius: f.Length | None = option(None, "LENGTH", "Of the particles; adds the viscosity and the moduli.")
    viscosity: f.ViscosityOrWater | None = option(None, "VISCOSITY", "Such as 1mPa.s, or water; adds the radius.")
    temperature_error: f.TemperatureError = option("0K", "STEP", "A standard deviation, such as 0.5K.")
    radius_error: f.LengthError = option("0um", "LENGTH", "A standard deviation, such as 10nm.")

    @model_validator(mode="after")
    def _material_is_complete(self) -> Self:
        if bool(self.temperature) != bool(self.radius) + bool(self.viscosity):
            raise ValueError("Give --temperature together with one of --radius and --viscosity.")
        return self


class Output(Settings):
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


class VideoSettings(Selection, Scales):
    """What opening a video needs."""


class AnalysisSettings(Caching, Output, VideoSettings, Method):
    """What every analysis of a video needs."""


class FitSettings(AnalysisSettings, Material, Dynamics):
    """The settings of `aiuq fit`."""


class Candidates(Settings):
    """Models to compare"""

    models: Annotated[tuple[Annotated[str, f.one_of(MODELS)], ...], f.LISTED] = option(
        "bm,fbm,ou,ou_fbm", "A,B,...", "The models to rank."
    )


class CompareSettings(AnalysisSettings, Candidates):
    """The settings of `aiuq compare`."""


class Classical(Settings):
    """Classical DDM"""

    raw: bool = option(False, "", "No window and no corrections, as other DDM programs have it.")


class DdmSettings(AnalysisSettings, Classical):
    """The settings of `aiuq ddm`."""


class ReportSettings(Settings):
    out: f.Location | None = option(None, "DIR", "Where the page goes (default: beside the result).")
    figures: Annotated[tuple[Annotated[str, f.one_of(("svg", "pdf", "png"))], ...], f.LISTED] = option(
        (), "svg,pdf,png", "Also write each figure in these formats."
    )


RECORDED = (Dynamics, Material, Method, Scales, Selection)  # the groups that decide a fit's numbers
