"""The result of `aiuq map`."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.results.estimate import Band
from aiuq_cli.results.fit import FitResult
from aiuq_cli.results.part import Part
from aiuq_cli.results.tables import Column, Table

IMAGE = "map.ome.tif"
VELOCITIES = ("velocity_x", "velocity_y")


class Layer(Part):
    """One quantity over the tiles. The arrays are shaped (y, x), with NaN where a tile has no value."""

    estimate: Array
    lower: Array
    upper: Array
    unit: str

    @property
    def band(self) -> Band:
        return Band(self.estimate, self.lower, self.upper)


class Map(Part):
    x: Array  # the tiles' centres, from the corner of the whole frame
    y: Array
    tile: Array  # its width and height
    thumbnail_pixel: Array  # the same for a pixel of the stored frame
    unit: str

    @property
    def layers(self) -> dict[str, Layer]:
        """By name. The first is the main one."""
        return {name: Layer.of(value) for name, value in self.record.items() if isinstance(value, dict)}

    @property
    def spacing(self) -> tuple[float, float]:
        """From one tile's centre to the next, along x and y."""
        x, y = (
            np.ptp(at) / (len(at) - 1) if len(at) > 1 else side
            for at, side in zip((self.x, self.y), self.tile, strict=True)
        )
        return float(x), float(y)


class Uniformity(Part):
    """A test that every tile has the same MSD at one lag."""

    uniform: bool
    p_value: float
    spread: float  # the standard deviation of the log of the MSD between tiles, beyond chance
    lag: float


class MapResult(FitResult, command="map"):
    """Its parameters and curves are those of the whole frame."""

    pictured: ClassVar[bool] = True

    map: Map
    uniformity: Uniformity | None  # None with fewer than two tiles

    def _range_table(self) -> Table:
        layers = {name: layer for name, layer in self.map.layers.items() if np.isfinite(layer.estimate).any()}
        columns = [Column("quantity", list(layers), title="over the tiles")]
        for title, share in (("lowest", 0), ("median", 0.5), ("highest", 1)):
            cells = []
            for layer in layers.values():
                order = np.argsort(layer.estimate, axis=None)[: np.isfinite(layer.estimate).sum()]
                place = order[[round(share * (len(order) - 1))]]
                cells += Band(*(end.ravel()[place] for end in layer.band)).estimates()
            columns.append(Column(title, cells))
        return Table("range", [*columns, Column("unit", [layer.unit for layer in layers.values()])])

    def tables(self) -> Iterator[Table]:
        tiles = self.map
        columns = [
            Column(name, at.ravel(), tiles.unit) for name, at in zip("xy", np.meshgrid(tiles.x, tiles.y), strict=True)
        ]
        columns += [Column(name, Band(*map(np.ravel, one.band)), one.unit) for name, one in tiles.layers.items()]
        yield Table("map", columns, saved=True, shown=False)
        yield from super().tables()
        yield self._range_table()

    def facts(self) -> Iterator[str]:
        tiles = self.map
        empty = int(np.isnan(tiles.layers[VELOCITIES[0]].estimate).sum())
        yield (
            f"The map has {len(tiles.x)} × {len(tiles.y)} overlapping tiles of {tiles.tile[0]:.3g} {tiles.unit}"
            + (f", of which {empty} hold too little signal." if empty else ".")
        )
        if (test := self.uniformity) and test.uniform:
            yield f"The sample is uniform within chance (p = {test.p_value:.2g})."
        elif test:
            chance = f"p = {test.p_value:.1g}" if test.p_value > 1e-6 else "p < 1e-6"
            size = f"{test.spread:.0%}" if test.spread < 0.3 else f"a factor of {np.exp(test.spread):.2g}"
            yield f"The sample is not uniform ({chance}): the MSD varies between tiles by {size}."
        yield from super().facts()
