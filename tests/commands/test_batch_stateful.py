"""Months of a lab's life, at random: every `ok` row must equal a fresh fit, and no file of the lab's may change."""

import contextlib
import json
import os
import shutil
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from unittest import mock

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import aiuq_cli as aiuq

from lab import batch, command, linked, mask, movie, put, summary

NAMES = ("d/a.tif", "d/b.tif", "d/day/a.tif", "e/c.tif")
CONFIGS = ("d", "d/day", "e")
DAMAGED = "damaged"
videos, movies, sizes = st.sampled_from(NAMES), st.integers(0, 2), st.sampled_from([None, 1, 2])
batches = st.tuples(st.sampled_from([".", "d", "d/day", "e"]), st.sampled_from(["bm", "bm,fbm"]))
fits = st.tuples(videos, st.sampled_from([(), ("--pixel-size", "7um")]))


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(count):
    """From this change to a name on disk, no other happens, not even while cleaning up."""
    changes = iter(range(count))

    def dying(change):
        def attempt(*arguments, **options):
            if next(changes, None) is None:
                raise Killed
            return change(*arguments, **options)

        return attempt

    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.suppress(Killed))
        for name in ("replace", "rename", "unlink"):
            stack.enter_context(mock.patch.object(Path, name, dying(getattr(Path, name))))
        stack.enter_context(mock.patch("shutil.rmtree", dying(shutil.rmtree)))
        yield


@cache
def fresh_fit(folder, number, model, pixel_size, frames, mask_width):
    """With no file of the lab's, no config and no cache."""
    put(folder / "mask.tif", mask(mask_width or 0))
    options = {
        "pixel_size": pixel_size and f"{pixel_size}um",
        "frames": frames,
        "mask": mask_width and folder / "mask.tif",
    }
    return aiuq.fit(movie(number), model, threads=1, **options).parameters["sigma2"].estimate


