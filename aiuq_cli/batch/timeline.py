"""The points of a series: the windows of one video, or videos with times from an option or a sample sheet."""

from collections.abc import Callable, Iterable, Sequence
from copy import replace
from pathlib import Path
from typing import Annotated

from aiuq_cli.analyses.series import Point, Timeline, windows
from aiuq_cli.batch.sheet import read_sheet
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.config import Entries, Entry, settle
from aiuq_cli.settings.fields import LISTED, Duration, listed
from aiuq_cli.settings.many import SeriesSettings
from aiuq_cli.settings.units import TIMES_S, split_quantity, unit_factor
from aiuq_cli.support.errors import UsageError

type SettingsOf = Callable[[Path | Array, Entries], SeriesSettings]  # a video, given the entries of its own


class _Times(Settings):
    times: Annotated[tuple[Duration, ...], LISTED]


def _seconds(times: Entry) -> tuple[float, ...]:
    return settle(_Times, {"times": times}).times


def _given_unit(times: Iterable[object]) -> str:
    """The one unit in which all the times are written, by its short name, unless that is the second."""
    factors = {unit_factor(unit, TIMES_S) for number, unit in map(split_quantity, map(str, times)) if number}
    return next((name for name in ("ms", "min", "h") if factors == {TIMES_S[name]}), "")


def _from_sheet(sheet: Path, videos: Sequence[Path], settings_of: SettingsOf) -> Timeline:
    points, written = [], []
    for row in read_sheet(sheet, videos):
        if not (time := row.entries.get("time")):
            raise UsageError(f"{sheet} gives no time for {row.video.name}. Add a column such as 'time (min)'.")
        points.append(
            Point(_seconds(replace(time, value=[time.value]))[0], row.video, settings_of(row.video, row.entries))
        )
        written.append(time.value)
    if not points:
        raise UsageError(f"{sheet} lists no videos.")
    return Timeline(points, "s", _given_unit(written))


def timeline(
    videos: Sequence[Path | Array],
    settings: SeriesSettings,
    times: Entry | None,
    settings_of: SettingsOf,
    members: Sequence[Entries] = (),
) -> Timeline:
    """`times` lists the time of each video. `members` are each one's own settings, from a stored result."""
    if settings.sheet and not (settings.window or times):
        return _from_sheet(settings.sheet, [video for video in videos if isinstance(video, Path)], settings_of)
    if settings.window and len(videos) == 1 and not times:
        return windows(videos[0], settings)
    if times and len(seconds := _seconds(times)) == len(videos) > 1 and not settings.window:
        rows = zip(seconds, videos, members or [{}] * len(videos), strict=True)
        points = [Point(time, video, settings_of(video, own)) for time, video, own in rows]
        return Timeline(points, "s", _given_unit(listed(times.value)))
    raise UsageError("Give one video and --window, or several videos and as many --times, or a --sheet.")
