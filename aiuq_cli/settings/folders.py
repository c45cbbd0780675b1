"""The settings of one video, by one rule for every command.

Later ones win: the config that the user names, each aiuq.yaml from the top of the tree down to the video's own
folder, the video's row in a sample sheet, then the options.
"""

import os
from collections.abc import Collection
from pathlib import Path

from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.config import Entries, configs_in, read_config, settle, without_python
from aiuq_cli.settings.keys import analysis_keys
from aiuq_cli.settings.schema import RECORDED
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.files import absolute

FOLDER_CONFIGS = ("aiuq.yaml", "aiuq.yml")
MATERIAL_KEYS = frozenset({"temperature", "radius", "viscosity"})


def folder_entries(schema: type[Settings], folder: Path, named: Collection[Path] = ()) -> Entries:
    """What the aiuq.yaml files in `folder` and above it say, but for those that the user has `named` as the config.

    They came with the data, so they may describe the videos, and may not run Python or say where files go.
    """
    usable = {name for group in RECORDED if issubclass(schema, group) for name in group.model_fields}
    entries: Entries = {}
    for one in reversed([folder, *folder.parents]) if usable else ():
        found = [path for name in FOLDER_CONFIGS if os.path.isfile(path := one / name)]  # noqa: PTH113 - never raises
        if len(found) > 1:
            raise UsageError(f"{one} holds both {' and '.join(FOLDER_CONFIGS)}. Keep one.")
        if found and found[0] not in named:
            read = read_config(found[0]).items()
            entries |= {name: entry for name, entry in read if name in usable or name not in analysis_keys()}
    return without_python(entries)


def without_idle_material(schema: type[Settings], entries: Entries, asked: Collection[str] = ()) -> Entries:
    """Labs note temperatures and radii for their own sake. One that lacks its partner is no error, unless `asked`."""
    given = MATERIAL_KEYS & entries.keys()
    if len(given) == 1 and given.isdisjoint(asked):
        try:
            settle(schema, entries, analysis_keys)
        except UsageError:
            return {name: entry for name, entry in entries.items() if name not in given}
    return entries


def entries_for(
    schema: type[Settings], video: Path, config: Entries, options: Entries, own: Entries | None = None
) -> Entries:
    """All the settings of `video`, unchecked. `own` are those of its row in a sheet."""
    described = folder_entries(schema, absolute(video), configs_in(config)) | (own or {})
    return without_idle_material(schema, config | described | options, asked=config | options)
