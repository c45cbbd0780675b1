"""The figures of `aiuq batch`."""

from collections.abc import Iterator

from aiuq_cli.report.drawing import Chart, label, spans_decades
from aiuq_cli.results.batch import BatchResult
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.results.tables import heading

MAX_FIGURES = 24
NAMED_ROWS = 16  # with more, the axis shows their numbers


def figures(result: BatchResult) -> Iterator[Chart]:
    """One figure for each model, parameter and unit, with the videos in the order of the table."""
    kinds: dict[tuple[str, str, str], dict[int, Estimate]] = {}
    for number, row in enumerate(result.rows, 1):
        for name, estimate in row.parameters.items():
            kinds.setdefault((row.model, name, estimate.unit), {})[number] = estimate
    for (model, name, unit), estimates in list(kinds.items())[:MAX_FIGURES]:
        mixed = sum(kind[:2] == (model, name) for kind in kinds) > 1
        chart = Chart(f"{model}_{heading(name, unit * mixed)}", f"{name} by the model {model}.")
        band = Band.of(list(estimates.values()))
        chart.panel.points(list(estimates), band, model)
        chart.panel.label("row of the table", label(name, unit), log_y=spans_decades(band.estimate))
        if len(estimates) <= NAMED_ROWS:
            names = [result.rows[number - 1].video[-20:] for number in estimates]
            chart.panel.axes.set_xticks(list(estimates), names, rotation=60, ha="right")
            chart.panel.axes.set_xlabel("")
        yield chart
