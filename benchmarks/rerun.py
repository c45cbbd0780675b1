"""What cron pays when nothing is new: a batch run again over unchanged videos, here and in another checkout.

python benchmarks/rerun.py [--against CHECKOUT] [--videos N] [--repeats N] [--keep FOLDER]

The videos are copies of one, so that the first run takes its fits from the cache. A rerun reads no pixels.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from markdown_rows import heading, show

ROOT = Path(__file__).resolve().parents[1]
PER_FOLDER = 50
SETTLED_S = 4  # a file that is younger is not trusted to be unchanged


def aiuq(checkout, *words):
    """The wall time, the processor time and the output of a command of this checkout."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command, environment = [sys.executable, "-m", "aiuq_cli", *words], os.environ | {"PYTHONPATH": str(checkout)}
    done = subprocess.run(command, cwd=checkout, env=environment, check=True, stdout=subprocess.PIPE)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - began, sum(after[:2]) - sum(before[:2]), done.stdout


def make_videos(folder, count):
    first = folder / "first.tif"
    aiuq(ROOT, "simulate", first, "--model", "bm", "--set", "D=0.3", "--size", "48", "--frames", "60", "--quiet")
    for number in range(count):
        (day := folder / "data" / f"day{number // PER_FOLDER}").mkdir(parents=True, exist_ok=True)
        shutil.copy(first, day / f"video{number}.tif")
    (folder / "data" / "aiuq.yaml").write_text("pixel_size: 0.1um\nframe_interval: 20ms\n")
    time.sleep(SETTLED_S)


def compare(folder, checkouts, count, repeats):
    def batch(name, *more):
        places = ["--out", folder / name, "--cache-dir", folder / f"cache of {name}"]
        return aiuq(checkouts[name], "batch", folder / "data", *places, *more)

    if not (folder / "data").exists():
        make_videos(folder, count)
    for name in checkouts:
        batch(name, "--quiet")
        assert json.loads(batch(name, "--json")[2])["counts"]["unchanged"] == count
    rounds = [[batch(name, "--quiet")[:2] for name in checkouts] for _ in range(repeats)]  # in turn, to share any noise
    heading(f"a rerun over {count:,} unchanged videos", "time (s)", "processor time (s)")
    for name, times in zip(checkouts, zip(*rounds, strict=True), strict=True):
        show(name, *(f"{statistics.median(kind):.2f}" for kind in zip(*times, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", type=Path, help="the folder of another checkout")
    parser.add_argument("--videos", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--keep", type=Path, help="work in this folder, and reuse the videos and results in it")
    options = parser.parse_args()
    checkouts = {"this checkout": ROOT} | ({"the other": options.against.resolve()} if options.against else {})
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(options.keep or temporary).resolve()).mkdir(exist_ok=True)
        compare(folder, checkouts, options.videos, options.repeats)


if __name__ == "__main__":
    main()
