"""The figures of `aiuq compare`."""

from collections.abc import Iterator

from aiuq_cli.report.drawing import BLUE, Chart
from aiuq_cli.report.figures.curves import msds_chart
from aiuq_cli.results.compare import CompareResult


def figures(result: CompareResult) -> Iterator[Chart]:
    names, gaps = [row.model for row in result.models], [row.bic for row in result.models]
    chart = Chart("ranking", "The ranking. A gap of more than 6 is strong evidence.")
    axes = chart.panel.axes
    axes.bar_label(axes.barh(names[::-1], gaps[::-1], color=BLUE), fmt=" %.1f")
    axes.set(xscale="symlog", xlabel="BIC above the best", xlim=(0, 5 * max(*gaps, 2)))
    axes.xaxis.set_major_formatter("{x:g}")
    chart.panel.keep("ranking", names, gaps)
    chart.panel.names = "model", "BIC above the best"
    yield chart
    if result.has_msd:
        yield msds_chart("msd", "The MSD by the best model.", [(result.best, result.msd)])
    if curves := [(row.model, row.msd) for row in result.models if row.has_msd]:
        yield msds_chart("members", "The MSD by each model.", curves)
