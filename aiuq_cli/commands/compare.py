from aiuq_cli.commands.options import Call, VideoPath, with_settings
from aiuq_cli.settings.schema import CompareSettings


@with_settings(CompareSettings)
def command(video: VideoPath, call: Call[CompareSettings]) -> None:
    """The best model has the lowest BIC, which is its misfit plus a penalty for each parameter.
    A lead of more than 6 is strong evidence."""
    call.run("compare", video)
