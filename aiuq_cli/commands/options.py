"""Options made from a schema of settings, so that an option and its YAML key cannot drift apart."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_origin, get_type_hints

import typer

from aiuq_cli.commands.request import Request
from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.config import from_options, read_config
from aiuq_cli.settings.schema import Output
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.files import json_bytes

if TYPE_CHECKING:
    from aiuq_cli.results.result import Result

type Record = dict[str, Any]
VideoPath = Annotated[Path, typer.Argument(metavar="VIDEO", help="A video file, a folder of frames, or a quoted glob.")]


class Call[Schema: Settings](Request[Schema]):
    """A request from the command line, which is answered there."""

    json: bool = False
    quiet: bool = False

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

    def stores(self, settings: Output) -> bool:
        return True

    def deliver(self, result: Result, source: object, settings: Output) -> Result:
        from aiuq_cli.report.terminal import result_lines

        stored = super().deliver(result, source, settings)
        self.show(stored.record, result_lines(stored))
        return stored


def _parameter(name: str, kind: Any, metavar: str | None, text: str | None) -> inspect.Parameter:
    option = typer.Option(None, f"--{name.replace('_', '-')}", metavar=metavar or None, help=text, show_default=False)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind | None)


def _is_repeatable(schema: type[Settings], name: str) -> bool:
    return name in schema.model_fields and get_origin(schema.model_fields[name].annotation) in (dict, list)


def _options(schema: type[Settings], config: bool) -> Iterator[inspect.Parameter]:
    """Every option that takes a value collects a list, so that `_single` sees one that was given twice."""
    for name, field in schema.model_fields.items():
        if field.description:
            stated = field.title and field.default not in (None, (), {}, []) and not field.is_required()
            text = f"{field.description.removesuffix('.')} (default: {field.default})." if stated else field.description
            yield _parameter(name, list[str] if field.title else bool, field.title, text)
    if config:
        yield _parameter("config", list[str], "FILE", "A YAML file of settings; options override it.")
    yield _parameter("json", bool, None, "Print the result as JSON.")
    yield _parameter("quiet", bool, None, "Print nothing on success.")


def _single(name: str, given: list[str] | bool) -> str | bool:
    if isinstance(given, bool):
        return given
    first, *others = dict.fromkeys(given)
    if others:
        raise UsageError(f"--{name.replace('_', '-')} is given twice, as {first} and as {others[0]}. Give it once.")
    return first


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
        def run(*, json: bool | None, quiet: bool | None, **values: Any) -> None:
            arguments = {parameter.name: values.pop(parameter.name) for parameter in own}
            given = {
                name: value if _is_repeatable(schema, name) else _single(name, value) or None
                for name, value in values.items()
                if value
            }
            entries = read_config(Path(str(file))) if (file := given.pop("config", None)) else {}
            command(**arguments, call=Call(schema, entries, from_options(given), json=bool(json), quiet=bool(quiet)))

        parameters = [*own, *_options(schema, config)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        run.schema = schema  # type: ignore[attr-defined]
        return run

    return decorate
