"""What one TIFF page needs beyond decoding, whether it is part of a stack or a file of its own."""

from typing import Any

import numpy as np

from aiuq_cli.numerics.arrays import Array

LOSSY_COMPRESSIONS = (6, 7, 22610, 33003, 33005, 33007, 34892, 34934)  # the forms of JPEG that are lossy in practice
MAX_SMOOTH_STEP = 0.03  # of full scale, between neighbouring colours; a colour scale of 256 takes about 0.01


def is_whole(page: Any) -> bool:
    """Whether the file holds all of the page's data. Some decoders fill the rest with zeros."""
    offsets, counts = page.dataoffsets, page.databytecounts
    if not len(offsets) == len(counts) > 0:
        return False
    return min(counts) > 0 and max(map(sum, zip(offsets, counts, strict=True))) <= page.parent.filehandle.size


def needs_palette(page: Any) -> bool:
    """Whether stored values are mere indices. Under ImageJ's tables and smooth colour scales they are the data."""
    if page.photometric != 3 or page.colormap is None or page.parent.is_imagej:
        return False
    palette = page.colormap.astype(float)
    used = palette[:, : 1 + np.flatnonzero(palette.any(axis=0)).max(initial=1)]
    steps = np.abs(np.diff(used)).max(axis=0)
    if (palette == palette[0]).all():
        return bool(np.ptp(np.diff(used[0])) > 0)
    return bool(np.median(steps) > MAX_SMOOTH_STEP * palette.max())


def palette_brightness(page: Any, indices: Array) -> Array:
    """The mean of each pixel's red, green and blue, in 16 bits."""
    return page.colormap.mean(axis=0).round().astype(np.uint16)[indices]
