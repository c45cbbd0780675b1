"""The settings of `aiuq sample` and `aiuq calibrate`."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from aiuq_cli.models.formula import is_python
from aiuq_cli.settings import fields as f
from aiuq_cli.settings.base import Confidence, Settings
from aiuq_cli.settings.fields import option
from aiuq_cli.settings.schema import FitSettings, Output
from aiuq_cli.settings.units import parse_number

METHODS = ("ols", "dram", "gasp", "sgasp", "l2", "ls")


def _prior(value: object) -> tuple[str, float, float]:
    found = re.fullmatch(r"(normal|lognormal)\s*\((.+),(.+)\)", str(value).strip().casefold())
    if not found or (width := parse_number(found[3])) <= 0 or (found[1] != "normal" and parse_number(found[2]) <= 0):
        raise ValueError(f"{value!r} is not normal(MEAN, SD) or lognormal(MEDIAN, SD OF THE LOG).")
    return found[1], parse_number(found[2]), width


def _joined(value: Any) -> Any:
    if isinstance(value, list) and is_python(value := "; ".join(map(str, value))):
        raise ValueError("A Python function stands alone, and returns all the outputs.")
    return value


def _parts(value: Any) -> Any:
    """Formulas hold commas, so semicolons separate them."""
    return [part.strip() for part in value.split(";")] if isinstance(value, str) else value


Prior = Annotated[
    tuple[str, float, float], PlainValidator(_prior), PlainSerializer(lambda p: "{}({!r}, {!r})".format(*p))
]
Texts = Annotated[dict[str, Annotated[str, BeforeValidator(lambda value: str(value).strip())]], f.NAMED]
Parts = Annotated[tuple[str, ...], BeforeValidator(_parts)]
Positive = Annotated[f.Number, Field(gt=0)]
Outputs = Annotated[f.Code, BeforeValidator(_joined)]


class Sampling(Settings):
    samples: Annotated[int, Field(ge=100, le=1_000_000)] = option(400, "N", "The effective samples to reach.")
    chains: Annotated[int, Field(ge=2, le=1024)] | None = option(
        None, "N", "Chains (default: 4, or 32 for a quick model)."
    )
    max_steps: Annotated[int, Field(ge=100)] = option(10_000, "N", "Give up when each chain has taken this many steps.")
    seed: f.Index = option(0, "N", "The same seed gives the same draws.")


class SampleSettings(FitSettings, Sampling):
    @model_validator(mode="after")
    def _has_a_posterior(self) -> Self:
        if self.method != "aiuq" or self.model == "free":
            raise ValueError("Sampling takes the default method and a model with parameters, which free is not.")
        return self


class Discrepant(Settings):
    sample: bool = option(False, "", "For gasp and sgasp: sample the posterior, in place of maximum likelihood.")
    source: str | None = option(None, "COLUMN", "For gasp and sgasp: each source gets its own mean and bias.")
    range: Annotated[tuple[Positive, ...], f.LISTED] | None = option(
        None, "A,B,...", "Fix the discrepancy's range along each input."
    )
    nugget: Positive | None = option(None, "RATIO", "Fix the variance of the noise over that of the discrepancy.")
    lambda_z: Positive | None = option(None, "NUMBER", "For sgasp: fix how strongly the discrepancy is kept small.")


class Regression(Confidence):
    model: Outputs | None = option(
        None, "FORMULA", "In columns and parameters, or FILE.py:FUNCTION; ; separates outputs."
    )
    y: Parts = option("y", "COLUMN", "What the model predicts: a column or a formula of columns, for each output.")
    x: Annotated[tuple[str, ...], f.LISTED] = option(
        (), "A,B,...", "The inputs (default: the columns in use); NAME=COLUMN renames one."
    )
    sd: Parts = option((), "COLUMN", "Weights: a column or formula that is proportional to each row's error.")
    noise: Positive | None = option(
        None, "NUMBER", "The noise's standard deviation, if it is known; 1 takes --sd as it is."
    )
    where: Texts = option({}, "COLUMN=VALUE", "Use only these rows; repeat it.")
    method: Annotated[str, f.one_of(METHODS)] = option("ols", "NAME", f"One of {', '.join(METHODS)}.")
    start: f.Values = option({}, "NAME=VALUE", "Where a parameter starts; repeat it.")
    bounds: f.Spans = option({}, "NAME=LOW:HIGH", "Bounds on a parameter; repeat it.")
    prior: Annotated[dict[str, Prior], f.NAMED] = option(
        {}, "NAME=normal(M,SD)", "Or lognormal(M,SD), for sampling; repeat it."
    )
    set: f.Values = option({}, "NAME=VALUE", "A constant; repeat it.")
    ode: Texts = option({}, "STATE=FORMULA", "The rate of change of a state; repeat it.")
    initial: Texts = option({}, "STATE=FORMULA", "A state's first value; repeat it.")
    time: str = option("t", "NAME", "The time of the ODE system.")
    origin: f.Number = option(0.0, "TIME", "When the first values hold.")
    quantity: Texts = option({}, "NAME=FORMULA", "Also report this, of the parameters and the last states; repeat it.")
    predict: f.Location | None = option(None, "CSV", "A table of inputs at which to predict.")
    sensitivity: bool = option(False, "", "Add Sobol indices and the active subspace, over the bounds.")
    emulate: Annotated[int, Field(ge=8, le=2000)] | None = option(
        None, "RUNS", "Replace the model by an emulator of this many runs."
    )


class CalibrateSettings(Output, Sampling, Discrepant, Regression):
    shares_configs = False

    @property
    def samples_posterior(self) -> bool:
        return self.method == "dram" or self.sample

    @model_validator(mode="after")
    def _settings_suit_the_method(self) -> Self:
        joint, imperfect = ("gasp", "sgasp"), METHODS[2:]
        needs = {"sample": joint, "source": joint, "range": imperfect, "nugget": imperfect, "lambda_z": joint[1:]}
        for name, methods in needs.items():
            if getattr(self, name) and self.method not in methods:
                raise ValueError(f"--{name.replace('_', '-')} is for --method {' or '.join(methods)}.")
        if self.prior and not self.samples_posterior:
            raise ValueError("--prior is for --method dram, or --sample.")
        if not (self.model or self.ode):
            raise ValueError("Give --model, such as 'a*x/(b+x)'.")
        if odd := self.ode.keys() ^ self.initial.keys():
            raise ValueError(f"The state {min(odd)} needs both --ode and --initial.")
        if len(self.y) > 1 and self.method in imperfect:
            raise ValueError(f"--method {self.method} takes one output.")
        if len(self.sd) not in (0, len(self.y)):
            raise ValueError("Give one --sd for each output, separated by ;")
        return self
