"""What the result of every command holds. The command NAME has its own type in results/NAME.py."""

import copy
import importlib
import io
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any, BinaryIO, ClassVar, Self

from aiuq_cli.results.curves import NO_MSD, Curve, Moduli, Msd
from aiuq_cli.results.estimate import Estimate
from aiuq_cli.results.part import EMPTY, Part, Record, plain
from aiuq_cli.results.tables import ESTIMATE, Column, Table
from aiuq_cli.support.errors import InputError
from aiuq_cli.support.notices import Notice

THUMBNAIL = "frame.json"
DECOMPOSITION = "decomposition.h5"
CHAINS = "chains.nc"

_KINDS: dict[str, type[Result]] = {}  # by command


class Input(Part):
    path: str | None  # None for an array
    xxh128: str | None = None  # the digest of its content

    @property
    def name(self) -> str:
        return PurePath(self.path or "array").name


class Recording(Part):
    """The part of a video that was used, and its calibration."""

    frames: int
    height: int
    width: int
    pixel_size_um: float | None
    pixel_height_um: float | None = None
    frame_interval_s: float | None
    sources: dict[str, str]  # where each calibration came from

    def text(self) -> str:
        length, time = "no pixel size, so lengths are in px", "no frame interval, so times are in frames"
        if self.pixel_size_um:
            height = f" × {self.pixel_height_um:.4g}" if self.pixel_height_um else ""
            length = f"pixel {self.pixel_size_um:.4g}{height} um ({self.sources['pixel_size']})"
        if self.frame_interval_s:
            time = f"interval {self.frame_interval_s:.4g} s ({self.sources['frame_interval']})"
        return f"{self.frames} frames of {self.width} × {self.height}; {length}; {time}"


class Measured(Part):
    """What a fit measures. A whole result has these fields, and so has each of its members, such as one video."""

    json_keys: ClassVar[Mapping[str, str]] = {"notices": "warnings"}

    parameters: dict[str, Estimate] = EMPTY
    msd: Msd = NO_MSD
    moduli: Moduli | None = None
    compliance: Curve | None = None
    notices: tuple[Notice, ...] = ()

    @property
    def has_msd(self) -> bool:
        return len(self.msd.lag) > 0

    @property
    def warning_codes(self) -> str:
        return " ".join(dict.fromkeys(notice.code for notice in self.notices))


class Result(Measured, Mapping[str, Any]):
    """It is also a read-only mapping with the content of result.json."""

    pictured: ClassVar[bool] = False  # whether its main figure is stored even if no report is asked for

    command: str
    model: str = ""
    method: str = ""
    level: float = 0.95  # of the intervals
    video: Recording | None = None
    input: Input | tuple[Input, ...]
    settings: Record
    versions: dict[str, str]
    created: str
    stages: dict[str, str] = EMPTY  # "computed" or "reused"
    configs: tuple[str, ...] = ()  # the files that gave settings
    folder: str | None = None  # once it is stored

    def __init_subclass__(cls, command: str) -> None:
        _KINDS[command] = cls

    def __getitem__(self, key: str) -> Any:
        return self.record[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.record)

    def __len__(self) -> int:
        return len(self.record)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.input if isinstance(self.input, tuple) else (self.input,)

    @property
    def title(self) -> str:
        return self.input.name if isinstance(self.input, Input) else f"aiuq {self.command}"

    def headline(self) -> str:
        """What was fitted, and how."""
        words = ", ".join(f"{key} {name}" for key, name in (("model", self.model), ("method", self.method)) if name)
        return words[:1].upper() + words[1:]

    def tables(self) -> Iterator[Table]:
        """The first is the main one."""
        if self.parameters:
            names, estimates = list(self.parameters), list(self.parameters.values())
            yield Table("parameters", [Column("parameter", names), Column(ESTIMATE, estimates)])
        if self.has_msd:
            yield self.msd.full_table(*self._msd_columns())
        if self.moduli:
            yield self.moduli.table()
        if self.compliance:
            yield self.compliance.table("compliance")

    def _msd_columns(self) -> list[Column]:
        """Further columns of msd.csv."""
        return []

    def facts(self) -> Iterator[str]:
        """Sentences that follow the tables."""
        return iter(())

    @property
    def attachments(self) -> Mapping[str, bytes]:
        """Files that belong to the result and are no tables, such as chains. A loaded result leaves them on disk."""
        return vars(self).get("attachments", {})

    def attaching(self, files: Mapping[str, bytes]) -> Self:
        result = copy.copy(self)
        vars(result)["attachments"] = {**self.attachments, **files}
        return result

    def attachment(self, name: str) -> BinaryIO | None:
        """An attached file, from memory or from the result's folder. The caller closes it."""
        if name in self.attachments:
            return io.BytesIO(self.attachments[name])
        path = Path(self.folder or "", name)
        return path.open("rb") if self.folder and path.is_file() else None

    def files(self) -> dict[str, bytes]:
        """All that is stored beside result.json, by name."""
        return {f"{table.name}.csv": table.csv() for table in self.tables() if table.saved} | dict(self.attachments)

    def replaced(self, **keys: Any) -> Self:
        """With these keys of the JSON changed."""
        return self.of(self.record | plain(keys)).attaching(self.attachments)


def typed(record: Mapping[str, Any]) -> Result:
    """A stored record as the type of its command."""
    if isinstance(record, Result):
        return record
    place, command = record.get("folder", "The result"), str(record.get("command"))
    try:
        if command.isidentifier():
            importlib.import_module(f"aiuq_cli.results.{command}")
        return _KINDS[command].of(dict(record))
    except (ModuleNotFoundError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{place} is incomplete or was edited ({type(error).__name__}: {error}).") from error
