"""A result as a few lines for people."""

from collections.abc import Iterator

from aiuq_cli.report.text import printable, table
from aiuq_cli.results.result import Input, Result
from aiuq_cli.results.tables import ESTIMATE, Link


def result_lines(result: Result) -> Iterator[str]:
    source = result.input.path if isinstance(result.input, Input) else None
    configs = result.configs and f"Settings from {', '.join(result.configs)}"
    head = source, configs, result.video and result.video.text(), result.headline()
    yield from map(printable, filter(None, head))
    for one in result.tables():
        if one.shown:
            rows = one.for_people(result.level)
            right = [place for place, heading in enumerate(rows[0]) if heading == ESTIMATE]
            yield ""
            yield from table([[cell.text if isinstance(cell, Link) else cell for cell in row] for row in rows], right)
    yield ""
    yield from map(printable, result.facts())
    yield from (printable(f"Warning ({code}): {message}") for code, message in result.notices)
    if reused := [name for name, state in result.stages.items() if state == "reused"]:
        yield f"Reused from the cache: {', '.join(reused)}."
    if result.folder:
        yield f"Saved in {printable(result.folder)}"
