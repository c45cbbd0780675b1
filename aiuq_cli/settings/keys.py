"""One config may serve several commands, each of which passes over the keys of the others."""

from functools import cache

from aiuq_cli.settings.schema import RECORDED, CompareSettings, DdmSettings, MapSettings

PER_VIDEO_KEYS = frozenset(name for group in RECORDED for name in group.model_fields)


@cache
def analysis_keys() -> frozenset[str]:
    """Found only when a command meets a key that is not its own, since every schema takes time to define."""
    from aiuq_cli.settings.many import BatchOptions, SeriesSettings

    schemas = (BatchOptions, SeriesSettings, CompareSettings, DdmSettings, MapSettings)
    return frozenset({"input", "command", "time", *(name for schema in schemas for name in schema.model_fields)})
