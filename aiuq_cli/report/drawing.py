"""The look that all figures share. A chart keeps the numbers that are drawn on it, for the CSV file beside it."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, NullFormatter
from numpy.typing import ArrayLike

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.report.text import pretty
from aiuq_cli.results.estimate import Band
from aiuq_cli.results.tables import Column, Table
from aiuq_cli.settings.schema import Figures

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#999999"  # Okabe and Ito's, for the colour-blind
COLOURS = (BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c564b", "#7f7f7f", "#9467bd")
RAMP = ListedColormap(matplotlib.colormaps["viridis"](np.linspace(0, 0.9, 256)))  # its yellow is too pale for lines
ASPECT = 0.72  # the height of a figure over its width
UNNAMED = r"(_child\d+|_container\d+|_nolegend_|None)?"  # the labels that Matplotlib makes up
UM_PER_INCH = 25400
TEXT_AS_TEXT: dict[Any, Any] = {"svg.fonttype": "none", "pdf.fonttype": 42, "ps.fonttype": 42}  # so it can be edited


@contextmanager
def styled(settings: Figures) -> Iterator[None]:
    """Charts are made within this."""
    width = settings.figure_width / UM_PER_INCH
    font = settings.font_size or float(np.clip(round(2 * width), 7, 10))
    style: dict[Any, Any] = {
        "figure.figsize": (width, ASPECT * width),
        "font.size": font,
        "text.parse_math": False,  # a file's name may hold dollar signs
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=COLOURS),
        "legend.frameon": False,
        "lines.markersize": 0.35 * font,
        "lines.linewidth": 0.14 * font,
    }
    with matplotlib.rc_context(style):
        yield


def label(name: str, unit: str) -> str:
    return f"{name} ({pretty(unit)})" if unit else name


def colour_of(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def spans_decades(values: ArrayLike) -> bool:
    """Whether a logarithmic axis suits these values."""
    known = np.array(values, float)
    known = known[np.isfinite(known)]
    return bool(len(known) and known.min() > 0 and known.max() > 20 * known.min())


class _Series(NamedTuple):
    name: str
    x: Array
    y: Band


class Panel:
    """A pair of axes. `name` says what a curve is, in the CSV file and in the legend if there is one."""

    def __init__(self, axes: Axes) -> None:
        self.axes, self.series, self.names = axes, list[_Series](), ("", "")

    def keep(self, name: str, x: ArrayLike, y: ArrayLike | Band) -> Band:
        """For the CSV file. Whatever is drawn straight on the axes must be passed here too."""
        if not isinstance(y, Band):
            values = np.array(y, float)
            y = Band(values, *np.full((2, *values.shape), np.nan))
        self.series.append(_Series(name, np.asarray(x), y))
        return y

    def line(self, x: ArrayLike, y: ArrayLike | Band, name: str, colour: Any = BLUE, **style: Any) -> None:
        """With its band shaded, if it has one."""
        kept = self.keep(name, x, y)
        style.setdefault("label", name)
        self.axes.plot(x, kept.estimate, color=colour, **style)
        if isinstance(y, Band):
            self.axes.fill_between(x, y.lower, y.upper, color=colour, alpha=0.2, linewidth=0)

    def points(self, x: ArrayLike, y: ArrayLike | Band, name: str, colour: Any = BLUE, **style: Any) -> None:
        """With error bars, if it is a band."""
        style.setdefault("label", name)
        self.draw_points(x, self.keep(name, x, y), colour, **style)

    def draw_points(self, x: ArrayLike, y: Band, colour: Any, size: float = 1, **style: Any) -> None:
        """Without keeping them."""
        errors = np.nan_to_num([y.estimate - y.lower, y.upper - y.estimate]).clip(0)
        usual = {"fmt": "o", "elinewidth": 0.8, "markersize": size * matplotlib.rcParams["lines.markersize"]}
        self.axes.errorbar(x, y.estimate, errors if errors.any() else None, color=colour, **usual | style)

    def level(self, y: float) -> None:
        self.axes.axhline(y, color=GREY, linewidth=0.8, zorder=0)

    def label(self, x: str, y: str, log_x: bool = False, log_y: bool = False) -> None:
        """After drawing. Ticks of a logarithmic axis are plain numbers, with 2 and 5 labelled where it spans little."""
        axes, self.names = self.axes, (x, y)
        axes.set(xlabel=x, ylabel=y)
        for wanted, set_scale, axis in ((log_x, axes.set_xscale, axes.xaxis), (log_y, axes.set_yscale, axes.yaxis)):
            if wanted and axis.get_data_interval()[1] > 0:
                set_scale("log")
                low, high = axis.get_view_interval()
                digits = "123456789" if high < 4 * low else "25"
                minor = FuncFormatter(lambda value, _, digits=digits: f"{value:g}" * (f"{value:e}"[0] in digits))
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(minor if high < 80 * low else NullFormatter())
        if len(axes.get_shared_x_axes().get_siblings(axes)) > 1:
            axes.label_outer()

    def legend(self, **style: Any) -> None:
        """Labels are passed by hand, since Matplotlib would leave out those that start with an underscore."""
        drawn: list[Any] = [*self.axes.lines, *self.axes.containers, *self.axes.collections]
        named = [one for one in drawn if not re.fullmatch(UNNAMED, str(one.get_label()))]
        self.axes.legend(named, [str(one.get_label()) for one in named], **style)


class Chart(Figure):
    """A figure with a name for its files, a caption and a table of its numbers."""

    def __init__(self, name: str, caption: str, rows: int = 1, columns: int = 1, tall: float = 1, **grid: Any) -> None:
        """`tall` stretches its height, and `grid` goes to `subplots`. Panels in a column share their x axis."""
        width, height = matplotlib.rcParams["figure.figsize"]
        super().__init__(figsize=(width, height * max(tall, 1)), layout="constrained")
        self.name, self.caption = name, caption
        grid.setdefault("sharex", "col")
        self.panels = list(map(Panel, self.subplots(rows, columns, squeeze=False, **grid).flat))
        self._images: dict[str, Array] = {}
        self._style = {key: matplotlib.rcParams[key] for key in ("font.size", "text.parse_math")}

    @property
    def panel(self) -> Panel:
        return self.panels[0]

    def colour_bar(self, values: ArrayLike, name: str, log: bool = False) -> list[Any]:
        """Draws a bar, and gives the colour of each value."""
        known = np.array(values, float)
        scale = ScalarMappable((LogNorm if log else Normalize)(known.min(), known.max()), RAMP)
        bar = self.colorbar(scale, ax=[panel.axes for panel in self.panels], label=name, format="{x:g}")
        if log:
            bar.ax.yaxis.set_minor_formatter(lambda value, _: f"{value:g}" * (f"{value:e}"[0] in "25"))
        return list(scale.to_rgba(known))

    def keep_image(self, name: str, x: ArrayLike, y: ArrayLike, values: Array, axes: Sequence[str] = "xy") -> None:
        """For the CSV file: values shaped (y, x). All the images of a chart have one grid."""
        self._images |= dict(zip(axes, (grid.ravel() for grid in np.meshgrid(x, y)), strict=True))
        self._images[name] = values.ravel()

    def table(self) -> Table:
        """A row for each point or pixel that is drawn."""
        if self._images:
            return Table(self.name, [Column(name, values) for name, values in self._images.items()])
        series = [(panel.names, one) for panel in self.panels for one in panel.series]

        def repeated(words: Sequence[str]) -> list[str]:
            return [word for word, (_, one) in zip(words, series, strict=True) for _ in one.x]

        columns = [
            Column("curve", repeated([one.name for _, one in series])),
            Column("x_axis", repeated([names[0] for names, _ in series])),
            Column("x", [x for _, one in series for x in one.x.tolist()]),
            Column("y_axis", repeated([names[1] for names, _ in series])),
            Column("y", Band(*np.hstack([np.empty((3, 0)), *(one.y for _, one in series)]))),
        ]
        return Table(self.name, columns)

    def savefig(self, fname: Any, *, editable: bool = True, **options: Any) -> None:
        """Text that is not `editable` becomes outlines, which look the same in every browser."""
        options.setdefault("dpi", 300)
        style: Any = self._style | {"svg.hashsalt": "aiuq"} | (TEXT_AS_TEXT if editable else {})
        with matplotlib.rc_context(style), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
            super().savefig(fname, **options)

    def rendered(self, format: str, **options: Any) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format=format, **options)
        return content.getvalue()

    def _repr_png_(self) -> bytes:
        """So that a notebook shows it, with no call of pyplot."""
        return self.rendered("png", dpi=110)
