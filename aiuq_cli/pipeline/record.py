"""What every result holds beside its numbers: its format, its input, its settings and the versions that made it."""

import platform
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from aiuq_cli import __version__
from aiuq_cli.pipeline.identity import digest_of_files
from aiuq_cli.support.files import absolute

FORMAT_VERSION = 1
FIT_STAGES = ("load", "transform", "rings", "fit", "intervals")

type Record = dict[str, Any]
type Progress = Callable[[str, float], None]  # a stage's name, and the share of it that is done


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def stamped(command: str, body: Record, source: Record | list[Record], settings: Record) -> Record:
    libraries = {name: sys.modules[name].__version__ for name in ("numpy", "tifffile") if name in sys.modules}
    return {
        "format_version": FORMAT_VERSION,
        "command": command,
        **body,
        "input": source,
        "settings": settings,
        "versions": {"aiuq": __version__, "python": platform.python_version(), **libraries},
        "created": now(),
    }


def file_identity(path: Path | None) -> Record:
    return {"path": path and str(absolute(path)), "xxh128": path and digest_of_files([path])}
