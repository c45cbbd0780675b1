"""From what a user wrote to a stored result: the steps that the command line and the Python API share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import field

from aiuq_cli.analyses.registry import analyse
from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.config import Entries, configs_in, names_a_file, settle
from aiuq_cli.settings.folders import entries_for
from aiuq_cli.settings.keys import analysis_keys
from aiuq_cli.settings.schema import Output
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.notices import Notice

if TYPE_CHECKING:
    from aiuq_cli.results.result import Result


class Request[Schema: Settings](Frozen):
    """An input is a path, or data in memory."""

    schema: type[Schema]
    config: Entries
    options: Entries
    members: Sequence[Entries] = ()  # each input's own settings, from a stored result
    digests: Sequence[str | None] = ()  # of each input, when a stored result is run again
    configs: set[Path] = field(default_factory=set)  # the files from which settings have been taken so far

    @property
    def entries(self) -> Entries:
        return self.config | self.options

    @property
    def settings(self) -> Schema:
        return self.settle(self.schema)

    def settle[Other: Settings](self, schema: type[Other], entries: Entries | None = None) -> Other:
        entries = self.entries if entries is None else entries
        self.configs.update(configs_in(entries))
        return settle(schema, entries, analysis_keys if schema.shares_configs else lambda: ("input", "command"))

    def settings_of(self, source: object, own: Entries | None = None) -> Schema:
        """With any aiuq.yaml beside or above the input, unless a stored result has already given every setting."""
        if isinstance(source, Path) and not self.digests:
            return self.settle(self.schema, entries_for(self.schema, source, self.config, self.options, own))
        return self.settle(self.schema, self.config | (own or {}) | self.options)

    @contextmanager
    def progress(self) -> Iterator[Callable[[str, float], None]]:
        yield lambda *_: None

    def stores(self, settings: Output) -> bool:
        """Whether the result is written to disk. From Python, it is only if something there is asked for."""
        return bool(settings.out or settings.report or settings.figures)

    def deliver(self, result: Result, source: object, settings: Output) -> Result:
        if not self.stores(settings):
            return result
        from aiuq_cli.batch.publishing import publish

        return publish(result, source if isinstance(source, Path) else Path("array"), settings)

    def _run(self, name: str, subject: object, source: object, settings: Any) -> Result:
        """`subject` is what the analysis takes, and `source` is the input after which its folder is named."""
        with self.progress() as progress:
            result = analyse(name, subject, settings, progress)
        if any(was not in (None, now.xxh128) for was, now in zip(self.digests, result.inputs, strict=False)):
            changed = Notice("input_changed", "The input is not the one that the record was made from.")
            result = result.replaced(warnings=[*result.notices, changed])
        if self.configs:
            result = result.replaced(configs=sorted(map(str, self.configs)))
        return self.deliver(result, source, settings)

    def run(self, name: str, source: object) -> Result:
        """The analysis `name` of one input."""
        return self._run(name, source, source, self.settings_of(source))

    def run_jointly(self, videos: Sequence[object]) -> Result:
        if len(videos) < 2:
            raise UsageError("A joint fit takes two videos or more.")
        members = self.members or [{}] * len(videos)
        parts = [(video, self.settings_of(video, own)) for video, own in zip(videos, members, strict=True)]
        return self._run("joint", parts, *parts[0])

    def run_series(self: Request[Any], videos: Sequence[Any]) -> Result:
        """Here `times` lists the time of each video, unless it names a table of the frames' times."""
        from aiuq_cli.batch.timeline import timeline

        times, request = self.entries.get("times"), self
        if times and (isinstance(times.value, Path) or names_a_file("times", times.value)):
            times = None
        elif times:
            config, options = (
                {key: part[key] for key in part if key != "times"} for part in (self.config, self.options)
            )
            request = replace(self, config=config, options=options)
        settings = request.settings_of(videos[0]) if len(videos) == 1 else request.settings
        points = timeline(videos, settings, times, request.settings_of, self.members)
        return request._run("series", points, settings.sheet or videos[0], settings)

    def run_groups(self, results: Path) -> Result:
        """`results` is a table, or a batch's folder or its summary.json."""
        from aiuq_cli.batch.publishing import refresh

        folder = results.parent if results.name == "summary.json" else results
        if folder.is_dir():
            refresh(folder)
        return self.run("groups", folder / "summary.csv" if folder.is_dir() else results)
