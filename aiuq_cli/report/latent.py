"""The figures of `aiuq decompose`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import t_critical
from aiuq_cli.pipeline.store import DECOMPOSITION, ENDS
from aiuq_cli.report.drawing import BLUE, GREY, ORANGE, Drawn, band, label, new_figure, numbers

type Record = dict[str, Any]
IMAGES = 6
TRACES = 4
POINTS = 2000


def _real(mode: Array) -> Array:
    """A complex mode at the phase where it is largest."""
    return (mode * np.exp(-0.5j * np.angle(np.nansum(mode**2)))).real


def _modes(modes: Array, word: str) -> Drawn:
    if modes.ndim == 2:
        figure, (axes,) = new_figure()
        for number, mode in enumerate(modes, 1):
            axes.plot(np.arange(len(mode)) + 1, _real(mode), "o-" if len(mode) < 40 else "-", label=f"{word} {number}")
        axes.set(xlabel="series", ylabel="loading")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        return Drawn("modes", f"How much of each {word} is in each series.", figure)
    figure = Figure(figsize=(5.2, 3.7), layout="constrained")
    for number, mode in enumerate(map(_real, modes), 1):
        axes, limit = figure.add_subplot(2, IMAGES // 2, number), np.nanquantile(np.abs(mode), 0.999)
        axes.imshow(mode, cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set_axis_off()
        axes.set_title(f"{word} {number}", fontsize=9)
    return Drawn("modes", f"The image of each {word}. Red and blue parts change in opposite directions.", figure)


def _traces(result: Record, times: Array, factors: Array, deviations: Array, word: str) -> Drawn:
    figure, panels = new_figure(factors.shape[1])
    half, shown = t_critical(result["level"], 2000) * deviations, slice(-POINTS, None)
    for number, (axes, mean, width) in enumerate(zip(panels, factors[shown].real.T, half[shown].T, strict=True), 1):
        band(axes, times[shown], {"estimate": mean, "lower": mean - width, "upper": mean + width}, BLUE)
        axes.set_ylabel(f"{word} {number}")
        if "factors" in result:
            axes.axvspan(result["forecast"]["past"]["time"][-1], times[-1], color=GREY, alpha=0.15, linewidth=0)
    panels[-1].set_xlabel(label("time", result["time_unit"]))
    return Drawn("traces", f"Each {word} over time." + " The shaded part is forecast." * ("factors" in result), figure)


def _forecast(result: Record) -> Drawn:
    forecast = result["forecast"]
    figure, panels = new_figure(min(TRACES, len(forecast["series"])))
    recent = slice(-6 * max(len(forecast["time"]), 10), None)
    for place, axes in enumerate(panels):
        axes.plot(
            forecast["past"]["time"][recent], numbers(forecast["past"]["values"])[recent, place], ".-", color=BLUE
        )
        band(axes, forecast["time"], {end: numbers(forecast[end])[:, place] for end in ENDS}, ORANGE)
        axes.set_title(forecast["series"][place], fontsize=9, loc="left", pad=1)
    panels[-1].set_xlabel(label("time", result["time_unit"]))
    return Drawn("forecast", f"The last values, and the forecast with its {100 * result['level']:g} % band.", figure)


def _spectrum(modes: list[Record]) -> Drawn:
    figure, (axes,) = new_figure()
    frequency, decay = (numbers([mode[key]["estimate"] for mode in modes]) for key in ("frequency", "decay_rate"))
    axes.scatter(frequency, decay, 14, [ORANGE if mode["oscillates"] else BLUE for mode in modes])
    axes.axhline(0, color=GREY, zorder=0)
    axes.set(
        xlabel=label("frequency", modes[0]["frequency"]["unit"]),
        ylabel=label("decay rate", modes[0]["decay_rate"]["unit"]),
    )
    return Drawn("spectrum", "Every mode. Orange ones are steady oscillations.", figure)


def decomposition(result: Record) -> Iterator[Drawn]:
    if "forecast" not in result:
        return
    if "modes" in result:
        yield _spectrum(result["modes"])
    if (path := Path(result["folder"], DECOMPOSITION)).is_file():
        import h5py

        with h5py.File(path, locking=False) as file:
            word, factors = "mode" if "modes" in result else "factor", file["factors"][:, :TRACES]
            yield _modes(file["modes"][:IMAGES], word)
            times = np.r_[file["time"], file["forecast_time"]][: len(factors)]
            deviations = file["factors_sd"][:, :TRACES] if "factors_sd" in file else np.zeros(factors.shape)
            yield _traces(result, times, factors, deviations, word)
    yield _forecast(result)
