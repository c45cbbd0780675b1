"""Zeiss CZI, through czifile."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import czifile
import numpy as np

from aiuq_cli.models.optics import Optics
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.video import Selection
from aiuq_cli.video.contrast import contrast_named
from aiuq_cli.video.stack import UNLABELLED, Metadata, Stack, check_size, choose_image, describe_axes, plane_places

DAY_ZERO, DAY_S = np.datetime64("1899-12-30"), 86400
DATES = (36_000, 75_000)  # in such days, about the years 2000 to 2100
JPEG_CODECS = (1, 4)  # JPEG and JPEG XR, among the compressions of a sub-block


def _optics(file: czifile.CziFile, channel: int) -> Optics:
    information = ElementTree.fromstring(file.metadata() or "<none/>").find("Metadata/Information")
    if information is None:
        return Optics()
    objectives = information.findall("Instrument/Objectives/Objective")
    if (used := information.find("Image/ObjectiveSettings/ObjectiveRef")) is not None:
        objectives = [objective for objective in objectives if objective.get("Id") == used.get("Id")]
    channels = information.findall("Image/Dimensions/Channels/Channel")
    stated = {field.tag: field.text for field in channels[channel]} if channel < len(channels) else {}
    return Optics(
        float(objectives[0].findtext("LensNA") or 0) if len(objectives) == 1 else None,
        float(stated.get("EmissionWavelength") or 0) / 1000,
        contrast_named(*map(stated.get, ("AcquisitionMode", "ContrastMethod", "IlluminationType"))),
        float(stated.get("NACondenser") or 0),
    )


def _in_days(stamps: Array, start: np.datetime64 | None, expected_step_s: float) -> bool:
    """Some software stamps frames in seconds, and some with the date, as days since the end of 1899."""
    if not DATES[0] < stamps[0] < DATES[1]:
        return False
    if start is not None:
        return bool(abs(stamps[0] - (start - DAY_ZERO) / np.timedelta64(1, "D")) < 2)  # in any time zone
    return bool(np.median(np.diff(stamps)) * math.sqrt(DAY_S) < expected_step_s)  # the unit that comes nearer


def _block_times_s(file: czifile.CziFile, entries: Sequence[Any]) -> Array:
    """When each sub-block was taken, with NaN if it does not say."""
    moments = np.array([entry and entry.read_segment_data(file).datetime for entry in entries], "datetime64[us]")
    return (moments - np.datetime64("2020")) / np.timedelta64(1, "s")


def open_czi(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    """Scenes are stage positions, and may differ in size, so each is an image of its own."""
    file = resources.enter_context(czifile.CziFile(path, squeeze=False))
    file.set_lock(True)
    scenes = {str(number): scene for number, scene in file.scenes.items()}
    wanted = selection.image if selection.position is None else str(selection.position)
    name, image = choose_image(path, scenes, lambda scene: describe_axes(scene.sizes.items()), wanted)
    stored = zip(image.dims, image.start, image.shape, strict=True)
    spans = {label: range(start, start + size) for label, start, size in stored if label not in "YXS"}
    sizes, colours = [len(span) for span in spans.values()], image.sizes.get("S", 1)
    shape = (image.sizes["Y"], image.sizes["X"], colours)[: 3 if colours > 1 else 2]
    check_size(path, shape, math.prod(sizes))

    blocks = defaultdict(list)  # czifile would search its whole directory for each plane
    for entry in image.directory_entries:
        start = dict(zip(entry.dims, entry.start, strict=True))
        blocks[np.ravel_multi_index([start[label] - span.start for label, span in spans.items()], sizes)].append(entry)

    def planes(indices: Sequence[int]) -> Iterator[Array]:
        for index in indices:
            plane = czifile.CziImage(file, tuple(blocks[np.intp(index)]), squeeze=False, roi=image.bbox)
            yield plane.asarray(maxworkers=1).reshape(shape)

    def stamps_s(indices: Array, times: Array, expected_step_s: float) -> Array:
        """The file has one list of stamps, which cannot be that of every scene. Sub-blocks may have their own."""
        listed = np.zeros(0) if file.timestamps is None else file.timestamps
        fits = len(listed) > max(1, times.max())
        if not fits or len(scenes) > 1:
            own = _block_times_s(file, [blocks[index][0] if index in blocks else None for index in indices])
            if not fits or np.isfinite(own).any() or len(listed) != spans.get("T", range(1)).stop:
                return own
        return listed[times] * (DAY_S if _in_days(listed, image.attrs.get("datetime"), expected_step_s) else 1)

    def metadata(indices: Array) -> Metadata:
        places = plane_places(axes, indices)
        number, times = (places[label] + spans.get(label, range(1)).start for label in "CT")
        channels = list(image.channels.values())
        exposure = (channels[number[0]] if number[0] < len(channels) else {}).get("ExposureTime", 0) * 1e-9 or None
        nominal = image.coord_scales.get("T")
        width, height = image.mpp or (None, None)
        stamps = stamps_s(indices, times, nominal or exposure or 1.0)
        return Metadata(
            "CZI metadata",
            width,
            height,
            interval_s=nominal,
            exposure_s=exposure,
            stamps_s=None if np.isnan(stamps).all() else stamps,
            optics=_optics(file, number[0]),
        )

    axes = tuple((label if label in "TZC" else UNLABELLED, len(span)) for label, span in spans.items())
    whole = np.isin(np.arange(math.prod(sizes)), list(blocks))
    return Stack(
        "CZI",
        axes,
        shape,
        image.dtype,
        planes,
        (path,),
        metadata,
        whole,
        image=name if len(scenes) > 1 else None,
        lossy=any(entry.compression in JPEG_CODECS for entry in image.directory_entries),
    )
