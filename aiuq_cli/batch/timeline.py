"""The points of a series: the windows of one video, or videos with times from an option or a sample sheet."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from aiuq_cli.analyses.series import Point, Timeline, windows
from aiuq_cli.batch.sheet import read_sheet
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.config import Entries, Entry
from aiuq_cli.settings.fields import listed
from aiuq_cli.settings.many import SeriesSettings
from aiuq_cli.settings.units import TIMES_S, split_quantity, unit_factor
from aiuq_cli.support.errors import UsageError

type Settle = Callable[[Path | Array, Entries], SeriesSettings]  # a video's settings, given the entries of its own


def _given_unit(times: Iterable[object]) -> str:
    """The one unit in which all the times are written, by its short name, unless that is the second."""
    factors = {unit_factor(unit, TIMES_S) for number, unit in map(split_quantity, map(str, times)) if number}
    return next((name for name in ("ms", "min", "h") if factors == {TIMES_S[name]}), "")


def _from_sheet(sheet: Path, videos: Sequence[Path], settle: Settle) -> Timeline:
    points, written = [], []
    for row in read_sheet(sheet, videos):
        if not (time := row.entries.get("time")):
            raise UsageError(f"{sheet} gives no time for {row.video.name}. Add a column such as 'time (min)'.")
        own = settle(row.video, row.entries | {"times": Entry([time.value], time.place)})
        points.append(Point((own.times or [0])[0], row.video, own))
        written.append(time.value)
    if not points:
        raise UsageError(f"{sheet} lists no videos.")
    return Timeline(points, "s", _given_unit(written))


def timeline(
    videos: Sequence[Path | Array],
    settings: SeriesSettings,
    entries: Entries,
    settle: Settle,
    members: Sequence[Entries] = (),
) -> Timeline:
    """`entries` are the settings as they were written. `members` are each video's own, from a stored result."""
    if settings.sheet and not (settings.window or settings.times):
        return _from_sheet(settings.sheet, [video for video in videos if isinstance(video, Path)], settle)
    if settings.window and len(videos) == 1 and not settings.times:
        return windows(videos[0], settle(videos[0], {}))
    if settings.times and len(settings.times) == len(videos) > 1 and not settings.window:
        rows = zip(settings.times, videos, members or [{}] * len(videos), strict=True)
        points = [Point(time, video, settle(video, own)) for time, video, own in rows]
        return Timeline(points, "s", _given_unit(listed(entries["times"].value)))
    raise UsageError("Give one video and --window, or several videos and as many --times, or a --sheet.")
