"""Leica LIF, through liffile."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import liffile
import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.video import Selection
from aiuq_cli.video.stack import UNLABELLED, Metadata, Stack, choose_image, describe_axes

LABELS = {"T": "T", "C": "C", "Z": "Z", "Y": "Z", "M": "P"}  # planes of an XZ scan are stacked along Y


def open_lif(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    file = resources.enter_context(liffile.LifFile(path))
    images = {image.path: image for image in file.images if isinstance(image, liffile.LifImage)}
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
        return Metadata("LIF metadata", width, height, step("T", 1), stamps_s=seconds)

    axes = tuple((LABELS.get(label, UNLABELLED), size) for label, size in sizes.items())
    shape = tuple(image.frames.frame_shape)
    whole = (path.stat().st_size - image.memory_block.offset) // (math.prod(shape) * image.dtype.itemsize)
    return Stack("LIF", axes, shape, image.dtype, planes, (path,), metadata, whole, image=name)
