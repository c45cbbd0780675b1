"""OME-XML: the calibration of one image, and which file holds which of its planes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from aiuq_cli.models.optics import Optics
from aiuq_cli.settings.units import LENGTHS_UM, TIMES_S
from aiuq_cli.video.contrast import contrast_named
from aiuq_cli.video.stack import Metadata, measure

type Place = tuple[int, ...]  # a plane's T, Z and C


def _stated(element: Element, name: str, unit: str, factors: Mapping[str, float]) -> float | None:
    return measure(element.get(name), element.get(f"{name}Unit", unit), factors)


def _place(element: Element, prefix: str) -> Place:
    return tuple(int(element.get(prefix + label, 0)) for label in "TZC")


class Ome:
    def __init__(self, xml: str | bytes) -> None:
        self._root = fromstring(xml)
        self.images = self._root.findall("{*}Image")

    def main_file(self, path: Path) -> Path | None:
        """The file beside `path` that holds the metadata, if this one only points to it."""
        pointer = self._root.find("{*}BinaryOnly")
        return None if pointer is None else path.with_name(Path(pointer.get("MetadataFile", "missing")).name)

    def planes_by_file(self) -> dict[str, list[tuple[int, Place]]]:
        """For each file that is named, the image and the first plane of each run that it holds."""
        found: dict[str, list[tuple[int, Place]]] = {}
        for number, image in enumerate(self.images):
            for run in image.iterfind("{*}Pixels/{*}TiffData"):
                if (file := run.find("{*}UUID")) is not None:
                    found.setdefault(file.get("FileName", ""), []).append((number, _place(run, "First")))
        return found

    def image_number(self, name: str | None, otherwise: int) -> int:
        """tifffile leaves out an image whose planes it cannot find, so its own count may be off."""
        named = [number for number, image in enumerate(self.images) if name and image.get("Name") == name]
        return named[0] if len(named) == 1 else otherwise

    def _optics(self, image: Element, channel: int) -> Optics:
        """An image names its objective, unless the instrument has just one. OME has no field for the condenser."""
        objectives, used = self._root.findall("{*}Instrument/{*}Objective"), image.find("{*}ObjectiveSettings")
        if used is not None:
            objectives = [objective for objective in objectives if objective.get("ID") == used.get("ID")]
        channels = image.findall("{*}Pixels/{*}Channel")
        stated = channels[channel] if channel < len(channels) else Element("Channel")
        return Optics(
            measure(objectives[0].get("LensNA")) if len(objectives) == 1 else None,
            _stated(stated, "EmissionWavelength", "nm", LENGTHS_UM),
            contrast_named(*map(stated.get, ("AcquisitionMode", "ContrastMethod", "IlluminationType"))),
        )

    def metadata(self, number: int, places: Sequence[Place]) -> Metadata:
        """Of these planes of one image."""
        if number >= len(self.images) or (pixels := self.images[number].find("{*}Pixels")) is None:
            return Metadata()
        planes = {_place(plane, "The"): plane for plane in pixels.iterfind("{*}Plane")}
        found = [planes.get(place, pixels) for place in places]
        stamps = np.array([_stated(plane, "DeltaT", "s", TIMES_S) for plane in found], float)
        return Metadata(
            "OME metadata",
            _stated(pixels, "PhysicalSizeX", "um", LENGTHS_UM),
            _stated(pixels, "PhysicalSizeY", "um", LENGTHS_UM),
            _stated(pixels, "TimeIncrement", "s", TIMES_S),
            _stated(found[0], "ExposureTime", "s", TIMES_S),
            stamps_s=None if np.isnan(stamps).all() else stamps,
            optics=self._optics(self.images[number], places[0][2]),
        )
