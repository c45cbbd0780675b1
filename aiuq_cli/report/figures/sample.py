"""The figures of `aiuq sample`: those of a fit, and the chains."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.report.drawing import BLUE, Chart, colour_of
from aiuq_cli.report.figures import fit
from aiuq_cli.results.result import CHAINS, Result
from aiuq_cli.results.sample import SampleResult

SHOWN_PARAMETERS = 6
SHOWN_CHAINS = 4
POINTS = 1500


def _traces(draws: dict[str, Array]) -> Chart:
    caption = "The first chains after their warm-up, and the density of all."
    chart = Chart("chains", caption, len(draws), 2, len(draws) / 4, sharey="row", width_ratios=(4, 1))
    for trace, density, (name, values) in zip(chart.panels[::2], chart.panels[1::2], draws.items(), strict=True):
        for number, chain in enumerate(values[:SHOWN_CHAINS, :POINTS]):
            trace.line(range(len(chain)), chain, f"chain {number}", colour_of(number), linewidth=0.4, rasterized=True)
        counts, edges = np.histogram(values, 40, np.quantile(values, [0.001, 0.999]).tolist())
        density.axes.stairs(counts / counts.max(), edges, orientation="horizontal", fill=True, color=BLUE)
        density.keep("density", counts / counts.max(), (edges[1:] + edges[:-1]) / 2)
        density.axes.set_xticks([])
        trace.label("draw", name)
        density.label("density", name)
        density.axes.set_ylabel("")
    return chart


def _pairs(draws: dict[str, Array]) -> Chart:
    names, size = list(draws), len(draws) - 1
    caption = "The draws, pair by pair. A narrow ridge means that the data fix only a combination."
    chart = Chart("pairs", caption, size, size, size / 4, sharey="row")
    for panel in chart.panels:
        panel.axes.set_visible(False)
    for column, row in combinations(range(len(names)), 2):
        panel, (x, y) = chart.panels[(row - 1) * size + column], (draws[names[one]].ravel() for one in (column, row))
        every = -(-len(x) // POINTS)
        panel.points(x[::every], y[::every], "draws", alpha=0.3, markersize=1.2, rasterized=True)
        panel.label(names[column], names[row])
        panel.axes.set_visible(True)
        panel.axes.locator_params(nbins=2 if size > 2 else 4)
        panel.axes.tick_params(labelsize="x-small")
        panel.axes.tick_params("x", labelrotation=45 * (size > 2))
    return chart


def chain_figures(result: Result) -> Iterator[Chart]:
    if not (stored := result.attachment(CHAINS)):
        return
    import h5py

    with stored, h5py.File(stored) as file:
        arrays = [(name, values) for name, values in file["posterior"].items() if values.ndim == 2]
        draws = {name: values[()] for name, values in arrays[:SHOWN_PARAMETERS]}
    yield _traces(draws)
    if len(draws) > 1:
        yield _pairs(draws)


def figures(result: SampleResult) -> Iterator[Chart]:
    yield from fit.figures(result)
    yield from chain_figures(result)
