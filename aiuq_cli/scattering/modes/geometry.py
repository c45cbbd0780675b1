"""Where the modes of each ring lie in the plane of q, in radians per pixel width."""

from copy import replace

import numpy as np
from msgspec.structs import asdict

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.grid import Grid, window_kurtosis
from aiuq_cli.support.frozen import Frozen


class Geometry(Frozen):
    """A row for each ring, or for each sector where rings are cut by direction."""

    ring: Array  # the ring that each row is, or is a sector of
    edges: Array  # (row, 2)
    q2: Array  # the mean of q²
    q2_variance: Array
    direction: Array  # the mean angle of q, from +x toward +y
    direction_variance: Array
    radial_spread: Array  # the variance by which the window mixes wavevectors, along the row's own q
    spread: float  # the same, averaged over the axes of q
    kurtosis: float  # see window_kurtosis

    @classmethod
    def of(cls, grid: Grid, ring: Array, spread: tuple[float, float], window: Array) -> Geometry:
        def moments(values: Array) -> tuple[Array, Array]:
            mean = grid.ring_mean(values)
            return mean, grid.ring_mean((values - grid.per_mode(mean)) ** 2)

        radial = spread @ grid.ring_mean(np.array([grid.qx, grid.qy]) ** 2 / grid.q2)
        edges = grid.edges[ring[:, None] + [0, 1]]
        return cls(
            ring, edges, *moments(grid.q2), *moments(grid.direction), radial, sum(spread) / 2, window_kurtosis(window)
        )

    @property
    def q(self) -> Array:
        return np.sqrt(self.q2)

    @property
    def angular_variance(self) -> Array:
        """Of the directions that a sector and the window mix."""
        return self.direction_variance + (2 * self.spread - self.radial_spread) / self.q2

    def __getitem__(self, rows: slice) -> Geometry:
        return replace(self, **{name: value[rows] for name, value in asdict(self).items() if np.ndim(value)})
