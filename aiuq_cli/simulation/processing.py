"""What a camera does to a stream of frames before it stores them."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.scene import Scene


def stored(frames: Iterable[Array], scene: Scene) -> Iterator[Array]:
    """Averaged over the latest frames, then recursively, and rounded to counts."""
    latest, memory = deque[Array](maxlen=scene.running_mean), None
    for frame in frames:
        latest.append(frame)
        mean = np.mean(latest, axis=0) if len(latest) > 1 else frame
        memory = mean + scene.frame_memory * (memory - mean) if scene.frame_memory and memory is not None else mean
        yield np.rint(memory).astype(np.uint16)
