import importlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from aiuq_cli.analyses.registry import Run
from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.settings.config import Recorded, read_config, read_record, settle
from aiuq_cli.settings.fields import listed
from aiuq_cli.settings.many import BatchOptions, BatchSettings
from aiuq_cli.settings.schema import Caching, FitSettings, Output
from aiuq_cli.support.errors import UsageError


def _is_batch(paths: list[Path], call: Call[Any]) -> bool:
    from aiuq_cli.batch.discovery import find_videos
    from aiuq_cli.video.formats import is_glob

    entries = call.entries
    own = {*BatchSettings.model_fields, "group_by"} - set(Caching.model_fields) - set(Output.model_fields)
    if len(paths) != 1 or own & set(entries) or ("model" in entries and len(listed(entries["model"].value)) > 1):
        return True
    return (paths[0].is_dir() or is_glob(paths[0])) and not all(
        video == paths[0] or video == paths[0].parent for video in find_videos(paths, None)
    )


def _command(name: str) -> Any:
    return importlib.import_module(f"aiuq_cli.commands.{name}").command


def _read(file: Path) -> Recorded:
    return read_record(file) or Recorded(read_config(file), [], [])


def _run(
    file: Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config, or a result.json.")], call: Call[Any]
) -> None:
    """The key input names the videos, and command chooses an analysis other than fit. Options override the file."""
    from aiuq_cli.commands import batch

    record = _read(file)
    call = replace(call, config=record.entries, members=record.members, digests=record.digests)
    chosen = settle(Run, call.entries, unused=call.entries.keys)
    paths = list(chosen.input)
    if not paths and "sheet" not in call.entries:
        raise UsageError(f"{file} names no input. Add a line such as 'input: video.tif'.")
    if chosen.command == "joint":
        replace(call, schema=FitSettings).run_jointly(paths)
    elif chosen.command == "batch" or (chosen.command == "fit" and _is_batch(paths, call)):
        batch.run(paths, call)
    elif chosen.command == "fit":
        replace(call, schema=FitSettings).run("fit", paths[0])
    elif chosen.command != "series" and len(paths) != 1:
        raise UsageError(f"{file}: the command {chosen.command} takes one input.")
    else:
        _command(chosen.command).__wrapped__(paths if chosen.command == "series" else paths[0], call)


def command_for(arguments: Sequence[str]) -> Callable[..., None]:
    """The options are those of the command that the config names."""
    schema = BatchOptions
    for file in filter(os.path.isfile, arguments):
        with suppress(UsageError):  # it is reported when the config is run
            entries = _read(Path(file)).entries
            if (name := settle(Run, entries, unused=entries.keys).command) not in ("fit", "joint"):
                schema = _command(name).schema
                break
    return with_settings(schema, config=False)(_run)
