"""What `aiuq groups` reads: the rows of a batch's summary.csv, each with its condition and its replicate."""

import contextlib
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import replace
from pathlib import Path, PurePosixPath

from aiuq_cli.pipeline.store import load_result
from aiuq_cli.results.curves import common_lag
from aiuq_cli.results.estimate import Estimate
from aiuq_cli.results.result import Result, typed
from aiuq_cli.settings.estimation import MODEL_NAMES
from aiuq_cli.settings.groups import GroupSettings
from aiuq_cli.settings.units import parse_number
from aiuq_cli.support.errors import InputError, UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.notices import Notice
from aiuq_cli.support.spelling import nearest
from aiuq_cli.tables.reading import BLANKS, Row, Table, column_key, is_named, is_number, read_table

AT_A_LAG = ("MSD", "exponent")  # quantities that are read off each video's curve, at one lag for all
USUAL_LEVEL = 0.95  # of a row's interval, if its result is not there to say
NAMED_ROWS = 3


class Measurement(Frozen):
    video: str
    condition: str
    replicate: str
    estimate: Estimate
    result: Result | None  # if it is still beside the summary

    @property
    def level(self) -> float:
        return self.result.level if self.result else USUAL_LEVEL


class Experiment(Frozen):
    by: str  # as the table spells them
    of: str
    model: str
    lag: float | None  # at which a quantity of AT_A_LAG is taken
    measurements: Sequence[Measurement]
    notices: Sequence[Notice]


def value_key(cell: str) -> str | float:
    """Control and control are one condition, and so are 1 and 1.0."""
    return parse_number(cell) if is_number(cell) else " ".join(unicodedata.normalize("NFKC", cell).casefold().split())


def _cells(table: Table, name: str) -> list[str]:
    """Without the mark by which a summary keeps text such as +drug from being run as a formula. Blank if missing."""
    place = table.find(name)
    return ["" if place is None else row.cells[place].removeprefix("'") for row in table.rows]


def _labels(table: Table, name: str) -> tuple[str, list[str]]:
    """A column's heading and its values, each in the spelling in which it first appears."""
    if table.find(f"sheet_{name}") is not None:  # the summary has a column of its own by that name
        name = f"sheet_{name}"
    if column_key(name) == "folder" and table.find(name) is None:
        return "folder", [str(PurePosixPath(video).parent) for video in _cells(table, "video")]
    heading, spellings = table.header[table.place(name)], dict[str | float, str]()
    return heading.removeprefix("sheet_"), [spellings.setdefault(value_key(cell), cell) for cell in _cells(table, name)]


def _kept(table: Table, keep: Sequence[bool]) -> Table:
    return replace(table, rows=[row for row, wanted in zip(table.rows, keep, strict=True) if wanted])


def _model_of(label: str) -> str:
    """A label is the model's name, and then whatever part of the file was chosen."""
    return max((name for name in MODEL_NAMES if f"{label.casefold()}_".startswith(f"{name}_")), key=len, default=label)


def _quantity(table: Table, asked: str | None) -> str:
    filled = [name for place, name in enumerate(table.header) if any(is_number(row.cells[place]) for row in table.rows)]
    parameters = [name for name in filled if table.find(f"{name}_lower") is not None]
    if not asked:
        return next(iter([name for name in filled if is_named(name, "D")] + parameters), AT_A_LAG[0])
    if table.find(asked) is not None:
        return table.header[table.place(asked)]
    if not (found := [name for name in AT_A_LAG if name.casefold() == asked.casefold()]):
        raise UsageError(f"{asked} is not in {table.path}. {nearest(asked, [*parameters, *AT_A_LAG])}")
    return found[0]


def _of_one_model(table: Table, asked: str | None, of: str | None) -> tuple[Table, str, str]:
    """The rows of one model, its name, and the quantity to compare."""
    labels = _cells(table, "model")
    if asked:
        table = _kept(table, [asked.casefold() in (label.casefold(), _model_of(label)) for label in labels])
        if not table.rows:
            raise UsageError(f"No row of {table.path} has the model {asked}. {nearest(asked, dict.fromkeys(labels))}")
    of, models = _quantity(table, of), list(map(_model_of, _cells(table, "model")))
    values = _cells(table, "result" if table.find(of) is None else of)
    having = list(dict.fromkeys(model for model, value in zip(models, values, strict=True) if value))
    having = list(filter(None, having)) or having  # a row that names no model goes with any
    if len(having) > 1:
        raise UsageError(f"The models {' and '.join(having)} each give {of}. Choose one with --model.")
    if not having:
        raise InputError(f"No row of {table.path} has a value of {of}.")
    return _kept(table, [model in (having[0], "") for model in models]), having[0], of


