from collections import Counter
from typing import Annotated, Literal

import typer

from aiuq_cli.commands.options import Call, with_settings
from aiuq_cli.report.text import printable, size, table
from aiuq_cli.settings.schema import CachePlace


@with_settings(CachePlace)
def command(
    call: Call[CachePlace], action: Annotated[Literal["list", "verify", "prune"], typer.Argument()] = "list"
) -> None:
    """verify removes damaged entries, which the next run rebuilds. prune cuts the cache down to --cache-size;
    --cache-size 0 empties it. Results are never touched."""
    from aiuq_cli.pipeline.cache import Cache, remove

    cache = Cache.of(call.settings)
    removed = cache.prune() if action == "prune" else []
    damaged = [entry for entry in cache.entries() if action == "verify" and not entry.is_sound()]
    removed += remove(damaged)
    counts, sizes = Counter[str](), Counter[str]()
    for entry in cache.entries():
        counts[entry.stage] += 1
        sizes[entry.stage] += entry.bytes
    stages = {name: {"entries": counts[name], "bytes": sizes[name]} for name in sorted(counts)}
    lines = [f"{printable(cache.folder)}: {counts.total()} entries, {size(sizes.total())} of {size(cache.limit_bytes)}"]
    lines += table([(name, counts[name], size(sizes[name])) for name in stages], right=[1, 2])
    if action != "list":
        lines.append(f"{len(damaged)} damaged; " * (action == "verify") + f"{len(removed)} removed.")
    call.show({"folder": str(cache.folder), "stages": stages, "damaged": len(damaged), "removed": len(removed)}, lines)
