"""The calibration that a TIFF states: OME's, else ImageJ's, else its resolution tags."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from aiuq_cli.models.optics import Optics
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.units import LENGTHS_UM, TIMES_S, unit_factor
from aiuq_cli.video.contrast import contrast_named
from aiuq_cli.video.stack import Metadata

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

    import tifffile

RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
LOSSY_COMPRESSIONS = (6, 7, 33003, 33005, 33007, 34892, 22610, 34934)  # the forms of JPEG that are lossy in practice
MAX_TAGGED_PIXEL_UM = 20  # a coarser bare resolution tag describes a screen or a print


def _measure(value: object, unit: object, factors: Mapping[str, float]) -> float | None:
    """ImageJ writes µ as the text \\u00B5."""
    factor = unit_factor(re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(unit)), factors)
    try:
        return float(str(value)) * factor if factor else None
    except ValueError:
        return None


def _pixel_from_resolution(file: tifffile.TiffFile, units: tuple[object, object]) -> list[float | None]:
    """Resolution is in pixels per unit, and reads as 1 when the tag is absent."""
    tags = (file.pages.first.tags.valueof(name) for name in ("XResolution", "YResolution"))
    return [
        _measure(tag[1] / tag[0], unit, LENGTHS_UM) if tag and tag[0] else None
        for tag, unit in zip(tags, units, strict=True)
    ]


def _tags(file: tifffile.TiffFile) -> Metadata:
    unit = RESOLUTION_UNITS.get(file.pages.first.resolutionunit)
    width, height = _pixel_from_resolution(file, (unit, unit))
    return Metadata("TIFF resolution tags", width, height) if width and width < MAX_TAGGED_PIXEL_UM else Metadata()


def _imagej(file: tifffile.TiffFile) -> Metadata:
    stated = file.imagej_metadata or {}
    unit = stated.get("unit")
    width, height = _pixel_from_resolution(file, (unit, stated.get("yunit", unit)))
    interval = _measure(stated.get("finterval"), stated.get("tunit", "s"), TIMES_S)
    exposure = _measure(stated.get("exposure_s"), "s", TIMES_S)  # our simulator's key
    playback = _measure(stated.get("fps"), "s", TIMES_S)
    return Metadata("ImageJ metadata", width, height, interval, exposure, playback)


def _ome_optics(root: Element, image: Element, channel: int) -> Optics:
    """An image names its objective, unless the instrument has just one. OME has no field for the condenser."""
    objectives, used = root.findall("{*}Instrument/{*}Objective"), image.find("{*}ObjectiveSettings")
    if used is not None:
        objectives = [objective for objective in objectives if objective.get("ID") == used.get("ID")]
    channels = image.findall("{*}Pixels/{*}Channel")
    stated = channels[channel].attrib if channel < len(channels) else {}
    return Optics(
        _measure(objectives[0].get("LensNA"), "um", LENGTHS_UM) if len(objectives) == 1 else None,
        _measure(stated.get("EmissionWavelength"), stated.get("EmissionWavelengthUnit", "nm"), LENGTHS_UM),
        contrast_named(*map(stated.get, ("AcquisitionMode", "ContrastMethod", "IlluminationType"))),
    )


def _ome(xml: str, series: int, axes: tuple[tuple[str, int], ...], planes: Array) -> Metadata:
    from xml.etree import ElementTree

    labels, sizes = [label for label, _ in axes], [size for _, size in axes]
    places = dict(zip(labels, np.unravel_index(planes, sizes), strict=True)) if axes else {}
    root = ElementTree.fromstring(xml)
    images = root.findall("{*}Image/{*}Pixels")
    number = series + int(places.get("P", [0])[0])
    if number >= len(images):
        return Metadata()
    pixels = images[number]

    def stated(element: ElementTree.Element, name: str, unit: str, factors: Mapping[str, float]) -> float | None:
        return _measure(element.get(name), element.get(f"{name}Unit", unit), factors)

    by_place = {tuple(int(p.get(f"The{label}", 0)) for label in "TZC"): p for p in pixels.findall("{*}Plane")}
    wanted = zip(*(places.get(label, np.zeros_like(planes)).tolist() for label in "TZC"), strict=True)
    found = [by_place.get(place, pixels) for place in wanted]
    stamps = np.array([stated(plane, "DeltaT", "s", TIMES_S) for plane in found], float)
    return Metadata(
        "OME metadata",
        stated(pixels, "PhysicalSizeX", "um", LENGTHS_UM),
        stated(pixels, "PhysicalSizeY", "um", LENGTHS_UM),
        stated(pixels, "TimeIncrement", "s", TIMES_S),
        stated(found[0], "ExposureTime", "s", TIMES_S),
        stamps_s=None if np.isnan(stamps).all() else stamps,
        optics=_ome_optics(root, root.findall("{*}Image")[number], int(places.get("C", [0])[0])),
    )


def tiff_metadata(file: tifffile.TiffFile, series: int, axes: tuple[tuple[str, int], ...], planes: Array) -> Metadata:
    if file.ome_metadata:
        return _ome(file.ome_metadata, series, axes, planes)
    if not file.is_imagej:
        return _tags(file)
    imagej = _imagej(file)
    if "unit" in (file.imagej_metadata or {}):
        return imagej
    tags = _tags(file)
    return replace(imagej, pixel_width_um=tags.pixel_width_um, pixel_height_um=tags.pixel_height_um)
