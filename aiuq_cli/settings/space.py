"""The settings that divide the frame: into a user's regions, or into the tiles of a map."""

from typing import Annotated, NamedTuple

from pydantic import PlainSerializer, PlainValidator

from aiuq_cli.settings import fields as f
from aiuq_cli.settings import units
from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.fields import option


class TileSide(NamedTuple):
    size: float
    unit: str  # px, which are the file's own, or um

    def __str__(self) -> str:
        return f"{self.size:.12g}{self.unit}"


def _tile_side(value: object) -> TileSide:
    if (pixels := str(value).strip().casefold().removesuffix("px").strip()).isdecimal():
        return TileSide(int(pixels), "px")
    try:
        return TileSide(units.LENGTH.parse(value), "um")
    except ValueError:
        raise ValueError(f"{value!r} is neither a number of pixels, such as 64, nor a length, such as 20um.") from None


class Regions(Settings):
    """Regions"""

    regions: f.Location | None = option(
        None, "FILE", "Also fit each label of this image, or each ImageJ ROI of this .roi or .zip."
    )


class Tiles(Settings):
    """Map"""

    tile: Annotated[TileSide, PlainValidator(_tile_side), PlainSerializer(str)] | None = option(
        None, "SIDE", "Of a tile, in pixels or as a length (default: chosen from the signal)."
    )
