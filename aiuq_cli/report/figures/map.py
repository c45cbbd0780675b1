"""The figures of `aiuq map`: each quantity over the first frame, and then those of the whole frame's fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import Rectangle

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.report.drawing import RAMP, Chart, label
from aiuq_cli.report.figures import fit
from aiuq_cli.report.text import pretty
from aiuq_cli.results.map import VELOCITIES, Layer, Map, MapResult
from aiuq_cli.results.result import THUMBNAIL

OPACITY = 0.5  # of the particles, which are drawn in white so that the cells keep the colour bar's colours


def _round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10 ** np.floor(np.log10(value))
    return float(max(digit for digit in (1, 2, 5) if digit * power <= value * (1 + 1e-9)) * power)


def _colour_scale(layer: Layer) -> Normalize:
    """At least as wide as a typical interval, so that chance does not pass for a pattern."""
    known = np.isfinite(layer.estimate)
    values, (lower, upper) = layer.estimate[known], (end[known] for end in layer.band[1:])
    bounds = [np.median(end[np.isfinite(end)]) for end in (lower, upper) if np.isfinite(end).any()]
    low, high = min([values.min(), *bounds]), max([values.max(), *bounds])
    return LogNorm(low, high) if low > 0 and high > 4 * low else Normalize(low, high)


def _arrows(axes: Axes, tiles: Map) -> bool:
    """Where the velocity is more than chance. The longest reaches the next tile."""
    along = [tiles.layers[name] for name in VELOCITIES]
    moves = np.hypot(*(2 * one.estimate / (one.upper - one.lower) for one in along)) > 1.5
    if not moves.any():
        return False
    (x, y), (u, v) = (at[moves] for at in np.meshgrid(tiles.x, tiles.y)), (one.estimate[moves] for one in along)
    fastest = np.hypot(u, v).max()
    style: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "pivot": "middle"}
    style |= {"color": "white", "edgecolor": "black"}
    arrows = axes.quiver(x, y, u, v, scale=fastest / (0.85 * min(tiles.spacing)), linewidth=0.5, width=0.009, **style)
    speed = _round_down(fastest)
    axes.quiverkey(arrows, 0.97, -0.045, speed, f"{speed:g} {pretty(along[0].unit)}", labelpos="W", color="black")
    return True


def _scale_bar(axes: Axes, width: float, unit: str) -> None:
    length = _round_down(width / 4)
    axes.add_patch(
        Rectangle((0, -0.052), length / width, 0.014, color="black", transform=axes.transAxes, clip_on=False)
    )
    axes.text(length / width + 0.02, -0.045, f"{length:g} {pretty(unit)}", va="center", transform=axes.transAxes)


def _layer_chart(tiles: Map, name: str, frame: Array | None, first: bool) -> Chart:
    layer, (dx, dy) = tiles.layers[name], tiles.spacing
    chart = Chart("map" if first else f"map_{name}", f"{name} in each tile, drawn as a cell round the tile's centre.")
    axes = chart.panel.axes
    width, height = np.array([tiles.x[-1], tiles.y[-1]]) + tiles.tile / 2
    if frame is not None:
        width, height = frame.shape[1::-1] * tiles.thumbnail_pixel
        contrast = np.abs(frame[..., 0] - np.median(frame[..., 0])) * frame[..., 1]
        particles = np.dstack([np.ones((*contrast.shape, 3)), OPACITY * contrast / (contrast.max() or 1)])
        axes.imshow(fit.tinted(frame), extent=(0, width, height, 0))
        axes.imshow(particles, extent=(0, width, height, 0), zorder=0.5)
    cells = (tiles.x[0] - dx / 2, tiles.x[-1] + dx / 2, tiles.y[-1] + dy / 2, tiles.y[0] - dy / 2)
    image = axes.imshow(layer.estimate, RAMP, _colour_scale(layer), extent=cells, interpolation="none")
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    bar = chart.colorbar(image, ax=axes, label=label(name, layer.unit), format="{x:g}")
    if isinstance(image.norm, LogNorm):
        bar.ax.yaxis.set_minor_formatter(lambda value, _: f"{value:g}" * (f"{value:e}"[0] in "25"))
    _scale_bar(axes, width, tiles.unit)
    chart.caption += " Arrows show the flow where it is more than chance." * _arrows(axes, tiles)
    chart.caption += " Tiles with too little signal are left clear." * bool(np.isnan(layer.estimate).any())
    for end, values in layer.band._asdict().items():
        chart.keep_image(name if end == "estimate" else f"{name}_{end}", tiles.x, tiles.y, values)
    return chart


def figures(result: MapResult) -> Iterator[Chart]:
    frame, layers = None, result.map.layers
    if file := result.attachment(THUMBNAIL):
        with file:
            frame = fit.unpacked_frame(file.read())
    names = [name for name, layer in layers.items() if name not in VELOCITIES and np.isfinite(layer.estimate).any()]
    for name in names:
        yield _layer_chart(result.map, name, frame, name == names[0])
    yield from fit.figures(result)
