"""Options made from a schema of settings, so that an option and its YAML key cannot drift apart."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_origin, get_type_hints

import typer

from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.config import Entries, from_options, read_config, settle
from aiuq_cli.settings.keys import ANALYSIS_KEYS
from aiuq_cli.settings.schema import Output
from aiuq_cli.support.files import json_bytes

type Record = dict[str, Any]
VideoPath = Annotated[Path, typer.Argument(metavar="VIDEO", help="A video file, a folder of frames, or a quoted glob.")]


@dataclass(frozen=True)
class Call[Schema: Settings]:
    """What the user asked for, and how to answer."""

    schema: type[Schema]
    config: Entries
    options: Entries
    json: bool
    quiet: bool
    members: Sequence[Entries] = ()  # each input's own settings, from a stored result

    @property
    def entries(self) -> Entries:
        return self.config | self.options

    @property
    def settings(self) -> Schema:
        return self.settle(self.schema)

    def settle[Other: Settings](self, schema: type[Other]) -> Other:
        return settle(schema, self.entries, ANALYSIS_KEYS if schema.shares_configs else ("input", "command"))

    @contextmanager
    def progress(self) -> Iterator[Callable[[str, float], None]]:
        """A bar on a terminal, and nothing anywhere else."""
        if self.quiet or not sys.stderr.isatty():
            yield lambda *_: None
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=1)
            yield lambda name, share: bar.update(task, description=name, completed=share)

    def show(self, result: Record, lines: Iterable[str]) -> None:
        if self.json:
            sys.stdout.write(json_bytes(result).decode())
        elif not self.quiet:
            print("\n".join(lines))

    def deliver(self, result: Record, source: Path, settings: Output, files: Mapping[str, bytes] | None = None) -> None:
        from aiuq_cli.report.publishing import publish
        from aiuq_cli.report.terminal import result_lines

        stored = publish(result, source, settings, files)
        self.show(stored, result_lines(stored))


def _parameter(name: str, kind: Any, metavar: str | None, text: str | None) -> inspect.Parameter:
    option = typer.Option(None, f"--{name.replace('_', '-')}", metavar=metavar or None, help=text, show_default=False)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind | None)


def _options(schema: type[Settings], config: bool) -> Iterator[inspect.Parameter]:
    for name, field in schema.model_fields.items():
        if field.description:
            kind = list[str] if get_origin(field.annotation) in (dict, list) else str if field.title else bool
            stated = kind is str and field.default not in (None, ()) and not field.is_required()
            text = f"{field.description.removesuffix('.')} (default: {field.default})." if stated else field.description
            yield _parameter(name, kind, field.title, text)
    if config:
        yield _parameter("config", Path, "FILE", "A YAML file of settings; options override it.")
    yield _parameter("json", bool, None, "Print the result as JSON.")
    yield _parameter("quiet", bool, None, "Print nothing on success.")


def with_settings(schema: type[Settings], config: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command every setting of `schema` as an option, and passes them on as its argument `call`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        hints = get_type_hints(command, include_extras=True)
        own = [
            p.replace(annotation=hints[p.name])
            for p in inspect.signature(command).parameters.values()
            if p.name != "call"
        ]

        @wraps(command)
        def run(*, json: bool | None, quiet: bool | None, config: Path | None = None, **values: Any) -> None:
            arguments = {parameter.name: values.pop(parameter.name) for parameter in own}
            options = from_options({name: value or None for name, value in values.items()})
            command(
                **arguments, call=Call(schema, read_config(config) if config else {}, options, bool(json), bool(quiet))
            )

        parameters = [*own, *_options(schema, config)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        run.schema = schema  # type: ignore[attr-defined]
        return run

    return decorate
