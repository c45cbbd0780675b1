from aiuq_cli.commands.options import Call, VideoPath, with_settings
from aiuq_cli.settings.inference import SampleSettings


@with_settings(SampleSettings)
def command(video: VideoPath, call: Call[SampleSettings]) -> None:
    """The intervals are credible intervals. The chains go to chains.nc, which ArviZ opens."""
    from aiuq_cli.analyses.sampling import sample_video
    from aiuq_cli.pipeline.stages import opened

    settings = call.settings
    with call.progress() as progress, opened(video, settings, progress) as pipeline:
        result, files = sample_video(pipeline, settings)
    call.deliver(result, video, settings, files)
