import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.report.text import printable, table
from aiuq_cli.settings.config import from_options
from aiuq_cli.settings.groups import BatchGrouping, Contrast, GroupSettings
from aiuq_cli.settings.many import BatchOptions
from aiuq_cli.settings.schema import Figures
from aiuq_cli.support.errors import BatchError, UsageError
from aiuq_cli.support.spelling import nearest

if TYPE_CHECKING:
    from aiuq_cli.batch.ledger import Row
    from aiuq_cli.batch.plan import Plan
    from aiuq_cli.batch.run import Batch, Finished

SHOWN_FAILURES = 20
SHOWN_CONFIGS = 8


def _log(path: Path | None, message: str) -> None:
    """One short append for each line, so that overlapping runs do not garble it."""
    if path:
        with path.open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now().astimezone().isoformat(timespec='seconds')} {printable(message)}\n")


def _sources(plan: Plan) -> Iterator[str]:
    """Which configs applied, and which columns of the sheet became settings."""
    if plan.configs:
        more = len(plan.configs) - SHOWN_CONFIGS
        yield f"Settings from {', '.join(map(str, plan.configs[:SHOWN_CONFIGS]))}" + f" and {more} more" * (more > 0)
    if plan.sheet:
        taken = ", ".join(f"{heading!r} as {name}" for heading, name in plan.sheet.settings.items()) or "none"
        yield f"Settings from the sheet: {taken}. Notes: {', '.join(map(repr, plan.sheet.notes)) or 'none'}."


def _news(row: Row) -> Iterator[str]:
    from aiuq_cli.results.estimate import Estimate

    model = "" if row.status == "skipped" else f" {row.model}".rstrip()
    yield f"{row.name}{model}: {row.status}" + f". {row.message}" * bool(row.message)
    if row.answer and row.status == "ok":
        regions = row.answer.shown.get("regions", {})
        for lead, part in {"  ": row.answer.shown, **{f"  Region {name}: ": regions[name] for name in regions}}.items():
            for name, entry in part.get("parameters", {}).items():
                yield f"{lead}{name} = {Estimate(**entry).text()} {entry['unit']}".rstrip()
            yield from (lead + "Warning ({code}): {message}".format(**one) for one in part.get("warnings", ()))


def _closing(finished: Finished) -> str:
    counts = Counter(row["status"] for row in finished.result["rows"])
    others = [f"{counts[status]} {status}" for status in ("stale", "missing", "skipped") if counts[status]]
    line = "{ok} ok ({unchanged} unchanged), {failed} failed, {waiting} still being written."
    return line.format(**finished.result["counts"]) + f" The summary also lists {', '.join(others)}." * bool(others)


def _preview(batch: Batch, call: Call[Any]) -> None:
    work = [
        (row.name, row.model, *(("to do", "") if to_do else (row.status.replace("ok", "done"), row.message)))
        for row, to_do in batch.preview()
    ]
    listed = [dict(zip(("video", "model", "status", "message"), row, strict=True)) for row in work]
    call.show({"work": listed}, [*map(printable, _sources(batch.plan)), *table(work)])


def _require_conditions(grouping: BatchGrouping, plan: Plan) -> None:
    """A slip in a column's name should not show only after hours of fitting."""
    from aiuq_cli.tables.reading import is_named

    if not grouping.group_by and (grouping.of or grouping.control or grouping.within):
        raise UsageError("--of, --control and --within are for --group-by. Name the column of the conditions with it.")
    columns = [*(plan.sheet.notes + list(plan.sheet.settings) if plan.sheet else ()), "folder", "video", "region"]
    for name in filter(None, (grouping.group_by, grouping.within)):
        if not any(is_named(column, name) for column in columns):
            raise UsageError(f"{name} is not a column of the sample sheet. {nearest(name, columns)}")


def _compare(call: Call[Any], grouping: BatchGrouping, finished: Finished, out: Path, quiet: bool) -> dict[str, Any]:
    """The result of `aiuq groups` for each model of the run that gives the quantity to compare."""
    parameters = defaultdict[str, set[str]](set)
    for row in finished.rows:
        if row.answer and row.has_numbers:
            parameters[row.answer.settings["model"]].update(map(str.casefold, row.answer.shown["parameters"]))
    models = [model for model, names in parameters.items() if str(grouping.of).casefold() in names] or parameters
    shared = (*Contrast.model_fields, *Figures.model_fields, "report", "level")
    given = {name: entry for name, entry in call.entries.items() if name in shared} | {"by": call.entries["group_by"]}
    return {
        model: Call(GroupSettings, {}, given | from_options({"model": model}), quiet=quiet).run_groups(out).record
        for model in models
    }


def run(paths: Sequence[Path], call: Call[Any]) -> None:
    from aiuq_cli.batch.run import Batch

    batch = Batch(paths, call.config, call.options)
    settings, summary = batch.settings, batch.out / "summary.csv"
    grouping = call.settle(BatchGrouping)
    _require_conditions(grouping, batch.plan)
    if settings.dry_run:
        _preview(batch, call)
        return
    for line in (f"Started on {len(batch.plan.jobs)} videos.", *_sources(batch.plan)):
        _log(settings.log_file, line)
    with call.progress() as progress:

        def tell(row: Row, share: float) -> None:
            progress(printable(row.name), share)
            codes = [warning["code"] for warning in row.answer.shown["warnings"]] if row.answer else []
            if row.status != "skipped" or row.told != row.news:
                _log(settings.log_file, " ".join([row.status, row.name, row.model, *codes, row.message]))

        finished = batch.run(tell)
    _log(settings.log_file, _closing(finished))
    # What is said only once is said under --quiet too.
    news = [row for row in finished.news if settings.digest or row.status == "skipped"]
    lines = [line for row in news for line in _news(row)]
    lines += [f"{summary} had been edited. That copy is now {copy.name}." for copy in finished.set_aside]
    if not (settings.digest or call.quiet):
        lines = [*_sources(batch.plan), *lines, _closing(finished), f"Saved in {summary}"]
    if lines and not call.json:
        print("\n".join(map(printable, lines)))
    result = finished.result
    if grouping.group_by:
        quiet = call.quiet or call.json or (settings.digest and not finished.news)
        result = result | {"groups": _compare(call, grouping, finished, batch.out, quiet)}
    if call.json:
        call.show(result, [])
    if failures := [row for row in finished.rows if row.status == "failed"]:
        if settings.digest:
            raise typer.Exit(BatchError.exit_status)
        for row in failures[:SHOWN_FAILURES]:
            print(printable(f"{row.name} {row.model}: {row.message}"), file=sys.stderr)
        raise BatchError(f"{len(failures)} of the fits failed. See {summary}.")


@with_settings(BatchOptions)
def command(
    call: Call[BatchOptions],
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH...", help="Files, folders and quoted globs.")
    ] = None,
) -> None:
    """Folders are searched recursively, and an aiuq.yaml in one sets up the videos below it. --model takes a
    list, such as bm,fbm. A rerun does only what is new, changed or failed."""
    run(paths or [], call)
