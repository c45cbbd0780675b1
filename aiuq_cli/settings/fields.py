"""The types of settings. Each reads the same text from an option and from YAML, and writes it back alike."""

import math
import re
from collections.abc import Callable, Iterable
from copy import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator

from aiuq_cli.models import optics
from aiuq_cli.settings import units
from aiuq_cli.support.spelling import nearest


def option(default: Any, metavar: str, text: str) -> Any:
    """A field that is also a command-line option. An empty `metavar` makes it a flag."""
    return Field(default, title=metavar, description=text)


def plain_key(word: str) -> str:
    return re.sub(r"[\s_-]+", "_", word.strip().casefold())


def one_of(words: Iterable[str]) -> PlainValidator:
    """Accepts each word in any letter case, with hyphens or underscores."""
    known = {plain_key(word): word for word in words}

    def check(value: object) -> str:
        key = plain_key(str(value))
        if key not in known:
            raise ValueError(f"{value!r} is not known. {nearest(key, known.values())}")
        return known[key]

    return PlainValidator(check)


def _quantity(dimension: units.Dimension, *words: str) -> tuple[PlainValidator, PlainSerializer]:
    def read(value: object) -> float | str:
        word = str(value).strip().casefold()
        return word if word in words else dimension.parse(value)

    return PlainValidator(read), PlainSerializer(lambda value: value if value in words else dimension.spell(value))


def _items(value: object, separators: str) -> list[str]:
    if isinstance(value, list | tuple):
        return [str(item).strip() for item in value]
    return [item.strip() for item in re.split(separators, str(value).strip())]


def listed(value: object) -> list[str]:
    return _items(value, r"[,;]")


class FrameRange(NamedTuple):
    start: int
    stop: int | None
    step: int

    def __str__(self) -> str:
        return f"{self.start}:{'' if self.stop is None else self.stop}" + f":{self.step}" * (self.step > 1)


def _frame_range(value: object) -> FrameRange:
    if isinstance(value, FrameRange):
        return value
    items = _items(value, ":")
    if len(items) not in (2, 3) or not all(item.isdecimal() or not item for item in items):
        raise ValueError(f"{value!r} is not START:STOP or START:STOP:STEP. The first 200 frames are 0:200.")
    start, stop, step = (int(item) if item else None for item in [*items, ""][:3])
    if step == 0 or (stop is not None and stop <= (start or 0)):
        raise ValueError(f"{value!r} holds no frames.")
    return FrameRange(start or 0, stop, step or 1)


class Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return ",".join(map(str, self))


def _rectangle(value: object) -> Rectangle:
    items = _items(value, r"\s*[,;]\s*|\s+")
    if len(items) != 4 or not all(item.isdecimal() for item in items):
        raise ValueError(f"{value!r} is not X,Y,WIDTH,HEIGHT in whole pixels, as in 0,0,256,256.")
    return Rectangle(*map(int, items))


class WavevectorRange(NamedTuple):
    low: float
    high: float
    per: str  # "um" or "px"

    def __str__(self) -> str:
        return f"{self.low:.12g}:{self.high:.12g}/{self.per}"


def _wavevector(number: float, unit: str) -> tuple[float, str] | None:
    found = re.fullmatch(r"(?:1|rad)?/(.+)|(.+?)\^?[-−]1", units.plain_unit(unit))
    length = (found[1] or found[2]) if found else ""
    if length in ("px", "pixel"):
        return number, "px"
    factor = units.unit_factor(length, units.LENGTHS_UM)
    return (number / factor, "um") if factor else None


def _q_range(value: object) -> str | WavevectorRange:
    if isinstance(value, WavevectorRange):
        return value
    items = _items(value, r"\s*[:;]\s*" if re.search("[:;]", str(value)) else r"\s*,\s*|\s+(?!1/)(?=[\d.])")
    if len(items) == 1 and items[0][:1].isalpha():
        return str(one_of(("auto", "all", "reduced")).func(items[0]))  # type: ignore[call-arg]
    ends = [units.split_quantity(item) for item in items]
    low, high = (_wavevector(number, unit or ends[-1][1]) for number, unit in (ends[0], ends[-1]))
    if len(ends) != 2 or not low or not high or low[1] != high[1] or not 0 <= low[0] < high[0]:
        raise ValueError(f"{value!r} is not LOW:HIGH with a unit, as in 0.5:4/um or 0.1:0.8/px.")
    return WavevectorRange(low[0], high[0], high[1])


