"""The settings that open a video: which part of the file, and at what scale."""

from typing import Annotated

from aiuq_cli.settings import fields as f
from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.fields import option


class Selection(Settings):
    """Which part of the file"""

    frames: f.Frames | None = option(None, "START:STOP[:STEP]", "Frames to use, from 0; STOP is left out.")
    roi: f.Roi | None = option(None, "X,Y,WIDTH,HEIGHT", "The rectangle to use, in pixels.")
    mask: f.Location | None = option(None, "IMAGE", "An image as large as a frame; its zeros are left out.")
    artefacts: Annotated[str, f.one_of(("remove", "keep"))] = option(
        "remove", "remove|keep", "keep leaves in aggregates, burnt-in text, spikes, dark margins and torn frames."
    )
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
    times: f.Location | None = option(None, "FILE", "A table with the time of each frame; bare numbers are seconds.")
    exposure: f.DurationOrFit | None = option(
        None, "TIME", "Such as 5ms, or 0 for none; fitted if unknown, or if given as fit."
    )
    na: f.Aperture | None = option(None, "NUMBER", "The objective's numerical aperture, such as 1.2.")
    wavelength: f.Wavelength | None = option(None, "LENGTH", "That of the detected light, such as 520nm.")
    condenser_na: f.Aperture | None = option(None, "NUMBER", "The numerical aperture of transmitted illumination.")
    contrast: f.Contrast | None = option(None, "NAME", "widefield or confocal (fluorescence), brightfield or phase.")
    sample: f.Sample = option("auto", "NAME", "auto, bulk, or planar if nothing moves through the focus.")


class VideoSettings(Selection, Scales):
    """What opening a video needs."""
