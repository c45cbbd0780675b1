"""The command line. Only the command that is asked for is imported."""

import re
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from aiuq_cli import __version__
from aiuq_cli.analyses.registry import ANALYSES
from aiuq_cli.report.text import printable
from aiuq_cli.support.errors import AiuqError
from aiuq_cli.support.process import imported

COMMANDS = {
    **ANALYSES,
    "run": "Run a YAML config, or rerun a stored result.",
    "simulate": "Write a synthetic video, with its truth beside it.",
    "info": "Show a video's axes, its calibration and where that came from.",
    "batch": "Fit many videos into one summary.csv.",
    "report": "Write a stored result as one HTML page.",
    "cache": "List, verify or prune the cache.",
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"aiuq {__version__}")
        raise typer.Exit


def _top(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """How particles move, with honest error bars, from a microscopy video.

    AIUQ (ab initio uncertainty quantification) is differential dynamic microscopy by maximum likelihood. Start with:
    aiuq fit VIDEO --report"""


def _command(arguments: Sequence[str]) -> Callable[..., None]:
    module = imported(f"aiuq_cli.commands.{arguments[0]}")
    return module.command_for(arguments[1:]) if arguments[0] == "run" else module.command


def make_app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})(_top)
    for name, summary in COMMANDS.items():
        command = _command(arguments) if name in arguments[:1] else lambda: None
        app.command(name, short_help=summary, help=f"{summary}\n\n{command.__doc__ or ''}")(command)
    return app


def _joined_range(arguments: list[str]) -> list[str]:
    """`--q-range 0.5 4/um` is one value."""
    for place, (flag, low, high) in enumerate(zip(arguments, arguments[1:], arguments[2:], strict=False)):
        if flag == "--q-range" and all(re.fullmatch(r"[\d.]+ ?(/\w+)?", end) for end in (low, high)):
            return [*arguments[: place + 1], f"{low}:{high}", *arguments[place + 3 :]]
    return arguments


def run(words: list[str]) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    arguments = _joined_range(words)
    try:
        make_app(arguments)(arguments, prog_name="aiuq")
    except AiuqError as error:
        print(f"aiuq: {printable(error)}", file=sys.stderr)
        sys.exit(error.exit_status)
    except MemoryError:
        sys.exit("aiuq: Out of memory. Set --memory, or use less of the video with --roi, --bin or --frames.")
    except OSError as error:
        sys.exit(f"aiuq: {printable(error)}")
