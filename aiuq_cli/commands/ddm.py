from aiuq_cli.commands.options import Call, VideoPath, with_settings
from aiuq_cli.settings.schema import DdmSettings


@with_settings(DdmSettings)
def command(video: VideoPath, call: Call[DdmSettings]) -> None:
    """The ISF is the intermediate scattering function, and a ring is a group of Fourier modes with the same q.
    It writes structure_function.csv, isf.csv, rings.csv and ddm.h5."""
    call.run("ddm", video)
