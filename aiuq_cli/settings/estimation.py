"""The settings that decide what is fitted, and how."""

from typing import Annotated, Any, Self

from pydantic import model_validator

from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.settings import fields as f
from aiuq_cli.settings.base import Confidence, Settings
from aiuq_cli.settings.fields import option

METHODS = ("aiuq", "published", "ddm-fixed", "ddm-opt")
MODEL_NAMES = (*MODELS, "free", "distribution", "custom")

ModelName = Annotated[str, f.one_of(MODEL_NAMES)]
Anisotropy = Annotated[str, f.one_of(("none", "axes", "free"))]


class Method(Confidence):
    """Method"""

    background: Annotated[str, f.one_of(("static", "none"))] = option(
        "static",
        "static|none",
        "static allows for dirt and uneven light; none is for a spotless image.",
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

    temperature: f.Temperature | None = option(
        None, "TEMPERATURE", "Such as 25C. Give a radius or a viscosity too; with --model ou alone, adds the stiffness."
    )
    radius: f.Length | None = option(None, "LENGTH", "Of the particles; adds the viscosity and the moduli.")
    viscosity: f.ViscosityOrWater | None = option(None, "VISCOSITY", "Such as 1mPa.s, or water; adds the radius.")
    temperature_error: f.TemperatureError = option("0K", "STEP", "A standard deviation, such as 0.5K.")
    radius_error: f.LengthError = option("0um", "LENGTH", "A standard deviation, such as 10nm.")

    @model_validator(mode="after")
    def _material_is_complete(self) -> Self:
        known, model = bool(self.radius) + bool(self.viscosity), MODELS.get(getattr(self, "model", ""))
        if bool(self.temperature) != known and (known or not (model and model.trap)):
            raise ValueError(
                "Give --temperature together with one of --radius and --viscosity, or alone with --model ou."
            )
        return self


class Candidates(Settings):
    """Models to compare"""

    models: Annotated[tuple[Annotated[str, f.one_of(("all", *MODELS))], ...], f.LISTED] = option(
        "all", "A,B,...", "The models to rank; all means each one that could apply."
    )
