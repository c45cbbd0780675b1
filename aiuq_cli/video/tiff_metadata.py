"""The calibration that a TIFF states, in the dialect of the software that wrote it."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import replace
from typing import Any, NamedTuple

import numpy as np
import tifffile

from aiuq_cli.models.optics import Optics
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.units import LENGTHS_UM, TIMES_S, unit_factor
from aiuq_cli.video.micromanager import is_micromanager, micromanager_metadata
from aiuq_cli.video.stack import Doubt, Metadata, measure

RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
SMALLEST_SENSOR_UM = 1.0  # the pitch of a microscope camera's pixels lies between these two
LARGEST_SENSOR_UM = 30.0


class Chosen(NamedTuple):
    """The planes whose metadata are wanted."""

    places: Mapping[str, Array]  # the index of each along T, Z and C
    pages: Callable[[], Sequence[Any]]  # that hold them
    series: int = 0
    name: str | None = None  # of the series


def _pixel_from_resolution(file: tifffile.TiffFile, units: tuple[object, object]) -> list[float | None]:
    """Resolution is in pixels per unit, and reads as 1 when the tag is absent."""
    tags = (file.pages.first.tags.valueof(name) for name in ("XResolution", "YResolution"))
    return [
        measure(tag[1] / tag[0], unit, LENGTHS_UM) if tag and tag[0] else None
        for tag, unit in zip(tags, units, strict=True)
    ]


def _tags(file: tifffile.TiffFile) -> Metadata:
    """Bare tags do not say whether they describe the sample, the camera or a print. Only the first can be so fine."""
    unit = RESOLUTION_UNITS.get(file.pages.first.resolutionunit)
    width, height = _pixel_from_resolution(file, (unit, unit))
    if not width or width < 0.999 * SMALLEST_SENSOR_UM:
        return Metadata("TIFF resolution tags", width, height)
    said = f"The resolution tags give a pixel of {width:.4g} um"
    if width > LARGEST_SENSOR_UM:
        return Metadata(doubts=(Doubt("pixel_size", f"{said}, which describes a screen or a print.", harmless=True),))
    why = f"{said}, which may be the camera's own or a placeholder, so it is not used; give --pixel-size."
    return Metadata(doubts=(Doubt("pixel_size", why),))


def _unescaped(unit: object) -> str:
    """ImageJ writes µ as the text \\u00B5."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(unit))


def _imagej(file: tifffile.TiffFile) -> Metadata:
    stated = file.imagej_metadata or {}
    units = [_unescaped(stated.get(key, stated.get("unit"))) for key in ("unit", "yunit")]
    if RESOLUTION_UNITS.get(file.pages.first.resolutionunit) == "cm" and unit_factor(units[0], LENGTHS_UM) == 1:
        units = ["cm", "cm"]  # as ImageJ reads it: the resolution is per cm, and um is only the unit to show
    width, height = _pixel_from_resolution(file, (units[0], units[1]))
    pixel = Metadata(pixel_width_um=width, pixel_height_um=height) if "unit" in stated else _tags(file)
    return replace(
        pixel,
        source="ImageJ metadata",
        interval_s=measure(stated.get("finterval"), _unescaped(stated.get("tunit", "s")), TIMES_S),
        exposure_s=measure(stated.get("exposure_s")),  # our simulator's key
        playback_fps=measure(stated.get("fps")),
    )


def _lsm(stated: Mapping[str, Any], places: Mapping[str, Array]) -> Metadata:
    """The objective is named as in Plan-Apochromat 63x/1.40 Oil, and the transmitted channel ChD or T PMT."""
    stamps, times = stated.get("TimeStamps", ()), places["T"]
    aperture = re.search(r"x\s*/\s*(\d\.\d+)", str(stated.get("ScanInformation", {}).get("Objective")))
    names = stated.get("ChannelColors", {}).get("ColorNames", [])[places["C"][0] :]
    transmitted = bool(names and re.match(r"ChD|T[ -]?PMT", names[0]))
    return Metadata(
        "LSM metadata",
        1e6 * stated["VoxelSizeX"],
        1e6 * stated["VoxelSizeY" if stated["ScanType"] not in (1, 4, 8, 9) else "VoxelSizeZ"],  # those scan x and z
        stated.get("TimeIntervall"),
        stamps_s=stamps[times] if len(stamps) == stated["DimensionTime"] > times.max() else None,
        optics=Optics(aperture and float(aperture[1]), contrast=None if transmitted else "confocal"),
    )


def _stk(stated: Mapping[str, Any], planes: Array) -> Metadata:
    """MetaMorph keeps a pixel size of 1 while its calibration is switched off."""
    unit = stated.get("CalibrationUnits") if stated.get("SpatialCalibration") else None
    width, height = (measure(stated.get(f"{axis}Calibration"), unit, LENGTHS_UM) for axis in "XY")
    exposure = re.search(r"Exposure: *([\d.]+) *(\w+)", "".join(stated.get("PlaneDescriptions", ())[:1]))
    created = stated.get("DatetimeCreated")
    return Metadata(
        "MetaMorph metadata",
        width,
        height,
        exposure_s=exposure and measure(exposure[1], exposure[2], TIMES_S),
        stamps_s=None if created is None else (created[planes] - created[0]) / np.timedelta64(1, "s"),
    )


def tiff_metadata(file: tifffile.TiffFile, chosen: Chosen, planes: Array) -> Metadata:
    """`planes` count over all axes."""
    if is_micromanager(file):
        return micromanager_metadata(file, chosen.pages())
    if file.ome_metadata:
        from aiuq_cli.video.ome import Ome

        ome, places = Ome(file.ome_metadata), zip(*(chosen.places[label].tolist() for label in "TZC"), strict=True)
        return ome.metadata(ome.image_number(chosen.name, chosen.series), list(places))
    if file.lsm_metadata:
        return _lsm(file.lsm_metadata, chosen.places)
    if file.stk_metadata:
        return _stk(file.stk_metadata, planes)
    return _imagej(file) if file.is_imagej else _tags(file)


def lone_page_metadata(file: tifffile.TiffFile) -> Metadata:
    """Of a file that holds one frame."""
    first = np.zeros(1, int)
    return tiff_metadata(file, Chosen(dict.fromkeys("TZC", first), lambda: [file.pages.first]), first)
