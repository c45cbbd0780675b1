"""Burnt-in clocks and frame counters. Their pixels switch between ink and paper, and their strokes have sharp edges."""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.space.glimpse import Glimpse, grown

MIN_CONTRAST = 12.0  # noise deviations
MIN_SHOWINGS = 3  # frames of the glimpse in which a pixel must be on, and as many off
MIN_PIXELS = 8  # that switch, in one text
EVEN_INK = 0.12  # of the contrast: how much ink may vary, which a codec makes it do
SHARP = 0.6  # of the contrast, between a stroke and the pixel beside it
MARGINAL = 0.25  # of the frame: text is written this near an edge
MAX_TEXTS = 3
MAX_HEIGHT = 0.2  # of the frame


def _two_valued(glimpse: Glimpse) -> Array:
    """The flat places of pixels that are often in the top third of a wide range, often in the bottom, never between."""
    swing, kind = glimpse.swing, glimpse.darkest.dtype
    low, high = ((glimpse.darkest + thirds / 3 * swing).astype(kind) for thirds in (1, 2))
    below, above = np.zeros((2, *swing.shape), np.uint8)
    for frame in glimpse.frames:
        below += (frame <= low).view(np.uint8)
        above += (frame > high).view(np.uint8)
    wide = swing > max(MIN_CONTRAST * (glimpse.noise + glimpse.quantum), 0.1 * swing.max())
    return np.flatnonzero(wide & (below + above == len(glimpse.frames)) & (np.minimum(below, above) >= MIN_SHOWINGS))


def _switching(glimpse: Glimpse) -> tuple[Array, Array]:
    """The flat places of pixels in strokes that have an even level of ink or none, with sharp edges, and that level."""
    where, width = _two_valued(glimpse), glimpse.shape[1]
    swing = glimpse.swing.take(where)
    middle = glimpse.darkest.take(where) + swing / 2
    values = np.array([frame.take(where) for frame in glimpse.frames], np.float32)
    sides = [np.clip(where + step, 0, glimpse.used.size - 1) for step in (1, -1, width, -width)]
    beside = np.array([[frame.take(side) for side in sides] for frame in glimpse.frames], np.float32)
    contrast: Array = beside - values[:, None]
    edges = np.abs(contrast).max(axis=1) > SHARP * swing
    ink = np.full(len(where), np.nan)
    for sign in (-1, 1):  # white ink last, because it is commoner and wins where the paper is even too
        level, on = middle + sign * swing / 2, sign * (values - middle) > 0
        even = np.where(on, np.abs(values - level), 0).max(axis=0, initial=0) < EVEN_INK * swing
        ink = np.where(even & ((edges & on).sum(axis=0) > on.sum(axis=0) / 2), level, ink)
    where, ink = where[~np.isnan(ink)], ink[~np.isnan(ink)]
    around = (np.arange(-1, 2)[:, None] * width + np.arange(-1, 2)).ravel()
    in_stroke = np.isin(where[:, None] + around, where, kind="table").sum(axis=1) >= 3
    return where[in_stroke], ink[in_stroke]


def _whole_line(glimpse: Glimpse, rows: slice, columns: slice, ink: float, contrast: float) -> slice:
    """The columns of a text, with the digits beside it that change too seldom to be seen switching."""
    inked = np.zeros(glimpse.shape[1], bool)
    for frame in glimpse.frames:
        inked |= (np.abs(frame[rows].astype(np.float32) - ink) < EVEN_INK * contrast).any(axis=0)
    inked[columns] = True
    places = np.flatnonzero(inked)
    words = np.split(places, 1 + np.flatnonzero(np.diff(places) > 2 * (rows.stop - rows.start)))
    line = next(word for word in words if word[0] <= columns.start <= word[-1])
    return slice(line[0], line[-1] + 1)


def burnt_in_text(glimpse: Glimpse) -> tuple[Array | None, int]:
    """The boxes round texts that change, and the number of pixels that switch like text."""
    where, inks = _switching(glimpse)
    if len(where) < MIN_PIXELS:
        return None, len(where)
    from scipy.ndimage import find_objects, label

    (height, width), switching = glimpse.shape, np.zeros(glimpse.shape, bool)
    switching.flat[where] = True
    groups, _ = label(grown(switching, max(4, min(height, width) / 50)))
    boxes, texts = np.zeros(glimpse.shape, bool), 0
    for number, (rows, columns) in enumerate(find_objects(groups * switching), 1):
        if np.count_nonzero(members := groups.flat[where] == number) < MIN_PIXELS:
            continue
        nearest_edge = min(rows.start / height, 1 - rows.stop / height, columns.start / width, 1 - columns.stop / width)
        texts += 1
        if texts > MAX_TEXTS or nearest_edge > MARGINAL or rows.stop - rows.start > MAX_HEIGHT * height:
            return None, len(where)  # the sample itself is two-valued, as saturated or thresholded particles are
        contrast = np.median(glimpse.swing.flat[where[members]])
        boxes[rows, _whole_line(glimpse, rows, columns, np.median(inks[members]), contrast)] = True
    boxes = grown(boxes, 2)
    return boxes if texts and glimpse.moving_tiles(glimpse.used & ~boxes).any() else None, len(where)


def with_paper(boxes: Array, stuck: Array) -> Array:
    """The boxes, with the unchanging pixels that touch them: a text's backing, and its digits that never change."""
    from scipy.ndimage import binary_propagation

    return binary_propagation(boxes, mask=boxes | stuck)
