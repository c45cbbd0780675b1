from pathlib import Path
from typing import Annotated

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.report.text import printable
from aiuq_cli.settings.scene import Scene


@with_settings(Scene)
def command(
    video: Annotated[Path, typer.Argument(metavar="OUT.tif", help="The file to write.")], call: Call[Scene]
) -> None:
    """For example: aiuq simulate gel.tif --model fbm --set sigma2=8 --set alpha=0.6"""
    from aiuq_cli.simulation.camera import Simulation
    from aiuq_cli.simulation.export import export

    simulation = Simulation.of(call.settings)
    with call.progress() as progress:
        truth = export(simulation, video, progress)
    values = ", ".join(f"{name} = {value:.4g}" for name, value in truth["parameters"].items())
    frames, height, width = simulation.shape
    call.show(
        truth, [printable(f"Wrote {video}: {frames} frames of {width} × {height}, {truth['model']} with {values}.")]
    )
