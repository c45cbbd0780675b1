from pathlib import Path
from typing import Annotated

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.settings.latent import DecomposeSettings


@with_settings(DecomposeSettings)
def command(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A video, or a table or .npy with a row for each time.")],
    call: Call[DecomposeSettings],
) -> None:
    """dmd finds frequencies and decay rates, and gppca finds smooth factors. Both write decomposition.h5."""
    call.run("decompose", data)
