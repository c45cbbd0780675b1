"""Small videos of Gaussian spots whose motion may depend on where they are, which the simulator does not offer."""

import numpy as np


def beads(count=20, sigma2=2.0, width=1.5, peak=250.0, seed=0, start=None, shape=(60, 64), flow=None):
    """Light shaped (frame, y, x), in a box that wraps round. `flow` gives the velocities x + iy from the places."""
    (frames, size), rng = shape, np.random.default_rng(seed)
    place = (rng.uniform(0, size, (count, 2)) if start is None else np.array(start)) @ [1j, 1]
    paths = []
    for step in rng.normal(0, np.sqrt(sigma2 / 2), (frames, len(place), 2)) @ [1j, 1]:
        place = place + step + (flow(place) if flow else 0)
        paths.append([place.imag % size, place.real % size])
    distances = (np.arange(size) - np.swapaxes(paths, 0, 1)[..., None]).astype(np.float32)
    down, across = np.exp(-np.minimum(distances**2 / (2 * width**2), 30))
    return peak * down.transpose(0, 2, 1) @ across


def recorded(light):
    return (100 + light + np.random.default_rng(1).normal(0, 4, light.shape)).round().astype(np.uint16)


def side_by_side(left, right, shape=(120, 96), count=60):
    """Two liquids with these sigma2, which meet in the middle."""
    halves = [beads(count, sigma2, shape=shape, seed=seed) for seed, sigma2 in enumerate((left, right))]
    return recorded(np.where(np.arange(shape[1]) < shape[1] // 2, *halves))
