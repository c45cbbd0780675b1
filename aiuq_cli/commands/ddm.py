from aiuq_cli.commands.options import Call, VideoPath, with_settings
from aiuq_cli.settings.schema import DdmSettings


@with_settings(DdmSettings)
def command(video: VideoPath, call: Call[DdmSettings]) -> None:
    """Writes structure_function.csv, isf.csv, rings.csv and ddm.h5."""
    from aiuq_cli.analyses.ddm import classical_ddm
    from aiuq_cli.pipeline.stages import opened

    settings = call.settings
    with call.progress() as progress, opened(video, settings, progress) as pipeline:
        result, files = classical_ddm(pipeline, settings)
    call.deliver(result, video, settings, files)
