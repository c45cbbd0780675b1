"""The cache saves time and never changes an answer, whatever happens to it."""

import errno
import os
import subprocess
import sys
from pathlib import Path
from signal import Signals

import h5py
import numpy as np
import pytest
import tifffile
import xxhash

import aiuq_cli as aiuq
from aiuq_cli.pipeline.cache import Cache
from aiuq_cli.support.frozen import Frozen

from conftest import COMMAND

STAGES = ["load", "transform", "rings", "fit", "intervals"]
KILLED_WHILE_WRITING = """
import os, pathlib, signal, sys
from aiuq_cli.__main__ import main

name, rename = sys.argv.pop(1), pathlib.Path.replace

def replace(partial, target):
    if target.name.startswith(name):
        os.truncate(partial, partial.stat().st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(partial, target)

pathlib.Path.replace = replace
main()
"""


def computed(result):
    return [stage for stage, state in result["stages"].items() if state == "computed"]


def test_only_the_stages_that_a_change_touches_are_repeated(video_file):
    first = aiuq.fit(video_file)
    assert computed(first) == STAGES
    again = aiuq.fit(video_file)
    assert (computed(again), again.parameters) == ([], first.parameters)
    assert computed(aiuq.fit(video_file, pixel_size="2um", frame_interval="1ms")) == ["fit", "intervals"]
    assert computed(aiuq.fit(video_file, level=0.9)) == ["intervals"]
    assert computed(aiuq.fit(video_file, "fbm")) == ["fit", "intervals"]
    assert computed(aiuq.fit(video_file, background="none")) == STAGES[2:]
    assert computed(aiuq.fit(video_file, roi="0,0,80,80")) == STAGES
    assert (
        aiuq.fit(video_file, "fbm", level=0.9).parameters
        == aiuq.fit(video_file, "fbm", level=0.9, no_cache=True).parameters
    )


def test_a_changed_video_with_the_same_size_and_time_is_fitted_again(video_file, brownian):
    before, stat = aiuq.fit(video_file), video_file.stat()
    tifffile.imwrite(video_file, brownian[[*range(0, 150, 2), *range(147, 0, -2), 0]])
    os.utime(video_file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert video_file.stat().st_size == stat.st_size
    assert aiuq.fit(video_file).parameters["D"].estimate > 1.7 * before.parameters["D"].estimate


@pytest.mark.parametrize("stage", STAGES)
def test_a_flipped_byte_is_noticed_and_the_entry_rebuilt(video_file, private_cache, stage):
    clean = aiuq.fit(video_file)
    for later in STAGES[STAGES.index(stage) + 1 :]:
        next(private_cache.glob(f"{later}-*")).unlink()
    content = bytearray((entry := next(private_cache.glob(f"{stage}-*"))).read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content)
    again = aiuq.fit(video_file)
    assert computed(again) == STAGES[STAGES.index(stage) :]
    assert again.parameters == clean.parameters


@pytest.mark.parametrize("name", [*STAGES, "result.json"])
def test_a_kill_during_a_write_loses_nothing(cli, video_file, name):
    earlier = aiuq.fit(video_file, "fbm", out=video_file.parent, no_cache=True)
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, name, "fit", video_file]).returncode == -9
    assert cli("fit", video_file, "--json")["parameters"] == aiuq.fit(video_file, no_cache=True)["parameters"]
    assert aiuq.load_result(earlier["folder"]) == earlier
    assert not list(video_file.parent.rglob("*.partial"))


def test_a_full_disk_costs_the_cache_nothing_and_keeps_earlier_results(cli, video_file, private_cache):
    def limit(size):
        import resource

        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    earlier = cli("fit", video_file, "--json", preexec_fn=limit(200_000))
    assert earlier["parameters"] == aiuq.fit(video_file, no_cache=True)["parameters"]
    assert not [*private_cache.glob("transform*"), *private_cache.glob(".*")]
    assert os.strerror(errno.EFBIG) in cli("fit", video_file, "--level", "0.9", status=1, preexec_fn=limit(1000)).stderr
    assert aiuq.load_result(earlier["folder"])["parameters"] == earlier["parameters"]


def test_four_runs_at_once_share_one_cache(video_file):
    runs = [
        subprocess.Popen([*COMMAND, "fit", video_file, "--quiet", "--model", model])
        for model in ("bm", "bm", "fbm", "fbm")
    ]
    assert [run.wait() for run in runs] == [0] * 4
    for model in ("bm", "fbm"):
        clean = aiuq.fit(video_file, model, no_cache=True).parameters
        assert (
            aiuq.load_result(video_file.with_suffix(".aiuq") / model).parameters
            == clean
            == aiuq.fit(video_file, model).parameters
        )


def test_the_cache_keeps_to_its_size_and_touches_only_its_own_files(cli, video_file, private_cache):
    private_cache.mkdir()
    (mine := private_cache / "thesis.h5").write_text("mine")
    for width in range(90, 96):
        aiuq.fit(video_file, roi=f"0,0,{width},90", cache_size="8MB")
    assert 2e6 < sum(map(os.path.getsize, private_cache.iterdir())) <= 8e6
    next(private_cache.glob("rings-*")).write_text("damaged")
    assert cli("cache", "verify", "--json")["damaged"] == 1
    assert cli("cache", "list", "--json")["stages"]["fit"]["entries"] > 0
    cli("cache", "prune", "--cache-size", "0")
    assert list(private_cache.iterdir()) == [mine]


def test_colleagues_can_read_the_entries(video_file, private_cache):
    aiuq.fit(video_file)
    assert {Path(entry).stat().st_mode for entry in private_cache.iterdir()} == {video_file.stat().st_mode}


class Leaf(Frozen):
    values: np.ndarray


class NamedLeaf(Leaf):
    name: str


class Tree(Frozen):
    leaves: tuple[Leaf, ...]
    spare: Leaf | None
    signal: Signals
    numbers: tuple[float, ...]


class BulkyTree(Tree):
    nbytes = 0


@pytest.mark.parametrize("kind", [Tree, BulkyTree])
def test_an_entry_reads_back_as_it_was_written_and_one_of_another_layout_is_a_miss(tmp_path, kind):
    arrays = [np.array([True]), np.arange(6.0).reshape(2, 3).T, np.zeros((0, 3), "f4"), np.full((300, 300), 1j, "c8")]
    leaves = tuple(NamedLeaf(array, "é") for array in arrays)
    cache = Cache(tmp_path, 1e9)
    cache.write("new", kind(leaves, Leaf(arrays[1]), Signals.SIGINT, (np.float32(0.5), np.inf, 2j, None)))
    tree = cache.read("new", kind)
    for leaf, array in zip((*tree.leaves, tree.spare), (*arrays, arrays[1]), strict=True):
        np.testing.assert_array_equal(leaf.values, array, strict=True)
    assert (tree.leaves[0].name, tree.signal.name, tree.numbers) == ("é", "SIGINT", (0.5, np.inf, 2j, None))
    with h5py.File(old := tmp_path / "old.h5", "w") as file:
        file["value/values"] = arrays[1]
    old.write_bytes(old.read_bytes() + xxhash.xxh3_128_digest(old.read_bytes()))
    assert cache.read("old", kind) is None
