"""The settings of `aiuq decompose`."""

from typing import Annotated

from pydantic import Field

from aiuq_cli.settings import fields as f
from aiuq_cli.settings.base import Confidence
from aiuq_cli.settings.fields import option
from aiuq_cli.settings.schema import Caching, Output
from aiuq_cli.settings.video import VideoSettings


class Latent(Confidence):
    method: Annotated[str, f.one_of(("dmd", "gppca"))] = option("dmd", "dmd|gppca", "The model of the factors.")
    rank: Annotated[f.Count, Field(le=1000)] | None = option(
        None, "K", "The number of factors (default: from the data)."
    )
    horizon: Annotated[f.Count, Field(le=10_000)] = option(10, "STEPS", "How far to forecast.")
    images: f.Count = option(16, "N", "How many of a video's modes to keep as images.")
    kernel: Annotated[str, f.one_of(("exponential", "matern32", "matern52"))] = option(
        "matern52", "NAME", "For gppca: exponential, matern32 or matern52."
    )
    covariance: Annotated[str, f.one_of(("shared", "distinct"))] = option(
        "shared", "shared|distinct", "For gppca: one range and variance for all factors, or each its own."
    )
    time: str | None = option(None, "COLUMN", "A table's column of times (default: one named time, t or frame).")
    columns: Annotated[tuple[str, ...], f.LISTED] | None = option(None, "A,B,...", "A table's series (default: all).")


class DecomposeSettings(Caching, Output, VideoSettings, Latent):
    shares_configs = False
