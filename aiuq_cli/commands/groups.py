from pathlib import Path
from typing import Annotated

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.settings.groups import GroupSettings


@with_settings(GroupSettings)
def command(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="A batch's folder, or its summary.csv.")],
    call: Call[GroupSettings],
) -> None:
    """For example: aiuq groups results --by treatment --control untreated --within day --report"""
    call.run_groups(results)
