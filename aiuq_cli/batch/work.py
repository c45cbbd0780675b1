"""One job of a batch, as a worker runs it, and the ledger that lets a rerun skip it."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aiuq_cli import __version__
from aiuq_cli.batch.plan import Job
from aiuq_cli.models.formula import is_python
from aiuq_cli.pipeline.identity import digest_of, stamp_of
from aiuq_cli.pipeline.store import RESULT, settings_label
from aiuq_cli.report.publishing import publish
from aiuq_cli.settings.schema import RECORDED, FitSettings
from aiuq_cli.support.errors import AiuqError
from aiuq_cli.support.files import json_bytes, write_file

LEDGER = ".ledger"
OK, FAILED, WAITING = "ok", "failed", "waiting"

type Row = dict[str, Any]


def fingerprint(files: list[Path]) -> str | None:
    """Changes if any of these is written to. None if one is gone."""
    with contextlib.suppress(OSError):
        return digest_of(stamp_of(files))
    return None


def files_of(video: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return sorted(file for file in video.iterdir() if file.is_file())
    return [video]


def new_row(job: Job, fit: FitSettings | None, status: str, message: str = "") -> Row:
    model = settings_label(fit.record(*RECORDED)) if fit else ""
    return {
        "video": job.name,
        "path": str(job.video),
        "model": model,
        "status": status,
        "message": message,
        "columns": job.columns,
    }


def rows_with(job: Job, status: str, message: str) -> list[Row]:
    return [new_row(job, fit, status, message) for fit in job.fits or [None]]


def _ledger_path(out: Path, row: Row) -> Path:
    return out / LEDGER / f"{digest_of(row['path'], row['model'])}.json"


def _inputs(video: Path, fit: FitSettings, parts: list[str]) -> str:
    files = [*files_of(video), *map(Path, parts), *([fit.mask] if fit.mask else [])]
    return digest_of(__version__, fit.record(*RECORDED), fit.report, fingerprint(files))


def _stored(out: Path, path: Path) -> Row | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        row = json.loads(path.read_bytes())
        if row.pop("seal") == digest_of(row) and (out / row["result"] / RESULT).is_file():
            return row
    return None


def finished_row(out: Path, job: Job, fit: FitSettings) -> Row | None:
    """The row of an earlier run, if neither the video nor its settings have changed."""
    fresh = new_row(job, fit, OK)
    row = _stored(out, _ledger_path(out, fresh))
    unchanged = row and not is_python(fit.msd or fit.isf) and row["inputs"] == _inputs(job.video, fit, row["parts"])
    return row | fresh if row and unchanged else None


def earlier_rows(out: Path) -> Iterator[Row]:
    return filter(None, (_stored(out, path) for path in (out / LEDGER).glob("*.json")))


def _fit(job: Job, fit: FitSettings, out: Path) -> Row:
    from aiuq_cli.analyses.fitting import fit_video
    from aiuq_cli.pipeline.stages import opened

    with opened(job.video, fit) as pipeline:
        parts = [] if job.video.is_dir() else [str(file) for file in pipeline.video.stack.files[1:]]
        inputs = _inputs(job.video, fit, parts)
        result = fit_video(pipeline, fit)
        pipeline.require_unchanged()
    stored = publish(result, job.video, fit)
    row = new_row(job, fit, OK) | {"result": os.path.relpath(stored["folder"], out), "inputs": inputs, "parts": parts}
    row |= {"parameters": stored["parameters"], "warnings": [warning["code"] for warning in stored["warnings"]]}
    row |= {"recording": {key: stored["video"][key] for key in ("frames", "pixel_size_um", "frame_interval_s")}}
    write_file(_ledger_path(out, row), json_bytes(row | {"seal": digest_of(row)}))
    return row


def run_job(job: Job, out: Path) -> list[Row]:
    """A failure costs its own row. One that came while the file grew is no failure: the next run takes it."""
    from threadpoolctl import threadpool_limits

    rows, before = [], fingerprint(files_of(job.video))
    for fit in job.fits:
        try:
            with threadpool_limits(1) if os.environ.get("OPENBLAS_NUM_THREADS") != "1" else contextlib.nullcontext():
                rows.append(_fit(job, fit, out))
        except Exception as error:
            growing = fingerprint(files_of(job.video)) != before
            message = str(error) if isinstance(error, AiuqError) else f"{type(error).__name__}: {error}"
            rows.append(
                new_row(job, fit, WAITING, "It is still being written.")
                if growing
                else new_row(job, fit, FAILED, message)
            )
    return rows
