"""Interpolation by the cubic through the four nearest nodes."""

import numpy as np

from aiuq_cli.numerics.arrays import Array


def cubic_weights(nodes: Array, wanted: Array) -> tuple[Array, Array]:
    """The places of those rising `nodes` and their weights, by Lagrange's formula, each shaped (4, wanted)."""
    places = np.clip(np.searchsorted(nodes, wanted) - 2, 0, len(nodes) - 4) + np.arange(4)[:, None]
    others = [np.roll(nodes[places], shift, axis=0) for shift in (1, 2, 3)]
    return places, np.prod([(wanted - other) / (nodes[places] - other) for other in others], axis=0)
