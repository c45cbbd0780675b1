from aiuq_cli.commands.options import Call, VideoPath, with_settings
from aiuq_cli.settings.schema import MapSettings


@with_settings(MapSettings)
def command(video: VideoPath, call: Call[MapSettings]) -> None:
    """Writes map.csv, map.ome.tif and map.png."""
    call.run("map", video)
