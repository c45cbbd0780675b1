"""The keys that only `aiuq run` reads."""

from typing import Annotated

from pydantic import BeforeValidator

from aiuq_cli.settings import fields as f
from aiuq_cli.settings.base import Settings

COMMANDS = ("fit", "joint", "batch", "compare", "ddm", "series", "sample", "calibrate", "decompose")


class Run(Settings):
    input: Annotated[
        tuple[f.Location, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
    ] = ()
    command: Annotated[str, f.one_of(COMMANDS)] = "fit"
