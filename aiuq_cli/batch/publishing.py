"""The one way for a result to reach the disk. If it lands in a batch's folder, the summary there stays true."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from aiuq_cli.pipeline.store import LEDGER
from aiuq_cli.settings.schema import Output
from aiuq_cli.support.files import absolute

if TYPE_CHECKING:
    from aiuq_cli.results.result import Result


def refresh(out: Path, draw: bool = True) -> None:
    """Check every row of the batch in `out` against the files, and write its summary again. Nothing is fitted."""
    if (out / LEDGER).is_dir() and os.access(out / LEDGER, os.W_OK):
        from aiuq_cli.batch.checking import Checker
        from aiuq_cli.batch.ledger import locked
        from aiuq_cli.batch.migration import open_ledger
        from aiuq_cli.batch.summary import write_summary

        with locked(out):
            ledger = open_ledger(absolute(out))
            Checker(ledger).check_all()
            write_summary(ledger, draw=draw)


def publish(result: Result, source: Path, settings: Output) -> Result:
    """Store the result, and give it back with its folder."""
    from aiuq_cli.report.publishing import save

    stored = save(result, source, settings)
    if stored.command == "fit":  # no other result can take the place of a batch's
        for folder in absolute(Path(stored["folder"])).parents:
            refresh(folder)
    return stored
