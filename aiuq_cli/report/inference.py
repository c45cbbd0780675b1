"""The figures of `aiuq calibrate`, and of chains."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline.store import CHAINS
from aiuq_cli.report.drawing import BLUE, GREY, ORANGE, Drawn, band, label, log_axes, new_figure, numbers

type Record = dict[str, Any]
SHOWN = 6  # parameters, outputs or sources in one figure
POINTS = 1500


def _curve(result: Record, output: str, along: str) -> Drawn:
    data, prediction = result["data"], result["prediction"]
    x, order = numbers(data["inputs"][along]), np.argsort(prediction["inputs"][along])
    observed, grid = numbers(data["observed"][output]), numbers(prediction["inputs"][along])[order]
    bands = {
        kind: {end: numbers(values)[order] for end, values in one.items()}
        for kind, one in prediction["outputs"][output].items()
    }
    figure, (top, bottom) = new_figure(2, heights=(3, 1))
    top.fill_between(
        grid,
        bands["observation"]["lower"],
        bands["observation"]["upper"],
        color=GREY,
        alpha=0.25,
        linewidth=0,
        label="new observations",
    )
    band(top, grid, bands["model"], BLUE, "model")
    if "reality" in bands:
        band(top, grid, bands["reality"], ORANGE, "with discrepancy")
    colours = [f"C{source + 2}" for source in data["source"]] if any(data["source"]) else "black"
    top.scatter(x, observed, 9, colours, linewidths=0, zorder=3)
    bottom.scatter(x, observed - numbers(data["fitted"][output]), 9, colours, linewidths=0)
    bottom.axhline(0, color=GREY, zorder=0)
    wide_x, wide_y = (
        0 < np.nanmin(values) < np.nanmax(values) / 100 and not result["settings"]["ode"] for values in (x, observed)
    )
    log_axes(top, "", label(output, data["units"][output]), x=False, y=wide_x and wide_y)
    log_axes(bottom, label(along, data["units"][along]), "residual", x=wide_x, y=False)
    top.legend()
    return Drawn(f"fit_{output}", f"The data and the fit, with {100 * result['level']:g} % bands.", figure)


def _agreement(data: Record, output: str) -> Iterator[Drawn]:
    observed, fitted = (numbers(data[kind][output]) for kind in ("observed", "fitted"))
    source = np.array(data["source"])
    figure, (axes,) = new_figure()
    axes.scatter(fitted, observed, 9, [f"C{one}" for one in source], linewidths=0)
    axes.axline((middle := float(np.nanmean(fitted)), middle), slope=1, color=GREY, zorder=0)
    axes.set(xlabel="model", ylabel=label(output, data["units"][output]))
    yield Drawn(f"fit_{output}", "The data against the fitted model.", figure)
    if len(data["inputs"]) == 2:
        (x, y), count = map(numbers, data["inputs"].values()), min(source.max() + 1, SHOWN)
        figure = Figure(figsize=(5.2, 3.7), layout="constrained")
        panels = figure.subplots(
            2, count, sharex=True, sharey=True, squeeze=False, subplot_kw={"xticks": [], "yticks": [], "aspect": 1}
        )
        for row, name, values in zip(panels, ("data", "model"), (observed, fitted), strict=True):
            row[0].set_ylabel(name)
            for one, axes in enumerate(row):
                dots = axes.scatter(
                    x[source == one],
                    y[source == one],
                    14,
                    values[source == one],
                    vmin=np.nanmin(observed),
                    vmax=np.nanmax(observed),
                )
        figure.colorbar(dots, ax=panels, label=label(output, data["units"][output]))
        yield Drawn(
            f"map_{output}", "Maps of each source, with {} across and {} upward.".format(*data["inputs"]), figure
        )


def _sobol(names: list[str], target: str, found: Record) -> Drawn:
    figure, (top, bottom) = new_figure(2)
    places = np.arange(len(names))
    for shift, key, name, colour in ((-0.2, "first", "alone", BLUE), (0.2, "total", "with interactions", ORANGE)):
        top.bar(places + shift, found[key], 0.4, color=colour, label=name)
    top.set_ylabel("Sobol index")
    top.legend()
    bottom.bar(places, found["directions"][0], 0.5, color=GREY)
    bottom.set(xticks=places, xticklabels=names, ylabel="active direction")
    caption = (
        f"Sensitivity of the {target} within the bounds. The active direction holds {found['eigenvalues'][0]:.0%}"
        " of the squared gradient."
    )
    return Drawn(f"sensitivity_{target}", caption, figure)


def calibration(result: Record) -> Iterator[Drawn]:
    if "prediction" not in result:
        return
    inputs = list(result["data"]["inputs"])
    for output in list(result["data"]["observed"])[:SHOWN]:
        yield from [_curve(result, output, inputs[0])] if len(inputs) == 1 else _agreement(result["data"], output)
    for target, found in result["sensitivity"].get("global", {}).items():
        yield _sobol(result["covariance"]["names"], target, found)


def _pairs(draws: dict[str, Array]) -> Drawn:
    names, size = list(draws), len(draws) - 1
    figure = Figure(figsize=(5.2, max(3.7, 0.9 * size)), layout="constrained")
    panels = figure.subplots(size, size, sharex="col", sharey="row", squeeze=False)
    for axes in panels.flat:
        axes.set_visible(False)
    for column, row in combinations(range(len(names)), 2):
        axes, (x, y) = panels[row - 1, column], (draws[names[place]].ravel() for place in (column, row))
        every = -(-len(x) // POINTS)
        axes.plot(x[::every], y[::every], ".", color=BLUE, alpha=0.3, markersize=2, rasterized=True)
        axes.set(visible=True, xlabel=names[column] * (row == size), ylabel=names[row] * (column == 0))
        axes.locator_params(nbins=2 if size > 2 else 4)
        axes.tick_params(labelsize=7)
        axes.tick_params("x", labelrotation=45 * (size > 2))
    return Drawn("pairs", "The draws, pair by pair. A narrow ridge means that the data fix only a combination.", figure)


def chains(result: Record) -> Iterator[Drawn]:
    if not (path := Path(result["folder"], CHAINS)).is_file():
        return
    import h5py

    with h5py.File(path, locking=False) as file:
        draws = dict([(name, values[()]) for name, values in file["posterior"].items() if values.ndim == 2][:SHOWN])
    figure = Figure(figsize=(5.2, max(3.7, 0.95 * len(draws))), layout="constrained")
    panels = figure.subplots(len(draws), 2, sharex="col", sharey="row", squeeze=False, width_ratios=(4, 1))
    for (trace, density), (name, values) in zip(panels, draws.items(), strict=True):
        trace.plot(values[:4, :POINTS].T, linewidth=0.4, rasterized=True)
        trace.set_ylabel(name)
        counts, edges = np.histogram(values, 40, np.quantile(values, [0.001, 0.999]).tolist())
        density.stairs(counts / counts.max(), edges, orientation="horizontal", fill=True, color=BLUE)
        density.set_xticks([])
    panels[-1, 0].set_xlabel("draw")
    panels[-1, 1].set_xlabel("density")
    yield Drawn("chains", "The first chains after their warm-up, and the density of all.", figure)
    if len(draws) > 1:
        yield _pairs(draws)
