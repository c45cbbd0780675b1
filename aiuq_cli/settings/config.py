"""YAML configs, and the merging of settings from several places with errors that say where a value stood."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from aiuq_cli.models.formula import is_python
from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.fields import listed, plain_key
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.files import absolute
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.spelling import nearest

if TYPE_CHECKING:
    import yaml

MAX_CONFIG_BYTES = 1_000_000
MAX_RESULT_BYTES = 100_000_000
MAX_DEPTH = 6
PATH_KEYS = frozenset({"input", "mask", "regions", "out", "cache_dir", "sheet", "log_file", "predict"})


class Entry(Frozen):
    value: Any
    place: str  # where the user wrote it
    config: Path | None = None  # the YAML file that holds it


type Entries = dict[str, Entry]


def from_options(values: Mapping[str, Any]) -> Entries:
    return {name: Entry(value, f"--{name.replace('_', '-')}") for name, value in values.items() if value is not None}


def configs_in(entries: Entries) -> list[Path]:
    """The YAML files that gave any of these values."""
    return sorted({entry.config for entry in entries.values() if entry.config})


def names_a_file(name: str, value: object) -> bool:
    """Whether a value is a path, which starts from the folder of its config or sheet. `times` may also be a list."""
    times_file = name == "times" and isinstance(value, str) and re.search(r"\.[A-Za-z]\w*$", value)
    return name in PATH_KEYS or bool(times_file) or is_python(value)


def _pairs(node: yaml.Node, path: Path, top: bool) -> dict[str, tuple[int, yaml.Node]]:
    """A mapping's line and value for each key. PyYAML would let a repeated key win silently."""
    pairs: dict[str, tuple[int, yaml.Node]] = {}
    for key, value in node.value:
        name, line = plain_key(str(key.value)) if top else str(key.value), key.start_mark.line + 1
        if name in pairs:
            raise UsageError(f"{path}, line {line}: {name} is already set on line {pairs[name][0]}.")
        pairs[name] = line, value
    return pairs


def _plain(node: yaml.Node, path: Path, seen: set[int], depth: int = 0) -> Any:
    """Scalars stay text, so that the schema gives the types: YAML would read 10:20 as 620."""
    if node.id == "scalar":  # type: ignore[attr-defined]
        unset = not node.style and node.value.casefold() in ("", "~", "null")  # type: ignore[attr-defined]
        return None if unset else node.value
    if id(node) in seen or depth > MAX_DEPTH:
        raise UsageError(f"{path}, line {node.start_mark.line + 1}: write this value out, without aliases or nesting.")
    seen.add(id(node))
    if node.id == "sequence":  # type: ignore[attr-defined]
        return [_plain(item, path, seen, depth + 1) for item in node.value]
    return {name: _plain(value, path, seen, depth + 1) for name, (_, value) in _pairs(node, path, False).items()}


def _beside(config: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_beside(config, item) for item in value]
    return str(config.parent / Path(value).expanduser()) if isinstance(value, str) else value


def _read_bytes(path: Path, limit: int = MAX_CONFIG_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the config {path}: {error.strerror}.") from error
    if len(content) > limit:
        raise UsageError(f"{path} is larger than a config may be ({limit // 10**6} MB).")
    return content


def read_config(path: Path) -> Entries:
    import yaml

    try:
        root = yaml.compose(_read_bytes(path), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{where}: not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not text in UTF-8. Save it in that encoding.") from error
    except RecursionError as error:
        raise UsageError(f"{path} is nested too deeply to be a config.") from error
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise UsageError(f"{path} must hold lines of the form 'key: value'.")
    entries, seen = {}, set[int]()
    for name, (line, node) in _pairs(root, path, True).items():
        if (value := _plain(node, path, seen)) is not None:
            value = _beside(path, value) if names_a_file(name, value) else value
            entries[name] = Entry(value, f"{path}, line {line}: {name}", absolute(path))
    return entries


def without_python(entries: Entries) -> Entries:
    """For settings that came with the data or with a stored result, which must never run code."""
    for entry in entries.values():
        if is_python(entry.value):
            raise UsageError(f"{entry.place} would run Python, which only an option or a config that you name may do.")
    return entries


class Recorded(Frozen):
    """How a stored result was made."""

    entries: Entries
    members: list[Entries]  # each input's own settings, if it has several
    digests: list[str | None]  # of each input


def read_record(path: Path) -> Recorded | None:
    """None if the file is not a result."""

    def entries(values: Mapping[str, Any]) -> Entries:
        return without_python(
            {name: Entry(value, f"{path}: {name}") for name, value in values.items() if value is not None}
        )

    try:
        result = json.loads(_read_bytes(path, MAX_RESULT_BYTES if path.suffix == ".json" else MAX_CONFIG_BYTES))
        inputs = result["input"] if isinstance(result["input"], list) else [result["input"]]
        values = {"command": result["command"], "input": [one["path"] for one in inputs], **result["settings"]}
        members = [entries(member.get("settings", {})) for member in result.get("videos", result.get("points", ()))]
        return Recorded(entries(values), members, [one.get("xxh128") for one in inputs])
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return None


def settle[Schema: Settings](
    schema: type[Schema], entries: Entries, unused: Callable[[], Collection[str]] = tuple
) -> Schema:
    """Check the entries. The keys from `unused` belong to other commands, and pass unread unless `schema` has them."""
    known = schema.model_fields
    for name, entry in entries.items():
        if name not in known and name not in unused():
            raise UsageError(f"{entry.place} is not a setting. {nearest(name, [*known, *unused()])}")
    try:
        return schema.model_validate({name: entry.value for name, entry in entries.items() if name in known})
    except ValidationError as failure:
        error = failure.errors()[0]
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] != "value_error":
            message = f"{error['input']!r} will not do. {message.partition(', unable')[0]}."
        if error["loc"] == ("model",) and len(listed(error["input"])) > 1:
            message = "several models are for aiuq batch. Choose one with --model."
        place = f"{entries[str(error['loc'][0])].place}: " if error["loc"] and error["loc"][0] in entries else ""
        raise UsageError(place + message) from None
