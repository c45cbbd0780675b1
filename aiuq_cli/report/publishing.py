"""A finished result goes to disk, with its page if that is asked for."""

from collections.abc import Mapping
from pathlib import Path

from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.store import store_result
from aiuq_cli.settings.schema import Output


def publish(result: Record, source: Path, settings: Output, files: Mapping[str, bytes] | None = None) -> Record:
    stored = store_result(result, source, settings.out, files or {})
    if settings.report:
        from aiuq_cli.report.page import write_report

        write_report(stored)
    return stored
