"""Zeiss CZI, through czifile."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import czifile
import numpy as np

from aiuq_cli.models.optics import Optics
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.video import Selection
from aiuq_cli.video.contrast import contrast_named
from aiuq_cli.video.stack import UNLABELLED, Metadata, Stack, check_size, choose_image, describe_axes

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

    def metadata(indices: Array) -> Metadata:
        places = {
            label: spans[label].start + at for label, at in zip(spans, np.unravel_index(indices, sizes), strict=True)
        }
        stamps, channels = file.timestamps, list(image.channels.values())
        channel = channels[number] if (number := places.get("C", [0])[0]) < len(channels) else {}
        width, height = image.mpp or (None, None)
        times = places.get("T", 0 * indices)
        return Metadata(
            "CZI metadata",
            width,
            height,
            interval_s=image.coord_scales.get("T"),
            exposure_s=channel.get("ExposureTime", 0) * 1e-9 or None,
            stamps_s=stamps[times] if stamps is not None and len(stamps) > times.max() else None,
            optics=_optics(file, number),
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
