"""The figures of `aiuq calibrate`."""

from collections.abc import Iterator, Sequence

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.report.drawing import BLUE, GREY, ORANGE, Chart, Panel, colour_of, label
from aiuq_cli.report.figures.sample import chain_figures
from aiuq_cli.results.calibrate import CalibrateResult, Data, Sobol

SHOWN = 6  # outputs, or sources in one map


def _by_source(panel: Panel, data: Data, x: Array, y: Array) -> None:
    source = np.array(data.source)
    for one in np.unique(source):
        name, colour = (f"source {one + 1}", colour_of(one + 2)) if source.any() else ("data", "black")
        panel.points(x[source == one], y[source == one], name, colour, label="", markeredgewidth=0)


def _curve(result: CalibrateResult, output: str, along: str) -> Chart:
    data, order = result.data, np.argsort(result.prediction.inputs[along])
    x, observed, grid = data.inputs[along], data.observed[output], result.prediction.inputs[along][order]
    bands = {kind: band.at(order) for kind, band in result.prediction.outputs[output].items()}
    caption = f"The data and the fit, with {100 * result.level:g} % bands."
    chart = Chart(f"fit_{output}", caption, rows=2, height_ratios=(3, 1))
    top, bottom = chart.panels
    _, lower, upper = top.keep("new observations", grid, bands["observation"])
    top.axes.fill_between(grid, lower, upper, color=GREY, alpha=0.25, linewidth=0, label="new observations")
    top.line(grid, bands["model"], "model", BLUE)
    if "reality" in bands:
        top.line(grid, bands["reality"], "with discrepancy", ORANGE)
    _by_source(top, data, x, observed)
    _by_source(bottom, data, x, observed - data.fitted[output])
    bottom.level(0)
    wide_x, wide_y = (
        0 < np.nanmin(values) < np.nanmax(values) / 100 and not result.settings["ode"] for values in (x, observed)
    )
    top.label(label(along, data.units[along]), label(output, data.units[output]), log_y=wide_x and wide_y)
    bottom.label(label(along, data.units[along]), "residual", log_x=wide_x)
    top.legend()
    return chart


def _agreement(data: Data, output: str) -> Chart:
    chart, middle = Chart(f"fit_{output}", "The data against the fitted model."), float(np.nanmean(data.fitted[output]))
    _by_source(chart.panel, data, data.fitted[output], data.observed[output])
    chart.panel.axes.axline((middle, middle), slope=1, color=GREY, zorder=0)
    chart.panel.label("model", label(output, data.units[output]))
    return chart


def _maps(data: Data, output: str) -> Chart:
    (x, y), source, observed = data.inputs.values(), np.array(data.source), data.observed[output]
    count, title = min(source.max() + 1, SHOWN), label(output, data.units[output])
    caption = "Maps of each source, with {} across and {} upward.".format(*data.inputs)
    bare = {"xticks": [], "yticks": [], "aspect": 1}
    chart = Chart(f"map_{output}", caption, 2, count, sharex=True, sharey=True, subplot_kw=bare)
    for row, (name, values) in enumerate({"data": observed, "model": data.fitted[output]}.items()):
        chart.panels[row * count].axes.set_ylabel(name)
        for one, panel in enumerate(chart.panels[row * count :][:count]):
            own, limits = source == one, {"vmin": np.nanmin(observed), "vmax": np.nanmax(observed)}
            dots = panel.axes.scatter(x[own], y[own], 14, values[own], **limits)
            panel.keep(f"{name}, source {one + 1}", [f"{a:g} {b:g}" for a, b in np.c_[x, y][own]], values[own])
            panel.names = " ".join(data.inputs), title
    chart.colorbar(dots, ax=[panel.axes for panel in chart.panels], label=title)
    return chart


def _sobol(names: Sequence[str], target: str, found: Sobol) -> Chart:
    caption = (
        f"Sensitivity of the {target} within the bounds. The active direction holds {found.eigenvalues[0]:.0%}"
        " of the squared gradient."
    )
    chart, places = Chart(f"sensitivity_{target}", caption, rows=2), np.arange(len(names))
    top, bottom = chart.panels
    for panel, shift, values, name, colour in (
        (top, -0.2, found.first, "alone", BLUE),
        (top, 0.2, found.total, "with interactions", ORANGE),
        (bottom, 0, found.directions[0], "active direction", GREY),
    ):
        panel.axes.bar(places + shift, panel.keep(name, names, values).estimate, 0.4, color=colour, label=name)
    top.label("parameter", "Sobol index")
    bottom.label("parameter", "active direction")
    bottom.axes.set_xticks(places, names)
    top.legend()
    return chart


def figures(result: CalibrateResult) -> Iterator[Chart]:
    data = result.data
    for output in list(data.observed)[:SHOWN]:
        yield _curve(result, output, *data.inputs) if len(data.inputs) == 1 else _agreement(data, output)
        if len(data.inputs) == 2:
            yield _maps(data, output)
    for target, found in result.sensitivity.sobol.items():
        yield _sobol(result.covariance.names, target, found)
    yield from chain_figures(result)