def _stored(table: Table) -> list[Result | None]:
    def load(folder: str) -> Result | None:
        with contextlib.suppress(InputError):
            return typed(load_result(table.path.parent / folder / "result.json")) if folder else None
        return None

    return list(map(load, _cells(table, "result")))


def _estimates(table: Table, of: str) -> list[Estimate]:
    """A table with no columns for the interval holds plain numbers, whose scatter is all that is known."""
    places = [table.find(f"{of}_{end}") for end in ("lower", "upper")]
    ends = [table.numbers(table.place(of) if place is None else place) for place in (None, *places)]
    return [Estimate.of(values, unit) for *values, unit in zip(*ends, _cells(table, f"{of}_unit"), strict=True)]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMED_ROWS]) + f" and {len(names) - NAMED_ROWS} more" * (len(names) > NAMED_ROWS)


def _notices(rows: Sequence[Measurement], faults: dict[str, list[str]], within: str | None) -> Iterator[Notice]:
    for fault, names in faults.items():
        yield Notice("videos_left_out", f"Left out, because {fault}: {_some(names)}.")
    repeated = [video for (video, _), count in Counter((row.video, row.condition) for row in rows).items() if count > 1]
    if repeated and not within:
        yield Notice(
            "shared_video",
            f"Several parts of {_some(repeated)} count as separate replicates; if they show one sample, give"
            " --within video.",
        )


def _is_header(by: str, cells: list[str], below: list[Row]) -> bool:
    return len(cells) > 1 and any(is_named(cell, name) for cell in cells for name in ("video", by))


def read_experiment(path: Path, settings: GroupSettings) -> Experiment:
    table = read_table(path, lambda *row: _is_header(settings.by, *row), f"column named video or {settings.by}")
    for name, value in settings.where.items():
        table = _kept(table, [value_key(cell) == value_key(value) for cell in _labels(table, name)[1]])
        if not table.rows:
            raise UsageError(f"No row of {path} is left by --where {name}={value}.")
    table, model, of = _of_one_model(table, settings.model, settings.of)
    (by, conditions), results, lag = _labels(table, settings.by), _stored(table), None
    videos = [name or f"line {row.line}" for name, row in zip(_cells(table, "video"), table.rows, strict=True)]
    replicates = _labels(table, settings.within)[1] if settings.within else [str(row.line) for row in table.rows]
    if table.find(of) is not None:
        estimates = _estimates(table, of)
    elif curves := [result.msd for result in results if result]:
        lag = common_lag(curves)
        estimates = [result.msd.at_lag(lag)[of] if result else Estimate(None, None, None) for result in results]
    else:
        raise InputError(f"The {of} is read from each video's result, and none is beside {path}.")
    kept, faults = [], dict[str, list[str]]()
    for row in map(Measurement, videos, conditions, replicates, estimates, results, strict=True):
        reasons = {
            f"they have no {of}": row.estimate[:3] == (None, None, None),
            f"the data do not determine their {of}": None in row.estimate,
            f"their {by} is blank": row.condition.casefold() in BLANKS - {"-"},  # a dash means untreated
            f"their {settings.within} is blank": not row.replicate,
        }
        if fault := next((fault for fault, holds in reasons.items() if holds), None):
            faults.setdefault(fault, []).append(row.video)
        else:
            kept.append(row)
    if not kept:
        raise InputError(f"No row of {path} can be used, because {next(iter(faults))}.")
    if len(units := {row.estimate.unit for row in kept}) > 1:
        raise InputError(f"{of} is in {' and '.join(sorted(units))}. Give every video a calibration, and fit again.")
    return Experiment(by, of, model, lag, kept, list(_notices(kept, faults, settings.within)))