class Lab(RuleBasedStateMachine):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        os.chdir(mkdtemp(dir=folder))
        self.videos, self.configs, self.sheet, self.mask_width = {}, {}, {}, 4
        self.files = {}  # the lab's own, with their content
        self.excused = []  # rows that were written before the lab's last change, which no command has seen yet
        self.results = set()
        self.links_hold = True

    def changed(self, path=None, content=None):
        if path:
            put(path, content)
            self.files[path] = Path(path).read_bytes()
        self.excused = self.rows()

    def rows(self):
        return summary() if Path("r/summary.csv").exists() else []

    @initialize()
    def start(self):
        self.changed("mask.tif", mask(self.mask_width))
        self.changed("sheet.csv", "video\n")
        for number, name in enumerate(NAMES[1:]):
            self.add_or_replace(name, number)
        self.run_batch((".", "bm,fbm"))

    @rule(name=videos, number=movies)
    def add_or_replace(self, name, number):
        self.videos[name] = number
        self.changed(name, number)

    @rule(name=videos)
    def damage(self, name):
        self.videos[name] = DAMAGED
        self.changed(name, "II*")

    @rule(name=videos, to=st.none() | videos)
    def delete_rename_or_move(self, name, to):
        if name in self.videos and to != name:
            number, content = self.videos.pop(name), self.files.pop(name)
            if to:
                Path(name).replace(to)
                self.videos[to], self.files[to] = number, content
            else:
                Path(name).unlink()
            self.changed()

    @rule()
    def move_everything(self):
        os.chdir(Path.cwd().rename(Path(mkdtemp(dir=self.folder), "moved")))

    @rule(name=videos, size=sizes, frames=st.sampled_from([None, "0:50"]))
    def edit_sheet(self, name, size, frames):
        self.sheet[name] = size, frames
        lines = (f"{name},{size or ''},{frames or ''}\n" for name, (size, frames) in self.sheet.items())
        self.changed("sheet.csv", "video,um/px,frames\n" + "".join(lines))

    @rule(folder=st.sampled_from(CONFIGS), size=sizes, masked=st.booleans())
    def edit_config(self, folder, size, masked):
        self.configs[folder] = size, masked
        path = "../" * len(Path(folder).parts) + "mask.tif"
        self.changed(f"{folder}/aiuq.yaml", f"pixel_size: {size}um\n" * bool(size) + f"mask: {path}\n" * masked)

    @rule(width=st.sampled_from([4, 8]))
    def redraw_mask(self, width):
        self.mask_width = width
        self.changed("mask.tif", mask(width))

    def _batch(self, folder, models):
        return batch(folder, "--model", models, "--sheet", "sheet.csv", "--exclude", "mask.tif", status=None)

    @rule(asked=batches)
    def run_batch(self, asked):
        folder, models = asked
        assert self._batch(folder, models).status in (0, 5)
        self.excused, self.links_hold = [], True
        done = {(self.name_in(row), row["model"].partition("_")[0]) for row in self.rows() if row["status"] == "ok"}
        for name, number in self.videos.items():
            if number != DAMAGED and Path(name).is_relative_to(folder):
                assert {(name, model) for model in models.split(",")} <= done
        counted = [
            (row["model"], linked(row)["input"]["xxh128"], row["status"]) for row in self.rows() if row["result"]
        ]
        assert not [one for one in counted if one[2] == "missing" and (*one[:2], "ok") in counted]

    @rule(asked=fits)
    def run_fit(self, asked):
        if command("fit", asked[0], *asked[1], "--out", "r/d", "--threads", "1").status == 0:
            self.excused, self.links_hold = [], True

    @rule(asked=batches, count=st.integers(0, 25))
    def kill_batch(self, asked, count):
        with killed_at(count):
            self._batch(*asked)

    @rule(asked=fits, count=st.integers(0, 15))
    def kill_fit(self, asked, count):
        self.links_hold = False  # it may have set a row's result aside, and not yet have told the summary
        with killed_at(count):
            command("fit", asked[0], *asked[1], "--out", "r/d", "--threads", "1")

    @staticmethod
    def name_in(row):
        return max((name for name in NAMES if row["path"].endswith(f"/{name}")), key=len)

    def expected(self, name, model):
        configs = [self.configs[folder] for folder in CONFIGS if folder in self.configs and name.startswith(folder)]
        size, frames = self.sheet.get(name, (None, None))
        size = size or next((size for size, _ in reversed(configs) if size), None)
        width = self.mask_width if any(masked for _, masked in configs) else None
        return fresh_fit(self.folder, self.videos[name], model, size, frames, width)

    @invariant()
    def each_ok_row_equals_a_fresh_fit(self):
        rows = self.rows()
        for row in rows:
            value = next((float(cell) for column, cell in row.items() if cell and column.startswith("sigma2")), None)
            assert (value is not None) == (row["status"] in ("ok", "missing"))
            if row["status"] == "ok" and row not in self.excused:
                expected = self.expected(self.name_in(row), row["model"].partition("_")[0])
                assert value == pytest.approx(expected, rel=1e-6)
                assert not self.links_hold or linked(row)["parameters"]["sigma2"]["estimate"] == value
        assert len({(self.name_in(row), row["model"]) for row in rows}) == len(rows)

    @invariant()
    def nothing_is_lost(self):
        assert {name: Path(name).read_bytes() for name in self.files} == self.files
        stored = {json.loads(path.read_text())["identity"] for path in Path("r").glob("**/*.aiuq/[!.]*/result.json")}
        assert self.results <= stored
        self.results = stored


@pytest.mark.parametrize(("lives", "steps"), [(3, 20), pytest.param(100, 40, marks=pytest.mark.long)])
def test_the_summary_stays_true(tmp_path, monkeypatch, lives, steps):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("aiuq_cli.pipeline.identity.TICK_S", 0.05)  # so that some stamps are trusted, and some not

    @seed(15)
    class Seeded(Lab):
        def __init__(self):
            super().__init__(tmp_path)

    chosen = {"max_examples": lives, "stateful_step_count": steps, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(Seeded, settings=settings(database=None, deadline=None, **chosen))
