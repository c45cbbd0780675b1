from pathlib import Path
from typing import Annotated

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.settings.inference import CalibrateSettings


@with_settings(CalibrateSettings)
def command(
    table: Annotated[Path, typer.Argument(metavar="TABLE.csv", help="A table with named columns.")],
    call: Call[CalibrateSettings],
) -> None:
    """For example: aiuq calibrate growth.csv --model 'a*x/(b+x)' --y y --start a=0.1 --start b=50"""
    call.run("calibrate", table)
