"""The figures of the command NAME are in NAME.py. They are drawn from the result alone, and need no video."""

import importlib
import importlib.util
import re
from itertools import islice

from aiuq_cli.report.drawing import Chart, styled
from aiuq_cli.results.result import Result
from aiuq_cli.settings.schema import Figures


def figures_of(result: Result, settings: Figures) -> dict[str, Chart]:
    """By names that differ even as file names on a system that ignores letter case. The first is the main one."""
    module, found = f"{__name__}.{result.command}", dict[str, Chart]()
    with styled(settings):
        for chart in importlib.import_module(module).figures(result) if importlib.util.find_spec(module) else ():
            name = stem = re.sub(r"[^A-Za-z0-9_+-]", "-", chart.name)[:100]
            number = 1
            while name.lower() in [one.lower() for one in found]:  # here, `map` is a module
                name = f"{stem}-{(number := number + 1)}"
            found[name] = chart
    return found


def main_picture(result: Result, settings: Figures) -> dict[str, bytes]:
    """The first figure as a PNG file, without drawing the others."""
    with styled(settings):
        charts = importlib.import_module(f"{__name__}.{result.command}").figures(result)
        return {f"{chart.name}.png": chart.rendered("png", dpi=150) for chart in islice(charts, 1)}
