"""Which columns of a sample sheet are settings. A scale that passed as a note would leave every number wrong."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from aiuq_cli.settings.config import Entry, names_a_file, settle
from aiuq_cli.settings.keys import PER_VIDEO_KEYS
from aiuq_cli.settings.schema import FitSettings
from aiuq_cli.settings.units import LENGTHS_UM, TIMES_S, plain_unit, unit_factor
from aiuq_cli.support.errors import UsageError
from aiuq_cli.tables.reading import column_key, split_unit

SYNONYMS = {
    "pixel_size": "pixel width, px size, pix size",
    "frame_interval": "fps, frames per second, frame rate, interval, dt, delta t, Δt, frame time, frame period,"
    " time step, time interval, time per frame, time between frames",
    "exposure": "exposure time, exp time",
    "temperature": "temp",
    "radius": "bead radius, particle radius, probe radius, tracer radius",
    "na": "numerical aperture, objective na",
    "sample": "geometry",
}
KEYS = {column_key(name): name for name in (*PER_VIDEO_KEYS - {"start", "bounds"}, "time")} | {
    column_key(word): name for name, words in SYNONYMS.items() for word in words.split(",")
}
RATES = ("fps", "framespersecond")
# These words also head ordinary notes, so their cells decide.
EVERYDAY = frozenset({"sample", "contrast", "wavelength", "na", "regions", "times"})
# Headings that speak of a scale, but not plainly enough to be taken.
NEAR_MISSES = {
    "pixel_size": r"(pix(el)?|px)s?(size|width|pitch|length|spacing|scale|res)|(size|width)(of|per)(a|one)?(pix|px)"
    r"|^(pixel|px)s?(per)?[unmμ]m$|voxel",
    "frame_interval": r"(frame|acq|acquisition|sampling|camera)s?(rate|interval|time|period|duration|freq)|fps$|^fps",
    "exposure": r"^exposure|(camera|cam)exposure|(integration|shutter)(time|speed)",
    "radius": r"radius",
}


class Column(NamedTuple):
    setting: str
    unit: str  # that its heading gives


def _scale_of(unit: str) -> str | None:
    """The setting that a unit such as um/px, ms/frame or fps can only belong to."""
    top, _, bottom = plain_unit(unit).partition("/")
    if bottom in ("px", "pix", "pixel") and unit_factor(top, LENGTHS_UM):
        return "pixel_size"
    per_frame = bottom == "frame" and unit_factor(top, TIMES_S)
    return "frame_interval" if per_frame or plain_unit(unit) in ("fps", "frames/s", "frames/sec") else None


def _is_unit(text: str) -> bool:
    plain = plain_unit(text)
    known = unit_factor(text, LENGTHS_UM) or unit_factor(text, TIMES_S)
    return bool(known or _scale_of(text)) or plain in ("hz", "c", "k", "degc", "celsius", "kelvin", "mpas", "pas", "cp")


def _name_and_unit(heading: str) -> tuple[str, str]:
    """'Pixel size (um)', 'pixel size in um', 'pixel size / um' and 'pixel_size_um' are all a name and a unit."""
    name, unit = split_unit(heading)
    if unit or column_key(name) in KEYS:
        return name, unit
    if _scale_of(name.replace("_", " ")):
        return "", name.replace("_", " ")
    words = re.split(r"(?<=[\s_,/:])", unicodedata.normalize("NFKC", name))
    for count in range(1, len(words)):
        stem, ending = "".join(words[:count]), "".join(words[count:]).replace("_", " ").strip()
        if _is_unit(ending):
            return re.sub(r"[\s_]in[\s_]+$", "", stem).rstrip(" _,/:"), ending
    return name, ""


def _all_valid(setting: str, values: Sequence[str]) -> bool:
    try:
        for value in set(values):
            settle(FitSettings, {setting: Entry(value, "")})
    except UsageError:
        return False
    return setting not in ("regions", "times") or all(names_a_file("times", value) for value in values)


def with_unit(cell: str, unit: str) -> str:
    return cell + unit * cell[-1].isdigit()


def column_of(heading: str, cells: Sequence[str]) -> Column | None:
    """The setting that a column with these filled cells holds, or None for a note. A near miss is a ValueError."""
    name, unit = _name_and_unit(heading)
    key = column_key(name)
    if key.startswith("note") or name == "Na":  # sodium
        return None
    if key in KEYS:
        column = Column(KEYS[key], unit or "fps" * (key in RATES))
        values = [with_unit(cell, column.unit) for cell in cells]
        return column if key not in EVERYDAY or (values and _all_valid(column.setting, values)) else None
    if key in ("", "scale", "calibration", "resolution", "rate", "pixel") and (setting := _scale_of(unit)):
        return Column(setting, unit)
    whole = column_key(unicodedata.normalize("NFKC", heading))
    near = [setting for setting, pattern in NEAR_MISSES.items() if re.search(pattern, key) or re.search(pattern, whole)]
    near += filter(None, [_scale_of(unit)])
    if key in ("scale", "calibration", "pixel", "px") and (unit_factor(unit, LENGTHS_UM) or "/" in unit):
        near.append("pixel_size")
    long = [known for known in KEYS if len(known) > 7 and known not in EVERYDAY]
    near += [KEYS[close] for close in difflib.get_close_matches(key, long, 1, 0.88)]
    if near:
        raise ValueError(
            f"the column {heading!r} is nearly the setting {near[0]}. Spell it so, or start its name with 'note'."
        )
    return None
