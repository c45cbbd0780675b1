"""Parts of the frame that show no sample: margins left by registration, detector gaps, and a field stop's shadow.

Particles vanish at the edge of such a part within one pixel, which adds fast change at every q.
"""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.space.glimpse import Glimpse, grown, middle_value

MIN_MARGIN = 0.25  # of an edge of the frame
DARK_SHARE = 0.01  # of the pixels may be nearly black, if black is to mean that nothing was recorded
LEVELS = 4  # the most values that stuck pixels are looked for at
MIN_STEP = 6.0  # noise deviations from a field stop's shadow to the field
NOISE_SWING = 7.0  # noise deviations; the range of 32 frames of pure noise is about 4
LIVELIER = 1.05  # times the shadow's squared range, which even faint particles give the field
MIN_PICTURE = 0.15  # of the frame
MIN_FIELD = 0.3  # of the frame; a smaller bright patch is as likely a cell or a droplet
MAX_PENUMBRA = 0.25  # of the field's area


def black_margin(frame: Array) -> Array:
    """The zeros that reach an edge of the frame along a row or a column."""
    zero, margin = frame == 0, np.zeros(frame.shape, bool)
    for axis in (0, 1):
        margin |= np.logical_and.accumulate(zero, axis)
        margin |= np.flip(np.logical_and.accumulate(np.flip(zero, axis), axis), axis)
    return margin


def has_black_margins(frames: list[Array], used: Array) -> bool:
    """Whether zeros line an edge of some frame, although the picture itself is nowhere near black."""
    edges = ((0, slice(None)), (-1, slice(None)), (slice(None), 0), (slice(None), -1))

    def is_lined(frame: Array) -> bool:
        zeros = ((frame[edge] == 0) & used[edge] for edge in edges if not frame[edge].all())
        return any(zero.mean() > MIN_MARGIN for zero in zeros)

    lined = filter(is_lined, frames)
    if (frame := next(lined, None)) is None:
        return False
    picture = frame[used & ~black_margin(frame) & np.isfinite(frame)]
    if picture.size < MIN_PICTURE * frame.size:
        return False
    return bool(np.mean(picture <= 0.1 * middle_value(picture)) < DARK_SHARE)


def stuck_pixels(glimpse: Glimpse) -> Array:
    """Pixels that never change, among neighbours that seldom have their value.

    A saturated particle and a clipped background never change either, but the pixels beside them mostly match.
    """
    still, stuck = (glimpse.swing == 0) & glimpse.used, np.zeros(glimpse.shape, bool)
    if not still.any():
        return stuck
    values, counts = np.unique(glimpse.darkest[still], return_counts=True)
    live = glimpse.used & ~still
    for value in values[np.argsort(-counts)[:LEVELS]]:
        part = still & (glimpse.darkest == value)
        padded = np.pad(part, 1)
        rim = np.flatnonzero(live & (padded[2:, 1:-1] | padded[:-2, 1:-1] | padded[1:-1, 2:] | padded[1:-1, :-2]))
        if len(rim) and middle_value(glimpse.swing.flat[rim]) > 4 * glimpse.quantum:
            matching = np.mean([frame.flat[rim] == value for frame in glimpse.few(8)])
            stuck |= part & (matching < 0.4)
    return stuck


def field_stop(glimpse: Glimpse) -> Array | None:
    """The dark, still surround of a lit field that has a sharp, still edge and the sample inside it."""
    (height, width), darkest, noise = glimpse.shape, glimpse.darkest, glimpse.noise
    side = max(3, min(height, width) // 24)
    corners = [(y, x) for y in (slice(side), slice(-side, None)) for x in (slice(side), slice(-side, None))]
    lit = middle_value(darkest[height // 4 : -height // 4 : 2, width // 4 : -width // 4 : 2])
    shaded = [
        corner
        for corner in corners
        if lit - middle_value(darkest[corner]) > MIN_STEP * noise and glimpse.used[corner].all()
    ]
    if len(shaded) < 2:
        return None
    dark = max(middle_value(darkest[corner]) for corner in shaded)
    rough = (darkest[::2, ::2] - np.float32(dark)) / (lit - dark)
    if np.count_nonzero((rough > 0.25) & (rough < 0.6)) > MAX_PENUMBRA * np.count_nonzero(rough > 0.6):
        return None  # the light only falls off, and scipy takes longer to import than a small fit does to run
    from scipy.ndimage import binary_fill_holes, uniform_filter

    level = (uniform_filter(darkest.astype(np.float32), 3) - dark) / (lit - dark)
    field, shadow = binary_fill_holes(level > 0.7), ~binary_fill_holes(level > 0.15) & glimpse.used
    penumbra = ~field & ~shadow & glimpse.used
    if field.mean() < MIN_FIELD or not shadow.any() or penumbra.sum() > MAX_PENUMBRA * field.sum():
        return None
    inside = ~grown(~field, side) & glimpse.used
    power = glimpse.swing.astype(float) ** 2
    quiet = np.mean(glimpse.swing[shadow] > NOISE_SWING * noise + 0.1 * np.sqrt(power[field].mean())) < 0.02
    edge_is_still = inside.any() and power[~inside & ~shadow & glimpse.used].mean() < 1.5 * power[inside].mean()
    holds_sample = power[field].mean() > LIVELIER * power[shadow].mean()
    return ~field & glimpse.used if quiet and edge_is_still and holds_sample else None
