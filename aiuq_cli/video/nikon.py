"""Nikon ND2, through nd2."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import nd2
import numpy as np

from aiuq_cli.models.optics import Optics
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.video import Selection
from aiuq_cli.video.contrast import contrast_named
from aiuq_cli.video.stack import UNLABELLED, Metadata, Stack


def _nominal_interval_s(file: nd2.ND2File) -> float | None:
    loops = [loop for loop in file.experiment if loop.type == "TimeLoop"]
    return loops[0].parameters.periodMs / 1000 if loops else None


def _optics(file: nd2.ND2File, channel: nd2.structures.Channel) -> Optics:
    """NIS-Elements calls a camera behind a spinning disk wide field, and names the disk only in its description."""
    flags, emission_nm = channel.microscope.modalityFlags, channel.channel.emissionLambdaNm
    on_camera = "fluorescence" in flags and "camera" in flags
    modes = set(re.findall(r"Observation Mode: (\w+)", file.text_info.get("description", "")))
    on_camera_as = (modes.pop() if modes else "widefield") if on_camera and len(modes) < 2 else None
    return Optics(
        channel.microscope.objectiveNumericalAperture,
        emission_nm and emission_nm / 1000,
        contrast_named(*flags, on_camera_as),
    )


def open_nd2(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    """A stored frame holds all channels. nd2 fills a missing frame with zeros, which count as blank."""
    file = resources.enter_context(nd2.ND2File(path))
    sizes, lock = dict(file.sizes), threading.Lock()
    shape = tuple(sizes.pop(label) for label in "YXS" if label in sizes)
    channels = sizes.pop("C", 1)
    axes = (*((label if label in "TZP" else UNLABELLED, size) for label, size in sizes.items()), ("C", channels))

    def planes(indices: Sequence[int]) -> Iterator[Array]:
        for index in indices:
            with lock:
                frame = file.read_frame(index // channels)
            plane = frame.reshape(channels, *shape)[index % channels]
            yield (plane[..., ::-1] if file.is_rgb else plane).copy()  # a view would outlive its memory map

    def metadata(indices: Array) -> Metadata:
        channel = (file.metadata.channels or [])[indices[0] % channels]
        volume = channel.volume
        width, height = (
            size if known else None
            for size, known in zip(volume.axesCalibration[:2], volume.axesCalibrated, strict=False)
        )
        events = {event["Index"]: event for event in file.events() if "Index" in event}
        found = [events.get(index // channels, {}) for index in indices]
        stamps = np.array([event.get("Time [s]") for event in found], float)
        exposure_ms = found[0].get("Exposure Time [ms]") if channels == 1 else None
        exposure = float(exposure_ms) / 1000 if exposure_ms else None
        return Metadata(
            "ND2 metadata",
            width,
            height,
            _nominal_interval_s(file),
            exposure,
            stamps_s=stamps,
            optics=_optics(file, channel),
        )

    return Stack("ND2", axes, shape, file.dtype, planes, (path,), metadata)