def _number(value: object) -> object:
    """A share may be typed as a percentage."""
    if not isinstance(value, str):
        return value
    return units.parse_number(value.removesuffix("%")) / (100 if value.endswith("%") else 1)


def _level(value: float) -> float:
    level = value / 100 if value > 1 else value
    if not 0.5 <= level <= 0.9999:
        raise ValueError(f"{value:g} is not between 0.5 and 0.9999.")
    return level


def _parameter_values(value: object) -> object:
    """NAME=VALUE items, as options give them, become a mapping."""
    if not isinstance(value, list | tuple):
        return value
    pairs = [str(item).partition("=") for item in value]
    if wrong := [name for name, equals, _ in pairs if not equals]:
        raise ValueError(f"{wrong[0]!r} is not NAME=VALUE.")
    return {name.strip(): text for name, _, text in pairs}


def _span(value: object) -> tuple[float, float]:
    """LOW:HIGH, where an end may be left open."""
    items = _items(value, ":")
    if len(items) != 2:
        raise ValueError(f"{value!r} is not LOW:HIGH.")
    ends = zip(items, (-math.inf, math.inf), strict=True)
    low, high = (
        default if item in ("", "None") or item.endswith("inf") else units.parse_number(item) for item, default in ends
    )
    if not low < high:
        raise ValueError(f"{value!r} is empty.")
    return low, high


def _code(value: object) -> str | Callable[..., Any]:
    if not (isinstance(value, str) or callable(value)):
        raise ValueError(f"{value!r} is not a formula, or FILE.py:FUNCTION.")
    return value


def _segment(value: object) -> int:
    if str(value).strip().casefold() == "exact":
        return EXACT
    if not str(value).isdecimal() or int(str(value)) % 8 or int(str(value)) < 16:
        raise ValueError(f"{value!r} is neither exact nor a multiple of 8 from 16 up.")
    return int(str(value))


EXACT = 8_000_000  # a segment longer than any video
NAMED = BeforeValidator(_parameter_values)
LISTED = BeforeValidator(listed)
_AS_TEXT = PlainSerializer(lambda value: f"{value!s}")

Number = Annotated[float, BeforeValidator(_number)]
Amount = Annotated[Number, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Index = Annotated[int, Field(ge=0)]
Level = Annotated[Number, AfterValidator(_level)]
Name = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int) else value)]
Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Values = Annotated[dict[str, Number], NAMED]
Span = Annotated[tuple[float, float], PlainValidator(_span), PlainSerializer(lambda ends: "{!r}:{!r}".format(*ends))]
Spans = Annotated[dict[str, Span], NAMED]
Code = Annotated[str | Callable[..., Any], PlainValidator(_code), _AS_TEXT]
Segment = Annotated[int, PlainValidator(_segment), PlainSerializer(lambda value: "exact" if value == EXACT else value)]
LengthError = Annotated[float, *_quantity(replace(units.LENGTH, limits=(0, 1e4)))]
TemperatureError = Annotated[float, *_quantity(units.TEMPERATURE_STEP)]
Length = Annotated[float, *_quantity(units.LENGTH)]
Wavelength = Annotated[float, *_quantity(replace(units.LENGTH, examples="520nm", limits=optics.WAVELENGTH_LIMITS_UM))]
Aperture = Annotated[Number, Field(ge=optics.APERTURE_LIMITS[0], le=optics.APERTURE_LIMITS[1])]
Contrast = Annotated[str, one_of(optics.CONTRASTS)]
Sample = Annotated[str, one_of(optics.SAMPLES)]
Interval = Annotated[float, *_quantity(units.INTERVAL)]
IntervalOrPlayback = Annotated[float | str, *_quantity(units.INTERVAL, "playback")]
Duration = Annotated[float, *_quantity(units.DURATION)]
DurationOrFit = Annotated[float | str, *_quantity(units.DURATION, "fit")]
Temperature = Annotated[float, *_quantity(units.TEMPERATURE)]
ViscosityOrWater = Annotated[float | str, *_quantity(units.VISCOSITY, "water")]
Size = Annotated[float, *_quantity(units.SIZE)]
Frames = Annotated[FrameRange, PlainValidator(_frame_range), _AS_TEXT]
Roi = Annotated[Rectangle, PlainValidator(_rectangle), _AS_TEXT]
QRange = Annotated[str | WavevectorRange, PlainValidator(_q_range), _AS_TEXT]
