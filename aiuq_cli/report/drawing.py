"""The look that all figures share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.report.text import pretty

BLUE, ORANGE, GREY = "#1f6fb2", "#d9701a", "#999999"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a file's name may hold dollar signs
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "legend.frameon": False,
    "lines.markersize": 3.5,
    "svg.hashsalt": "aiuq",
}


class Drawn(NamedTuple):
    name: str
    caption: str
    figure: Figure


def new_figure(
    panels: int = 1, heights: Sequence[float] | None = None, share: bool = True
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(5.2, max(3.7, 1.1 * panels)), layout="constrained")
    return figure, list(figure.subplots(panels, sharex=share, squeeze=False, height_ratios=heights)[:, 0])


def numbers(values: Any) -> Array:
    """JSON's nulls become NaN."""
    return np.array(values, float)


def label(name: str, unit: str) -> str:
    return f"{name} ({pretty(unit)})" if unit else name


def log_axes(axes: Axes, x_label: str, y_label: str, x: bool = True, y: bool = True) -> None:
    """Ticks are plain numbers, with 2 and 5 labelled where the axis spans little."""
    axes.set(xlabel=x_label, ylabel=y_label)
    for wanted, set_scale, axis in ((x, axes.set_xscale, axes.xaxis), (y, axes.set_yscale, axes.yaxis)):
        if wanted and axis.get_data_interval()[1] > 0:
            set_scale("log")
            low, high = axis.get_view_interval()
            axis.set_major_formatter("{x:g}")
            minor = FuncFormatter(lambda value, _: f"{value:g}" * (f"{value:e}"[0] in "25"))
            axis.set_minor_formatter(minor if high < 80 * low else NullFormatter())


def band(axes: Axes, x: Any, curve: Mapping[str, Any], colour: str, name: str = "") -> None:
    axes.plot(x, numbers(curve["estimate"]), color=colour, label=name)
    axes.fill_between(x, numbers(curve["lower"]), numbers(curve["upper"]), color=colour, alpha=0.2, linewidth=0)


def error_bars(axes: Axes, x: Any, entry: Mapping[str, Any], colour: str) -> None:
    estimate, lower, upper = (numbers(entry[end]) for end in ("estimate", "lower", "upper"))
    axes.errorbar(
        x, estimate, np.nan_to_num([estimate - lower, upper - estimate]).clip(0), fmt="o", color=colour, linewidth=0.8
    )
