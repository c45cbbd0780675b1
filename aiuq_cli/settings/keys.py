"""One config may serve several commands, each of which passes over the keys of the others."""

from aiuq_cli.settings.many import BatchOptions, SeriesSettings
from aiuq_cli.settings.schema import RECORDED, CompareSettings, DdmSettings, MapSettings

_SCHEMAS = (BatchOptions, SeriesSettings, CompareSettings, DdmSettings, MapSettings)
ANALYSIS_KEYS = frozenset({"input", "command", "time", *(name for schema in _SCHEMAS for name in schema.model_fields)})
PER_VIDEO_KEYS = frozenset(name for group in RECORDED for name in group.model_fields)
