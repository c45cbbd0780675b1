"""Leica LIF, through liffile."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from xml.etree.ElementTree import Element

import liffile
import numpy as np

from aiuq_cli.models.optics import Optics
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.video import Selection
from aiuq_cli.video.contrast import contrast_named
from aiuq_cli.video.stack import UNLABELLED, Metadata, Stack, choose_image, describe_axes, plane_places, unique_names

LABELS = {"T": "T", "C": "C", "Z": "Z", "Y": "Z", "M": "P"}  # planes of an XZ scan are stacked along Y


def _confocal_optics(setting: Element, channel: int, channels: int) -> Optics:
    """The channels are the active detectors, in order. The wavelength is the middle of the detector's band."""
    aperture = float(setting.get("NumericalAperture") or 0)
    active = [detector for detector in setting.iter("Detector") if detector.get("IsActive") == "1"]
    if len(active) != channels:  # a sequential scan, whose settings change from channel to channel
        return Optics(aperture, contrast="confocal" if all(one.get("ScanType") != "TLD" for one in active) else None)
    detector = active[channel]
    bands = [band for band in setting.iter("MultiBand") if band.get("Channel") == detector.get("Channel")]
    if not bands:  # the detector of transmitted light has none
        return Optics(aperture)
    middle_nm = (float(bands[0].get("LeftWorld") or 0) + float(bands[0].get("RightWorld") or 0)) / 2
    return Optics(aperture, middle_nm / 1000, "confocal")


def _optics(image: Element, channel: int, channels: int) -> Optics:
    if (confocal := image.find(".//Attachment/ATLConfocalSettingDefinition")) is not None:
        return _confocal_optics(confocal, channel, channels)
    if (camera := image.find(".//Attachment/ATLCameraSettingDefinition")) is None:
        return Optics()
    described = list(camera.iter("WideFieldChannelInfo"))
    stated = described[channel].attrib if channel < len(described) else {}
    method = stated.get("ContrastingMethodName")
    return Optics(
        float(camera.get("NumericalAperture") or 0),
        float(stated.get("EmissionWavelength") or 0) / 1000,
        "widefield" if method == "FLUO" else contrast_named(method),
    )


def open_lif(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    file = resources.enter_context(liffile.LifFile(path))
    images = unique_names((image.path, image) for image in file.images if isinstance(image, liffile.LifImage))
    timed = {name: image for name, image in images.items() if "T" in image.sizes}
    candidates = timed if selection.image is None and timed else images
    name, image = choose_image(path, candidates, lambda one: describe_axes(one.sizes.items()), selection.image)
    sizes = {label: size for label, size in image.sizes.items() if label not in image.frames.frame_dims}
    lock = threading.Lock()

    def planes(indices: Sequence[int]) -> Iterator[Array]:
        for index in indices:
            place = dict(zip(sizes, map(int, np.unravel_index(index, list(sizes.values()))), strict=True))
            with lock:
                frame = image.frame(out=None, **place)
            yield frame

    def step(label: str, factor: float) -> float | None:
        along = image.coords.get(label, np.zeros(0))
        return abs(float(along[-1] - along[0])) / (len(along) - 1) * factor if len(along) > 1 else None

    def metadata(indices: Array) -> Metadata:
        height, width = (step(label, 1e6) if label in "XYZ" else None for label in image.frames.frame_dims[:2])
        stamps, seconds = image.timestamps, None
        if stamps is not None and len(stamps) == math.prod(sizes.values()):
            seconds = (stamps[indices] - stamps[0]) / np.timedelta64(1, "s")
        optics = _optics(image.xml_element, plane_places(axes, indices)["C"][0], sizes.get("C", 1))
        return Metadata("LIF metadata", width, height, step("T", 1), stamps_s=seconds, optics=optics)

    axes = tuple((LABELS.get(label, UNLABELLED), size) for label, size in sizes.items())
    shape = tuple(image.frames.frame_shape)
    whole = (path.stat().st_size - image.memory_block.offset) // (math.prod(shape) * image.dtype.itemsize)
    return Stack("LIF", axes, shape, image.dtype, planes, (path,), metadata, whole, image=name)
