"""`aiuq map`: the model's parameters and the flow on overlapping tiles."""

import io
from collections.abc import Sequence

import numpy as np

from aiuq_cli.analyses.fit import fit_video, model_of
from aiuq_cli.analyses.registry import on_video
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline.estimation import DefaultFit
from aiuq_cli.pipeline.load import thumbnail_step
from aiuq_cli.pipeline.patches import LAGS, Measurement, Patches
from aiuq_cli.pipeline.properties import require_calibration
from aiuq_cli.pipeline.stages import Pipeline
from aiuq_cli.results.estimate import Band
from aiuq_cli.results.map import IMAGE, MapResult
from aiuq_cli.results.part import Record, plain
from aiuq_cli.scattering.space.patches import MIN_SIDE, Tiling, choose_tile, least_slope
from aiuq_cli.scattering.space.uniformity import uniformity_of
from aiuq_cli.settings.estimation import Material
from aiuq_cli.settings.schema import MapSettings
from aiuq_cli.settings.space import Tiles, TileSide
from aiuq_cli.support.errors import FitError, UsageError

MAX_TILES = 2500


def _given_tiling(given: TileSide, pipeline: Pipeline) -> Tiling:
    scale, (height, width) = pipeline.scale, pipeline.video.shape
    if given.unit == "um" and not scale.pixel_um:
        raise UsageError("--tile as a length needs the pixel size. Give --pixel-size, or a number of pixels.")
    side = round(given.size / (scale.length if given.unit == "um" else scale.binning))
    if not MIN_SIDE <= side <= min(height, width):
        binned = " binned" * (scale.binning > 1)
        raise UsageError(
            f"--tile {given} is {side}{binned} pixels. It must be from {MIN_SIDE} to {min(height, width)}."
        )
    tiling = Tiling.of((height, width), side)
    if (count := int(np.prod(tiling.shape))) > MAX_TILES:
        raise UsageError(
            f"--tile {given} makes {count:,} tiles, and the limit is {MAX_TILES:,}. Raise it, or use --roi."
        )
    return tiling


def _layers(tiles: Sequence[Measurement | str], shape: tuple[int, int]) -> Record:
    """For each quantity, its estimates and bounds as rows of tiles. A free curve has its MSD at the first lag."""

    def quantities(tile: Measurement) -> Record:
        msd, model = tile.record["msd"], tile.model
        first = {end: msd[end][0] for end in Band._fields} | {"unit": msd["unit"]}
        return ({} if model.roughness is None else {"msd": first}) | tile.record["parameters"]

    found = [quantities(tile) if isinstance(tile, Measurement) else {} for tile in tiles]
    units = {name: value["unit"] for tile in found for name, value in tile.items()}

    def rows(name: str, end: str) -> Array:
        return np.array([tile.get(name, {}).get(end) for tile in found], float).reshape(shape)

    return {name: {end: rows(name, end) for end in Band._fields} | {"unit": unit} for name, unit in units.items()}


def _uniformity(tiles: Sequence[Measurement | str], correlation: Array, pipeline: Pipeline) -> Record | None:
    """Of the MSD, at the lag where the tiles know it best."""
    fitted = {number: tile for number, tile in enumerate(tiles) if isinstance(tile, Measurement)}
    if len(fitted) < 2:
        return None
    values, errors = np.array([tile.log_msd(LAGS) for tile in fitted.values()]).transpose(1, 2, 0)
    best, dof = np.median(errors, axis=1).round(6).argmin(), min(tile.fit.dof for tile in fitted.values())
    found = uniformity_of(values[best], errors[best], correlation[np.ix_(*[list(fitted)] * 2)], dof)
    return found._asdict() | {"uniform": found.uniform, "lag": LAGS[best] * pipeline.scale.time}


def _map(whole: DefaultFit, settings: MapSettings) -> Record:
    pipeline, video, scale = whole.pipeline, whole.pipeline.video, whole.pipeline.scale
    given = settings.tile and _given_tiling(settings.tile, pipeline)
    patches = Patches(whole, settings)
    tiling = given or Tiling.of(video.shape, choose_tile(patches.glance, video.shape))
    tiles = patches.measure(tiling.patches(), tiled=True)
    if not any(isinstance(tile, Measurement) for tile in tiles):
        raise FitError(f"No tile of {tiling.side} pixels holds enough signal for a fit. Give a larger --tile.")
    pixel = scale.length / scale.binning * np.array([1, video.calibration.aspect])  # of the file: width and height
    step = thumbnail_step(video)
    geometry = {
        "x": (video.roi.x + scale.binning * (tiling.lefts + tiling.side / 2)) * pixel[0],
        "y": (video.roi.y + scale.binning * (tiling.tops + tiling.side / 2)) * pixel[1],
        "tile": tiling.side * scale.binning * pixel,
        "thumbnail_pixel": step * pixel,
        "unit": scale.length_unit,
    }
    uniformity = _uniformity(tiles, tiling.correlation(least_slope(patches.glance)), pipeline)
    return plain({"map": geometry | _layers(tiles, tiling.shape), "uniformity": uniformity})


def _ome_tiff(result: MapResult) -> bytes:
    """A pixel for each tile, and three channels for each quantity: its estimate and its two bounds."""
    import tifffile

    tiles, content = result.map, io.BytesIO()
    channels = {
        " ".join(filter(None, (name, end * (end != "estimate"), layer.unit and f"({layer.unit})"))): values
        for name, layer in tiles.layers.items()
        for end, values in layer.band._asdict().items()
    }
    (width, height), unit = tiles.spacing, {"um": "µm", "px": "pixel"}[tiles.unit]
    corner = {"PositionX": tiles.x[0] - width / 2, "PositionY": tiles.y[0] - height / 2}
    plane = {
        key + end: [value] * len(channels)
        for key in corner
        for end, value in (("", float(corner[key])), ("Unit", unit))
    }
    stated: Record = {"axes": "CYX", "Channel": {"Name": list(channels)}, "Plane": plane, "UUID": None}
    stated |= {"PhysicalSizeX": width, "PhysicalSizeXUnit": unit, "PhysicalSizeY": height, "PhysicalSizeYUnit": unit}
    per_unit = 1e4 if tiles.unit == "um" else 1.0  # plain ImageJ reads the tags, which count in centimetres
    tifffile.imwrite(
        content,
        np.array(list(channels.values()), np.float32),
        ome=True,
        photometric="minisblack",
        resolution=(per_unit / width, per_unit / height),
        resolutionunit="CENTIMETER" if tiles.unit == "um" else "NONE",
        metadata=stated,
    )
    return content.getvalue()


@on_video
def run(pipeline: Pipeline, settings: MapSettings) -> MapResult:
    require_calibration(settings, pipeline.scale)
    whole = DefaultFit(pipeline, settings, model_of(pipeline, settings))
    key = "map", settings.level, settings.record(Tiles, Material)
    found = whole.stage.then("places", dict, key, lambda: _map(whole, settings)).value
    fit = fit_video(pipeline, settings)
    recorded = fit.settings | settings.record(Tiles)
    result = MapResult.of(fit.record | found | {"command": "map", "settings": recorded})
    return result.attaching({**fit.attachments, IMAGE: _ome_tiff(result)})
