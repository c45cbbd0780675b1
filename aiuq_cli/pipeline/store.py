"""Results on disk: NAME.aiuq/LABEL/result.json and its tables. No result is ever replaced by a different one."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aiuq_cli.pipeline.record import FORMAT_VERSION, Record
from aiuq_cli.support.errors import AiuqError, InputError
from aiuq_cli.support.files import PARTIAL, absolute, columns_csv, json_bytes, write_file

SUFFIX = ".aiuq"
RESULT = "result.json"
THUMBNAIL = "frame.json"
DECOMPOSITION = "decomposition.h5"
CHAINS = "chains.nc"
OWNER = "source.txt"  # names the input whose results these are
LABELLED = ("method", "anisotropy", "image", "channel", "z", "position", "frames", "roi", "mask", "bin", "rank")
UNSAID = (None, "aiuq", "none")
ENDS = ("estimate", "lower", "upper")


def input_name(source: Path) -> str:
    name = source.name if source.is_dir() else re.sub(r"(\.ome)?\.[^.]*$", "", source.name, flags=re.IGNORECASE)
    return re.sub(r"[*?\[\]]", "_", name)[:200] if not source.exists() else name[:200] or "video"


def settings_label(settings: Record, command: str = "fit") -> str:
    """The model, and whatever else tells apart the results that a shell loop makes from one file."""
    model = settings.get("model") or ""
    words = [command] * (command != "fit") + [model] * model.isidentifier()
    for name in LABELLED:
        if (value := settings.get(name)) not in UNSAID and (name, value) != ("bin", 1):
            words.append(str(value) if name == "method" else f"{name}-{Path(value).stem if name == 'mask' else value}")
    return re.sub(r"[^\w.+-]", "-", "_".join(words))[:120]


def _claim(parent: Path, source: Path) -> Path:
    """NAME.aiuq, or NAME-2.aiuq and so on if another input of that name came first."""
    beside = source.parent.resolve() == parent.resolve()
    owner = os.fsencode(source.name if beside else source.resolve())
    for number in itertools.count(1):
        folder = parent / f"{input_name(source)}{f'-{number}' * (number > 1)}{SUFFIX}"
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError), (folder / OWNER).open("xb") as file:
            file.write(owner)
        if (folder / OWNER).read_bytes() in (owner, b""):  # it is empty for an instant while another run writes it
            break
    return folder


def _identity(result: Record) -> object:
    return result["input"], result["settings"], result["versions"]["aiuq"]


def _set_aside(folder: Path, result: Record) -> None:
    """An earlier result from other settings, or from other pixels, moves to LABEL.1, LABEL.2 and so on."""
    with contextlib.suppress(FileNotFoundError):
        content = (folder / RESULT).read_bytes()
        with contextlib.suppress(ValueError, KeyError, TypeError):
            if _identity(json.loads(content)) == _identity(result):
                return
        names = (folder.with_name(f"{folder.name}.{number}") for number in itertools.count(1))
        folder.rename(next(name for name in names if not name.exists()))


def band_columns(name: str, curve: Record) -> dict[str, list[Any]]:
    return {name + f"_{end}" * (end != "estimate"): curve[end] for end in ENDS}


def curve_tables(result: Record) -> dict[str, bytes]:
    tables = {}
    if msd := result.get("msd"):
        area = msd["unit"].replace("^", "")
        columns = {f"lag_{msd['lag_unit']}": msd["lag"]}
        for name in (name for name in result if name.startswith("msd")):
            columns |= band_columns(f"{name}_{area}", result[name])
        tables["msd.csv"] = columns_csv(columns | band_columns("exponent", msd["exponent"]))
    if moduli := result.get("moduli"):
        columns = (
            {"omega_rad_per_s": moduli["omega"]}
            | band_columns("storage_Pa", moduli["storage"])
            | band_columns("loss_Pa", moduli["loss"])
        )
        tables["moduli.csv"] = columns_csv(columns)
        tables["compliance.csv"] = columns_csv(
            {"lag_s": result["compliance"]["lag"]} | band_columns("compliance_per_Pa", result["compliance"])
        )
    return tables


def _write(parent: Path, source: Path, result: Record, files: Mapping[str, bytes]) -> Record:
    folder = _claim(parent, source) / settings_label(result["settings"], result["command"])
    stored = {name: value for name, value in result.items() if name != "thumbnail"} | {"folder": str(folder)}
    thumbnail = {THUMBNAIL: json_bytes(result["thumbnail"])} if "thumbnail" in result else {}
    contents = {**curve_tables(result), **thumbnail, **files, RESULT: json_bytes(stored)}
    with TemporaryDirectory(PARTIAL, ".", folder.parent) as staging:  # a full disk must not move the earlier result
        for name, content in contents.items():
            write_file(Path(staging, f"{name}{PARTIAL}"), content)
        _set_aside(folder, result)
        folder.mkdir(exist_ok=True)
        for name in contents:
            Path(staging, f"{name}{PARTIAL}").replace(folder / name)
    return stored


def store_result(result: Record, source: Path, out: Path | None, files: Mapping[str, bytes]) -> Record:
    """The result as stored. Beside an input whose folder is read-only means in the working folder."""
    source = absolute(source)
    if out is None:
        out = next(folder for folder in source.parents if folder.is_dir())
        out = out if os.access(out, os.W_OK) else Path.cwd()
    try:
        return _write(out, source, result, files)
    except OSError as error:
        raise AiuqError(f"Cannot write the result under {out}: {error.strerror}. Give another --out.") from error


def load_result(path: Path) -> Record:
    """A stored result, from its file or from a folder that holds just one."""
    found = (
        sorted(path.rglob(RESULT))
        if path.is_dir() and not (path / RESULT).exists()
        else [path / RESULT if path.is_dir() else path]
    )
    found = [path / "summary.json"] if (path / "summary.json").is_file() else found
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
