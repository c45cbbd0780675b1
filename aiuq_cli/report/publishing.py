"""A finished result goes to disk, with its page and figures if those are asked for."""

from pathlib import Path

from aiuq_cli.pipeline.store import store_result
from aiuq_cli.results.result import Result, typed
from aiuq_cli.settings.schema import Output


def save(result: Result, source: Path, settings: Output) -> Result:
    """The result as stored. Commands call `batch.publishing.publish`, which also looks after a batch's summary."""
    if result.pictured:
        from aiuq_cli.report.figures import main_picture

        result = result.attaching(main_picture(result, settings))
    stored = typed(store_result(result.record, source, settings.out, result.files())).attaching(result.attachments)
    if settings.report or settings.figures:
        from aiuq_cli.report.page import write_report

        write_report(stored, settings)
    return stored
