"""How one large fit and a batch scale with the cores, printed as the table of docs/performance.md. It needs Linux.

python benchmarks/scaling.py [--videos N]
"""

import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from markdown_rows import heading, show
from speed import Bench

BATCH_SHAPE = (300, 256, 256)


def main(bench, count):
    cores, (many, large) = sorted(os.sched_getaffinity(0)), (bench.folder / "many", bench.video("10 × pixels"))
    many.mkdir()
    with ThreadPoolExecutor(len(cores)) as pool:
        list(pool.map(lambda seed: bench.simulate(many / f"{seed}.tif", BATCH_SHAPE, "--seed", seed), range(count)))
    os.sync()
    heading("cores", "one fit (s)", "efficiency", "the batch (s)", "efficiency")
    first = None
    for used in (2**power for power in range(len(cores).bit_length())):
        os.sched_setaffinity(0, cores[:used])
        bench.repeats = 3
        times = [bench.cold("fit", large, "--model", "fbm").seconds]
        bench.repeats = 1
        times.append(bench.cold("batch", many, "--model", "fbm", "--settle", "0s").seconds)
        first = first or times
        cells = [(f"{time:.1f}", f"{one / time / used:.0%}") for one, time in zip(first, times, strict=True)]
        show(used, *cells[0], *cells[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--videos", type=int, default=192)
    with tempfile.TemporaryDirectory() as scratch:
        main(Bench(Path(scratch), 3), parser.parse_args().videos)
