"""The sample sheet: a CSV table with a row for each video. Columns that are not settings pass through."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from aiuq_cli.pipeline.store import input_name
from aiuq_cli.settings.config import Entries, Entry, without_python
from aiuq_cli.settings.keys import PER_VIDEO_KEYS
from aiuq_cli.support.errors import InputError
from aiuq_cli.support.files import absolute
from aiuq_cli.tables.reading import BLANKS, column_key, read_table, split_unit

VIDEO_COLUMNS = ("video", "file", "filename", "path", "input", "movie")
ALIASES = {
    "framerate": "frame_interval",
    "fps": "frame_interval",
    "interval": "frame_interval",
    "exposuretime": "exposure",
}
KEYS = {column_key(name): name for name in (*PER_VIDEO_KEYS - {"start", "bounds"}, "time")} | ALIASES
UNIT_ENDINGS = ("um", "µm", "nm", "ms", "s", "min", "h", "fps", "hz", "c", "k")


@dataclass(frozen=True)
class SheetRow:
    video: Path
    entries: Entries  # with `time`, if the sheet has it
    columns: dict[str, str]


def _setting(path: Path, column: str) -> tuple[str, str] | None:
    """The setting that a column holds, and the unit that its heading gives."""
    name, unit = split_unit(column)
    stem, _, ending = name.replace(" ", "_").rpartition("_")
    if not unit and ending.lower() in UNIT_ENDINGS and column_key(stem) in KEYS:
        name, unit = stem, ending
    key = column_key(name)
    if key in KEYS:
        return KEYS[key], unit or "fps" * (key == "fps")
    if close := difflib.get_close_matches(key, [known for known in KEYS if len(known) > 7], 1, 0.88):
        raise InputError(
            f"{path}: the column {column!r} is nearly the setting {KEYS[close[0]]}. Spell it so, or rename it."
        )
    return None


def _locate(name: str, sheet: Path, known: dict[str, list[Path]], place: str) -> Path:
    """A path from the sheet's folder, or else the name of one video that was found."""
    path = absolute(sheet.parent / Path(name.replace("\\", "/")).expanduser())
    matches = [] if path.exists() else known.get(name.casefold(), [])
    if len(matches) > 1:
        raise InputError(
            f"{place}: {name} could be {matches[0]} or {matches[1]}. Give its path from the sheet's folder."
        )
    return matches[0] if matches else path


def read_sheet(path: Path, found: Collection[Path] = ()) -> list[SheetRow]:
    table = read_table(
        path, lambda cells, _: any(column_key(cell) in VIDEO_COLUMNS for cell in cells), "column named video"
    )
    keys = [column_key(name) for name in table.header]
    video = next(keys.index(key) for key in VIDEO_COLUMNS if key in keys)
    settings = {place: setting for place, name in enumerate(table.header) if (setting := _setting(path, name))}
    if len({name for name, _ in settings.values()}) < len(settings):
        raise InputError(f"{path} has two columns for one setting. Keep one.")
    known: dict[str, list[Path]] = {}
    for one in found:
        for name in {one.name.casefold(), input_name(one).casefold()}:
            known.setdefault(name, []).append(one)
    rows = []
    for line, cells in table.rows:
        if not cells[video]:
            raise InputError(f"{path}, line {line}: the row names no video.")
        entries = {}
        for place, (name, unit) in settings.items():
            if (value := cells[place]).casefold() not in BLANKS:
                value = str(path.parent / value) if name == "mask" else value + unit * value[-1].isdigit()
                entries[name] = Entry(value, f"{path}, line {line}: {table.header[place]}")
        columns = {
            name: cell
            for place, (name, cell) in enumerate(zip(table.header, cells, strict=True))
            if name and place != video
        }
        rows.append(
            SheetRow(_locate(cells[video], path, known, f"{path}, line {line}"), without_python(entries), columns)
        )
    return rows
