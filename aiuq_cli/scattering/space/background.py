"""Whether the background of a frame changes as noise does, even noise that is not white, or as a faint crowd does."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.binning import binned
from aiuq_cli.scattering.modes.appearance import less_mean_image
from aiuq_cli.scattering.space.glimpse import middle_value

HELD = 0.6  # of the pixels, or fewer, change if a codec holds them; a camera's noise of one count changes 0.72
SQUARE = 8  # pixels along each axis, over which a faint crowd adds up
SUDDEN = 0.7  # of its variance, or more, is new in each frame if it is noise; a crowd that can be fitted renews less

type Pairs = Iterable[tuple[Array, Array]]


class Jumps(NamedTuple):
    """Of the pixels that differ between the frames of some pairs."""

    share: float
    size: float  # the mean

    @classmethod
    def of(cls, pairs: Pairs, used: Array, stride: int) -> Jumps:
        some = np.s_[::stride, ::stride]
        sizes = np.abs([np.subtract(one[some], other[some], dtype=np.float32)[used[some]] for one, other in pairs])
        count = int(np.count_nonzero(sizes))
        return cls(count / max(sizes.size, 1), float(sizes.sum()) / max(count, 1))

    @property
    def are_held(self) -> bool:
        return self.share < HELD


def _is_new_in_each_frame(neighbours: Pairs, frames: Sequence[Array], used: Array) -> bool:
    steps = less_mean_image(binned(one, SQUARE) - binned(other, SQUARE) for one, other in neighbours)
    changes = less_mean_image(binned(frame, SQUARE) for frame in frames)
    inside = binned(used, SQUARE) == SQUARE**2
    near, far = (middle_value(one[:, inside] ** 2) / (1 - 1 / len(one)) for one in (steps, changes))
    return near / 2 > SUDDEN * far


def is_noise(neighbours: Sequence[tuple[Array, Array]], frames: Sequence[Array], used: Array) -> bool:
    """From pairs of neighbouring frames, and `frames` from across the video.

    A codec may hold noise for many frames. But a pixel that it then renews jumps at once, where a crowd's would creep.
    """
    far_apart = zip(frames, frames[len(frames) // 2 :], strict=False)
    near, far = (Jumps.of(pairs, used, 2) for pairs in (neighbours, far_apart))
    return (near.are_held and near.size**2 > SUDDEN * far.size**2) or _is_new_in_each_frame(neighbours, frames, used)
