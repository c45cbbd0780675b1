from aiuq_cli.commands.options import Call, VideoPath, with_settings
from aiuq_cli.settings.inference import SampleSettings


@with_settings(SampleSettings)
def command(video: VideoPath, call: Call[SampleSettings]) -> None:
    """The intervals are credible intervals. The chains go to chains.nc, which ArviZ opens."""
    call.run("sample", video)
