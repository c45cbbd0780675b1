"""Zeiss CZI, through Zeiss's pylibCZIrw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw import czi

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.schema import Selection
from aiuq_cli.video.stack import UNLABELLED, Metadata, Stack, check_size, choose_image


def _stated(root: ElementTree.Element, where: str, factor: float) -> float | None:
    text = root.findtext(f"Metadata/{where}")
    return float(text) * factor if text else None


def open_czi(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    """Scenes are stage positions, and may differ in size, so each is an image of its own."""
    file = resources.enter_context(czi.open_czi(str(path)))
    scenes = {str(number): (number, box) for number, box in file.scenes_bounding_rectangle.items()}
    wanted = selection.image if selection.position is None else str(selection.position)
    name, (scene, box) = choose_image(
        path, scenes or {"0": (None, file.total_bounding_rectangle)}, lambda item: f"Y{item[1].h} X{item[1].w}", wanted
    )
    spans = {label: range(*span) for label, span in file.total_bounding_box.items() if label not in "XYS"}
    sizes = [len(span) for span in spans.values()]
    check_size(path, (box.h, box.w), int(np.prod(sizes, dtype=object)))

    def planes(indices: Sequence[int]) -> Iterator[Array]:
        for index in indices:
            place = zip(spans.items(), np.unravel_index(index, sizes), strict=True)
            pixels = file.read(roi=box, plane={label: span[at] for (label, span), at in place}, scene=scene)
            yield pixels[..., 0] if pixels.shape[-1] == 1 else pixels[..., ::-1]  # stored as blue, green, red

    def metadata(indices: Array) -> Metadata:
        root, dimensions = ElementTree.fromstring(file.raw_metadata), "Information/Image/Dimensions"
        places = dict(zip(spans, np.unravel_index(indices, sizes), strict=True))
        offsets = np.array(root.findtext(f"Metadata/{dimensions}/T/Positions/List/Offsets", "").split(), float)
        return Metadata(
            "CZI metadata",
            _stated(root, "Scaling/Items/Distance[@Id='X']/Value", 1e6),
            _stated(root, "Scaling/Items/Distance[@Id='Y']/Value", 1e6),
            _stated(root, f"{dimensions}/T/Positions/Interval/Increment", 1),
            _stated(root, f"{dimensions}/Channels/Channel[{places['C'][0] + 1}]/ExposureTime", 1e-9),
            stamps_s=offsets[places["T"]] if len(offsets) >= len(spans["T"]) else None,
        )

    first = next(planes([0]))
    axes = tuple((label if label in "TZC" else UNLABELLED, len(span)) for label, span in spans.items())
    return Stack(
        "CZI", axes, first.shape, first.dtype, planes, (path,), metadata, image=name if len(scenes) > 1 else None
    )
