"""Quantities as people and files spell them, converted to µm, s, K and Pa·s."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping

from aiuq_cli.support.frozen import Frozen

ZERO_CELSIUS_K = 273.15
ROOM_KELVINS = (250, 380)  # as degrees Celsius, these are far more often a slip than a hot stage

_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
_QUANTITY = re.compile(rf"({_NUMBER})(?:\s*/\s*({_NUMBER}))?(.*)", re.DOTALL)


def _spellings(factors: Mapping[float, str]) -> dict[str, float]:
    return {name: factor for factor, names in factors.items() for name in names.split()}


LENGTHS_UM = _spellings(
    {
        1e-6: "pm",
        1e-4: "å angstrom",
        1e-3: "nm nanometer nanometre",
        1.0: "um micron micrometer micrometre",
        1e3: "mm millimeter millimetre",
        1e4: "cm centimeter centimetre",
        25400.0: "in inch inche",
        1e6: "m meter metre",
    }
)
TIMES_S = _spellings(
    {
        1e-9: "ns nanosecond",
        1e-6: "us usec microsecond",
        1e-3: "ms msec millisecond",
        1.0: "s sec second",
        60.0: "min minute",
        3600.0: "h hr hour",
    }
)
_RATES_HZ = _spellings({1.0: "fps hz frames/s frame/s frames/sec frames/second /s", 1e3: "khz kfps"})
_VISCOSITIES_PA_S = _spellings({1.0: "pas", 0.1: "poise", 1e-3: "mpas cp cps centipoise"})
_SIZES_B = _spellings({1: "b", 1e3: "k kb", 1e6: "m mb", 1e9: "g gb", 1e12: "t tb", 2**20: "mib", 2**30: "gib"})
_KELVINS_AT_ZERO = _spellings({0.0: "k kelvin", ZERO_CELSIUS_K: "c celsius degc oc"})


def plain_unit(text: str) -> str:
    """A unit in lower case, without the marks and suffixes that people add to it."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("μ", "u").replace(" per ", "/")
    return re.sub(r"[\s.·⋅*°]", "", text)


def unit_factor(unit: str, factors: Mapping[str, float]) -> float | None:
    unit = re.sub(r"(?<=.)/(px|pix|pixel|frame)$", "", plain_unit(unit))
    singular = unit.removesuffix("s") if len(unit) > 3 else unit
    return factors.get(unit, factors.get(singular))


def parse_number(text: str) -> float:
    """A number with a decimal point or comma. 1,500 could be either of two numbers, so it is refused."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text.strip()):
        raise ValueError(f"{text!r} could have a decimal or a thousands comma. Write it with a point.")
    try:
        value = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{text!r} is not a number.")
    return value


def split_quantity(text: str) -> tuple[float, str]:
    """The number, which may be a fraction, and what follows it."""
    found = _QUANTITY.fullmatch(text.strip().lower().replace("−", "-"))
    if not found:
        raise ValueError(f"{text!r} does not start with a number.")
    divisor = parse_number(found[2] or "1")
    if divisor == 0:
        raise ValueError(f"{text!r} divides by zero.")
    return parse_number(found[1]) / divisor, found[3].strip()


class Dimension(Frozen):
    """A kind of quantity. `convert` gives a value in `unit`, or None for a unit of another kind."""

    unit: str
    examples: str
    convert: Callable[[float, str], float | None]
    limits: tuple[float, float]  # in `unit`; a value outside them is a slip

    def parse(self, text: object) -> float:
        number, unit = split_quantity(re.sub(r"(?<=\d)\s(?=\d{3}(?!\d))", "", str(text)))  # as in 1 500 nm
        value = 0.0 if number == self.limits[0] == 0 and not unit else self.convert(number, unit)
        if value is None:
            raise ValueError(f"{text!r} needs a unit, as in {self.examples}.")
        if not self.limits[0] <= value <= self.limits[1]:
            raise ValueError(f"{text!r} is not between {self.limits[0]:g} and {self.limits[1]:g} {self.unit}.")
        return float(f"{value:.12g}")  # so that 100nm and 0.1um are the same setting

    def spell(self, value: float) -> str:
        return f"{value:.12g}{self.unit}"


def _scaled(factors: Mapping[str, float]) -> Callable[[float, str], float | None]:
    def convert(number: float, unit: str) -> float | None:
        factor = unit_factor(unit, factors)
        return None if factor is None else number * factor

    return convert


def _interval(number: float, unit: str) -> float | None:
    if rate := _RATES_HZ.get(plain_unit(unit)):
        return 1 / (number * rate) if number else math.inf
    return _scaled(TIMES_S)(number, unit)


def _temperature(number: float, unit: str) -> float | None:
    offset = _KELVINS_AT_ZERO.get(plain_unit(unit))
    if offset and ROOM_KELVINS[0] <= number <= ROOM_KELVINS[1]:
        raise ValueError(f"{number:g}C looks like kelvins. Write {number:g}K, or {number + offset:g}K if it is so hot.")
    return None if offset is None else number + offset


LENGTH = Dimension("um", "0.1um or 100nm", _scaled(LENGTHS_UM), (1e-4, 1e4))
INTERVAL = Dimension("s", "20ms or 50fps", _interval, (1e-8, 1e6))
DURATION = Dimension("s", "5ms or 2min", _scaled(TIMES_S), (0, 1e9))
TEMPERATURE = Dimension("K", "25C or 298K", _temperature, (150, 1500))
TEMPERATURE_STEP = Dimension("K", "0.5K", _scaled(dict.fromkeys(_KELVINS_AT_ZERO, 1.0)), (0, 100))
VISCOSITY = Dimension("Pa.s", "1mPa.s or 0.89cP", _scaled(_VISCOSITIES_PA_S), (1e-6, 1e12))
SIZE = Dimension("B", "500MB or 2GB", _scaled(_SIZES_B), (0, 1e16))
