"""Results on disk: NAME.aiuq/LABEL/result.json and its tables. No result is ever replaced by a different one."""

import contextlib
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from aiuq_cli.pipeline.identity import identified, identity_of
from aiuq_cli.pipeline.record import FORMAT_VERSION, Record
from aiuq_cli.support.errors import AiuqError, InputError
from aiuq_cli.support.files import (
    PARTIAL,
    absolute,
    json_bytes,
    partial_path,
    relative_path,
    sweep,
    write_file,
)

SUFFIX = ".aiuq"
RESULT = "result.json"
SUMMARY = "summary.json"  # a batch's result
LEDGER = ".ledger"  # marks a batch's folder
OWNER = "source.txt"  # names the input whose results these are
LABELLED = (
    *("method", "anisotropy", "image", "channel", "z", "position"),
    *("frames", "roi", "mask", "regions", "bin", "rank", "by", "of", "within"),
)
INCIDENTAL = ("created", "stages", "folder", "versions", "configs", "input", "settings")  # or held by the identity
UNSAID = (None, "aiuq", "none")


def input_name(source: Path) -> str:
    name = source.name if source.is_dir() else re.sub(r"(\.ome)?\.[^.]*$", "", source.name, flags=re.IGNORECASE)
    return re.sub(r"[*?\[\]]", "_", name)[:200] if not source.exists() else name[:200] or "video"


def settings_label(settings: Record, command: str = "fit") -> str:
    """The model, and whatever else tells apart the results that a shell loop makes from one file."""
    model = settings.get("model") or ""
    words = [command] * (command != "fit") + [model] * model.isidentifier()
    for name in LABELLED:
        if (value := settings.get(name)) not in UNSAID and (name, value) != ("bin", 1):
            word = Path(value).stem if name in ("mask", "regions") else value
            words.append(str(value) if name == "method" else f"{name}-{word}")
    return re.sub(r"[^\w.+-]", "-", "_".join(words))[:120]


def numbered(path: Path) -> Iterator[Path]:
    """LABEL.1, LABEL.2 and so on: where earlier results are set aside."""
    return (path.with_name(f"{path.name}.{number}") for number in itertools.count(1))


def read_stored(folder: Path) -> Record | None:
    """None if the folder holds no result, or a damaged one."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        result = json.loads((folder / RESULT).read_bytes())
        return result | {"identity": identity_of(result)}
    return None


def _has_moved(owner: bytes, folder: Path, result: Record) -> bool:
    """Whether the input that owns `folder` is gone, and had the content of this result's input."""
    if (folder.parent / os.fsdecode(owner.rpartition(b"\n")[2])).exists() or not isinstance(result["input"], dict):
        return False
    inputs = (stored["input"] for one in folder.iterdir() if (stored := read_stored(one)))
    return any(isinstance(one, dict) and one.get("xxh128") == result["input"].get("xxh128") for one in inputs)


def _claim(parent: Path, source: Path, result: Record) -> Path:
    """NAME.aiuq, or NAME-2.aiuq and so on if another input of that name came first.

    The owner is named by a relative path and an absolute one. One holds if the results move, the other if all does.
    """
    beside = source.parent.resolve() == parent.resolve()
    full = os.fsencode(source.name if beside else source.resolve())
    relative = full if beside else os.fsencode(relative_path(source.resolve(), parent.resolve()))
    ours = full if beside else relative + b"\n" + full
    for number in itertools.count(1):
        folder = parent / f"{input_name(source)}{f'-{number}' * (number > 1)}{SUFFIX}"
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError), (folder / OWNER).open("xb") as file:
            file.write(ours)
        if (owner := (folder / OWNER).read_bytes()) in (ours, b""):  # empty for an instant while another run writes it
            break
        same = owner.startswith(relative + b"\n") or (b"\n" + owner).endswith(b"\n" + full)
        if same or _has_moved(owner, folder, result):
            write_file(folder / OWNER, ours)
            break
    return folder


def _says_the_same(earlier: Record | None, result: Record) -> bool:
    """One identity can hide a change, in a module that a Python model imports, so the numbers are compared too."""

    def substance(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: substance(item) for name, item in value.items() if name not in INCIDENTAL}
        return (
            list(map(substance, value)) if isinstance(value, list) and value and isinstance(value[0], dict) else value
        )

    return earlier is not None and substance(earlier) == substance(result)


def _put_in_place(staged: Path, folder: Path) -> None:
    """A folder cannot be renamed onto one that holds files, so runs that overlap lose nothing."""
    result = read_stored(staged)
    assert result
    while True:
        if _says_the_same(read_stored(folder), result):
            for file in staged.iterdir():
                if file.name == RESULT or not (folder / file.name).exists():  # the user may have added to a table
                    file.replace(folder / file.name)
            return
        move, target = staged, folder
        if os.path.lexists(folder):
            move, target = folder, next(name for name in numbered(folder) if not os.path.lexists(name))
        try:
            move.rename(target)
        except OSError:
            if os.path.lexists(move) and not os.path.lexists(target):  # else another run came first
                raise
        if not staged.exists():
            return


def _write(parent: Path, source: Path, result: Record, files: Mapping[str, bytes]) -> Record:
    folder = _claim(parent, source, result) / settings_label(result["settings"], result["command"])
    stored = result | {"folder": str(folder)}
    sweep(folder.parent)
    sweep(folder)
    staged = partial_path(folder)
    try:
        staged.mkdir()
        for name, content in {**files, RESULT: json_bytes(stored)}.items():
            write_file(staged / name, content)
        _put_in_place(staged, folder)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    return stored


def store_result(result: Record, source: Path, out: Path | None, files: Mapping[str, bytes]) -> Record:
    """The result as stored. Beside an input whose folder is read-only means in the working folder."""
    source = absolute(source)
    if out is None:
        out = next(folder for folder in source.parents if folder.is_dir())
        out = out if os.access(out, os.W_OK) else Path.cwd()
    try:
        result = identified(result)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename} any more: {error.strerror}.") from error
    try:
        return _write(out, source, result, files)
    except OSError as error:
        raise AiuqError(f"Cannot write the result under {out}: {error.strerror}. Give another --out.") from error


def load_result(path: Path) -> Record:
    """A stored result, from its file or from a folder that holds just one."""
    found = [file for file in (path / SUMMARY, path / RESULT) if file.is_file()][:1] if path.is_dir() else [path]
    found = found or sorted(file for file in path.rglob(RESULT) if file.parent.suffix != PARTIAL)
    if len(found) != 1:
        choices = ", ".join(str(one.parent) for one in found[:8])
        raise InputError(f"{path} holds {len(found)} results{f'. Name one: {choices}' * bool(found)}.")
    try:
        result = json.loads(found[0].read_bytes())
        version = int(result["format_version"])
    except OSError as error:
        raise InputError(f"Cannot read {found[0]}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{found[0]} is not a result of aiuq, or it is damaged.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{found[0]} is in format {version}, from a later aiuq. Upgrade to open it.")
    return result | {"folder": str(found[0].parent.absolute())}
