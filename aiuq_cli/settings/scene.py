"""The settings of `aiuq simulate`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.models.optics import CONTRASTS
from aiuq_cli.settings import fields as f
from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.estimation import Anisotropy
from aiuq_cli.settings.fields import option

Share = Annotated[f.Amount, Field(le=1)]
Side = Annotated[int, Field(ge=8, le=8192)]


class Scene(Settings):
    model: Annotated[str, f.one_of(MODELS)] = option("bm", "NAME", f"One of {', '.join(MODELS)}.")
    set: f.Values = option({}, "NAME=VALUE", "A parameter of the model, in um and s; repeat it.")
    anisotropy: Anisotropy = option("none", "none|axes|free", "Set parameters for each axis, as fit reports them.")
    frames: Annotated[int, Field(ge=2, le=500_000)] = option(200, "N", "The number of frames.")
    size: Side = option(256, "PIXELS", "The width of a frame, and its height unless that is given.")
    height: Side | None = option(None, "PIXELS", "The height of a frame.")
    pixel_size: f.Length = option("1um", "LENGTH", "The width of a pixel.")
    frame_interval: f.Interval = option("1s", "TIME", "The time between frames.")
    times: f.Location | None = option(None, "FILE", "A table with the time of each frame, in place of even frames.")
    exposure: f.Duration = option("0", "TIME", "How long the shutter is open.")
    particles: Annotated[int, Field(ge=0, le=100_000)] = option(50, "N", "Moving particles in view.")
    open_edges: bool = option(False, "", "Particles come and go; otherwise they start in the middle 75 %.")
    spot_size: Annotated[f.Number, Field(ge=0.3)] = option(
        2.0, "PIXELS", "The standard deviation of a particle's image."
    )
    size_spread: Share = option(0.0, "SHARE", "The spread of the images' sizes; polydisperse spreads D.")
    brightness: f.Number = option(255.0, "COUNTS", "A particle's peak, over a background of 100.")
    noise: f.Amount = option(4.5, "COUNTS", "The standard deviation of the read noise.")
    shot_noise: bool = option(False, "", "Add the Poisson noise of the light.")
    stuck: Annotated[int, Field(ge=0, le=100_000)] = option(0, "N", "Particles that are stuck to the glass.")
    uneven_light: f.Amount = option(0.0, "RATIO", "How much the background rises toward a bright patch.")
    drift_x: f.Number = option(0.0, "SPEED", "The drift along x, in um/s.")
    drift_y: f.Number = option(0.0, "SPEED", "The drift along y, in um/s.")
    settling: Annotated[f.Number, Field(gt=0)] | None = option(
        None, "FRAMES", "The time over which the drift dies away."
    )
    wander: f.Amount = option(0.0, "PIXELS", "The step, along each axis, of a random walk that adds to the drift.")
    vibration: f.Amount = option(0.0, "PIXELS", "The amplitude at which the whole sample shakes along x.")
    vibration_period: Annotated[f.Number, Field(gt=0)] = option(7.3, "FRAMES", "The period of that shaking.")
    jitter: f.Amount = option(0.0, "PIXELS", "The standard deviation, along each axis, of a random shaking.")
    flicker: Share = option(0.0, "SHARE", "The standard deviation of the light.")
    bleaching: Annotated[f.Amount, Field(lt=1)] = option(
        0.0, "SHARE", "The part of the signal that is lost by the end."
    )
    na: Annotated[f.Number, Field(ge=0.05, le=1.7)] | None = option(
        None, "NUMBER", "Image the particles through an objective of this aperture."
    )
    wavelength: f.Length = option("520nm", "LENGTH", "Of the light.")
    contrast: Annotated[str, f.one_of(CONTRASTS)] = option("widefield", "MODE", f"One of {', '.join(CONTRASTS)}.")
    condenser_na: Annotated[f.Number, Field(gt=0)] = option(0.3, "NUMBER", "The aperture of transmitted light.")
    depth: f.LengthError = option("0um", "LENGTH", "Of the sample, through which particles move; it needs --na.")
    focus_drift: f.LengthError = option("0um", "LENGTH", "How far the focus moves during the video; it needs --na.")
    blinking: Annotated[f.Number, Field(gt=0)] | None = option(
        None, "FRAMES", "Particles are dark half of the time, with this correlation time."
    )
    bands: Share = option(0.0, "SHARE", "The depth of bands that roll through the image, as a pulsed lamp draws them.")
    row_noise: f.Amount = option(0.0, "COUNTS", "The standard deviation of a noise that each row shares.")
    saturation: Annotated[int, Field(ge=1, le=65535)] = option(65535, "COUNTS", "The most that a pixel holds.")
    frame_memory: Annotated[f.Amount, Field(lt=1)] = option(
        0.0, "SHARE", "Each stored frame keeps this share of the one before."
    )
    running_mean: Annotated[int, Field(ge=1, le=100)] = option(
        1, "FRAMES", "Each stored frame is the mean of this many."
    )
    seed: f.Index = option(0, "N", "The same seed gives the same video.")
    threads: f.Count | None = option(None, "N", "Threads to use (default: all that this job may use).")

    @model_validator(mode="after")
    def _depth_needs_a_lens(self) -> Self:
        if (self.depth or self.focus_drift or self.contrast != "widefield") and not self.na:
            raise ValueError("--depth, --focus-drift and --contrast need the objective's aperture. Give --na.")
        if self.contrast == "brightfield" and not self.depth:
            raise ValueError("A phase object cannot be seen in the focus of a bright field. Give --depth.")
        return self
