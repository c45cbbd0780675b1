"""A lab's folder of tiny videos, and the command line run in this process, for the tests of batches."""

import contextlib
import csv
import io
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import tifffile

import aiuq_cli as aiuq
from aiuq_cli.commands.app import run

SIDE, FRAMES = 48, 60


class Done(NamedTuple):
    status: int
    out: str
    err: str


@cache
def movie(number):
    """Each number gives other pixels."""
    scene = {"size": SIDE, "frames": FRAMES, "particles": 15, "open_edges": True, "seed": number}
    return aiuq.simulate("bm", {"D": 0.2 + 0.1 * number}, **scene).video


def put(path, content):
    """Write text, an array, or the movie of this number."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        tifffile.imwrite(path, movie(content) if isinstance(content, int) else content)


def mask(width):
    """It leaves out this many columns."""
    image = 255 + 0 * movie(0)[0]
    image[:, :width] = 0
    return image


def in_this_process(work, tasks, *_):
    return ((task, work(task)) for task in tasks)


def command(*words, workers=in_this_process):
    out, err, status = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO(), 0
    with (
        mock.patch("aiuq_cli.batch.workers.run_all", workers),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            run(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
    out.seek(0)
    return Done(status, out.read(), err.getvalue())


def batch(*words, status=0, out="r", **options):
    done = command("batch", *words, "--out", out, "--settle", "0", "--threads", "1", **options)
    assert status is None or done.status == status, done.err
    return done


def summary(out="r"):
    with Path(out, "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def statuses(out="r"):
    return [(row["video"], row["model"], row["status"]) for row in summary(out)]


def linked(row, out="r"):
    return json.loads(Path(out, row["result"], "result.json").read_text())
