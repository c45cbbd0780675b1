"""Time and peak memory, printed as the tables of docs/performance.md. It needs idle cores and 10 GB of disk.

python benchmarks/speed.py [PART ...] [--repeats N] [--file EXTRA.nd2] [--old-python python3.11]

This process imports nothing heavy before the last parts, because a child inherits its parent's peak memory.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import NamedTuple

from markdown_rows import heading, show

ROOT = Path(__file__).resolve().parents[1]
TABLES, EXAMPLES = ROOT / "sample_data" / "tables", ROOT / "configs" / "calibrate"
AIUQ = [sys.executable, "-m", "aiuq_cli"]
PEERS = {"current": ["fastddm", "pydmd", "tifffile"], "old": ["pymcmcstat", "scipy<1.12", "numpy<2"]}
FLOOR = """
import sys, scipy.fft, tifffile
with tifffile.TiffFile(sys.argv[1]) as file:
    frames = file.asarray()
for first in range(0, len(frames), 16):
    scipy.fft.rfft2(frames[first : first + 16].astype("float32"), workers=-1)
"""
API = """
import json, sys, time, aiuq_cli
call, video, options = getattr(aiuq_cli, sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
began = time.perf_counter()
call(video, no_cache=True, **options)
print(time.perf_counter() - began)
"""
CONVERT = """
import sys, tifffile
video = tifffile.imread(sys.argv[1])
options = {"compression": "zlib"} if sys.argv[3] == "compressed" else {}
tifffile.imwrite(sys.argv[2], video if options else (video // 2).clip(0, 255).astype("uint8"), **options)
"""
SIZES = {  # frames, height, width
    "small": (100, 128, 128),
    "regular": (500, 500, 500),
    "prime": (499, 499, 499),
    "rectangular": (500, 211, 1187),
    "8-bit": None,
    "compressed": None,
    "shaking": (500, 500, 500),
    "10 × frames": (5000, 500, 500),
    "10 × pixels": (500, 1581, 1581),
    "long": (10_000, 256, 256),
    "wide": (300, 2048, 2048),
}
MODELS = [
    "bm",
    "fbm",
    "ou",
    "ou_fbm",
    "free",
    "stretched",
    "two_populations",
    "polydisperse",
    "swimmers",
    "flow",
    "confocal",
    "distribution",
]
JOBS = [
    *(("fit", {"model": model}) for model in MODELS),
    ("fit", {"model": "nonergodic", "background": "none"}),
    *(("fit", {"model": "fbm", "anisotropy": kind}) for kind in ("axes", "free")),
    ("fit", {"model": "fbm", "method": "published", "particles": 50}),
    *(("fit", {"model": "fbm", "method": method}) for method in ("ddm-fixed", "ddm-opt")),
    ("fit", {"model": "fbm", "segment": "exact"}),
    ("fit", {"model": "fbm", "report": True}),
    ("map", {"model": "fbm"}),
    ("compare", {}),
    ("sample", {"model": "fbm"}),
    *(("decompose", {"method": method, "rank": 10}) for method in ("dmd", "gppca")),
    ("ddm", {}),
    ("series", {"window": 50}),
    ("info", {}),
]


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def run(*command):
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"Failed: {command}")
    return Run(time.perf_counter() - began, usage.ru_maxrss / 1024, output)


def words(options):
    return [
        word for key, value in options.items() for word in ([f"--{key}"] if value is True else [f"--{key}", str(value)])
    ]


class Bench:
    def __init__(self, folder, repeats, files=(), old_python=None):
        self.folder, self.repeats, self.files, self.old_python = folder, repeats, files, old_python

    def median(self, measure):
        runs = [measure() for _ in range(self.repeats)]
        return Run(*map(statistics.median, list(zip(*runs, strict=True))[:2]), runs[0].output)

    def simulate(self, path, shape, *more):
        scene = dict(zip(("frames", "height", "size"), shape, strict=True), model="fbm", stuck=10)
        return run(
            *AIUQ, "simulate", path, *words(scene), "--set", "sigma2=8", "--set", "alpha=0.6", "--open-edges", *more
        )

    def video(self, name):
        if not (path := self.folder / f"{name}.tif").exists():
            if SIZES[name]:
                self.simulate(path, SIZES[name], "--jitter", int(name == "shaking"))
            else:
                run(sys.executable, "-c", CONVERT, self.video("regular"), path, name)
            os.sync()
        return path

    def floor(self, name):
        return self.median(lambda: run(sys.executable, "-c", FLOOR, self.video(name))).seconds

    def many(self):
        """A folder of 100 videos of 200 × 128 × 128."""
        if not (folder := self.folder / "many").exists():
            folder.mkdir()
            for number in range(100):
                self.simulate(folder / f"{number}.tif", (200, 128, 128), "--seed", number)
            os.sync()
        return folder

    def once(self, command, source, *options):
        """With an empty cache, which is then written."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            os.environ["AIUQ_CACHE_DIR"] = scratch
            return run(*AIUQ, command, source, *options, "--out", scratch)

    def cold(self, *words):
        return self.median(lambda: self.once(*words))

    def sizes(self):
        heading("video", "frames × height × width", "floor (s)", "fit (s)", "over the floor", "peak (MB)")
        for name, shape in SIZES.items():
            floor, found = self.floor(name), self.cold("fit", self.video(name), "--model", "fbm")
            size = " × ".join(map(str, shape or SIZES["regular"]))
            show(
                name,
                size,
                f"{floor:.2f}",
                f"{found.seconds:.2f}",
                f"{found.seconds / floor:.2f}",
                f"{found.megabytes:.0f}",
            )
            if name not in ("small", "regular", "10 × frames"):
                self.video(name).unlink()

    def commands(self):
        names = "small", "regular", "10 × frames"
        floors = [self.floor(name) for name in names]
        heading("command", *names, "regular, peak (MB)", "regular, from Python")
        for command, options in JOBS:
            sized = names[:2] if command == "sample" or "segment" in options else names
            runs = [self.cold(command, self.video(name), *words(options)) for name in sized]
            cells = [f"{one.seconds / floor:.1f}" for one, floor in zip(runs, floors, strict=False)] + [""] * (
                3 - len(runs)
            )
            call, called = (sys.executable, "-c", API, command, self.video("regular"), json.dumps(options)), ""
            if command != "info" and "report" not in options:
                called = f"{float(run(*call).output) / floors[1]:.1f}"
            show(f"`{' '.join([command, *words(options)])}`", *cells, f"{runs[1].megabytes:.0f}", called)
        print("\nFloors:", ", ".join(f"{floor:.2f} s" for floor in floors))

    def others(self):
        def row(name, found):
            show(name, f"{found.seconds:.2f}", f"{found.megabytes:.0f}")

        heading("job", "time (s)", "peak (MB)")
        os.environ["AIUQ_CACHE_DIR"] = str(self.folder / "cache")
        show("the floor of the regular video", f"{self.floor('regular'):.2f}", "")
        row("`--help`", self.median(lambda: run(*AIUQ, "--help")))
        row("`simulate`, regular", self.median(lambda: self.simulate(self.folder / "made.tif", SIZES["regular"])))
        fit = [*AIUQ, "fit", self.video("regular"), "--model"]
        run(*fit, "bm")
        row("`fit`, regular, a second model", run(*fit, "fbm"))
        row("`fit`, regular, again", self.median(lambda: run(*fit, "fbm")))
        row("`fit --memory 400MB`, 10 × frames", self.cold("fit", self.video("10 × frames"), "--memory", "400MB"))
        for name in ("`batch` of 100 videos of 200 × 128 × 128", "the same batch again"):
            row(
                name,
                run(*AIUQ, "batch", self.many(), "--model", "fbm", "--out", self.folder / "batch", "--settle", "0s"),
            )
        for config in sorted(EXAMPLES.glob("*.yaml")):
            row(f"`calibrate`, {config.stem}", run(*AIUQ, "run", config, "--out", self.folder))

    def peer(self, job, path):
        name = "old" if job in ("monod", "sir") else "current"
        if not ((home := ROOT / "build" / f"peers-{name}") / "ready").exists():
            run(self.old_python if name == "old" else sys.executable, "-m", "venv", home)
            run(home / "bin" / "python", "-m", "pip", "install", "--quiet", *PEERS[name])
            (home / "ready").touch()
        return run(home / "bin" / "python", ROOT / "benchmarks" / "peers.py", job, path)

    def peers(self):
        video = self.video("regular")
        jobs = {"fastddm": ("ddm", "--raw"), "pydmd": ("decompose", "--rank", "10")}
        runs = {
            job: (self.cold(ours[0], video, *ours[1:]), self.median(lambda job=job: self.peer(job, video)))
            for job, ours in jobs.items()
        }
        heading("job", "aiuq (s)", "peer (s)", "times as fast", "aiuq (MB)", "peer (MB)")
        for job, (mine, theirs) in runs.items():
            times = f"{mine.seconds:.2f}", f"{theirs.seconds:.2f}", f"{theirs.seconds / mine.seconds:.1f}"
            show(f"`{' '.join(jobs[job])}` and {job}", *times, f"{mine.megabytes:.0f}", f"{theirs.megabytes:.0f}")
        self._agreement(json.loads(runs["fastddm"][1].output))
        self._samplers()

    def _agreement(self, structure):
        import h5py
        import numpy as np

        import aiuq_cli as aiuq

        folder = json.loads(run(*AIUQ, "ddm", self.video("regular"), "--raw", "--json").output)["folder"]
        with h5py.File(f"{folder}/ddm.h5") as file:
            mine = file["structure_function"][()][np.ix_([4, 39, 199], [0, 9, 99])]
        print(
            f"\nD(q, t) differs from that of fastddm ({structure['core']}) by"
            f" {np.abs(mine / structure['values'] - 1).max():.0e}."
        )
        np.save(path := self.folder / "rows.npy", np.random.default_rng(0).normal(size=(300, 2000)).cumsum(axis=0))
        both = aiuq.decompose(path, rank=10), json.loads(self.peer("pydmd", path).output)
        gap = np.subtract(*(np.sort_complex(np.array(one["eigenvalues"]) @ [1, 1j]) for one in both))
        print(f"In double precision, the eigenvalues differ from PyDMD's by {np.abs(gap).max():.0e}.\n")

    def _samplers(self):
        import numpy as np
        import yaml

        import aiuq_cli as aiuq
        from aiuq_cli.numerics.convergence import effective_size

        heading("effective samples a second", "aiuq", "pymcmcstat", "ratio")
        for job, name, table in (("monod", "monod", "monod.csv"), ("sir", "sir_3", "simulated_sir.csv")):
            options = yaml.load((EXAMPLES / f"{name}.yaml").read_text(), yaml.BaseLoader)
            options = {key: value for key, value in options.items() if key not in ("input", "command")}
            options["bounds"] = {name: "0:500" if name == "b" else "0:1" for name in options["start"]}  # as the peer's
            aiuq.calibrate(TABLES / table, **options | {"method": "ols"})  # imports, which the peer's clock omits too
            began = time.perf_counter()
            mine = min(aiuq.calibrate(TABLES / table, **options)["sampling"]["effective_samples"].values())
            mine /= time.perf_counter() - began
            peer = json.loads(self.peer(job, TABLES / table).output)
            theirs = min(effective_size(draws[None]) for draws in np.transpose(peer["draws"])) / peer["seconds"]
            show(job, f"{mine:.0f}", f"{theirs:.0f}", f"{mine / theirs:.1f}")

    def readers(self):
        from readers import readers

        readers(self.folder, self.files)

    def numerics(self):
        import numpy as np

        from aiuq_cli.numerics.kalman import Kalman
        from aiuq_cli.numerics.prediction import generalised_schur, levinson

        heading("lags, for 30 rings", "Levinson (ms)", "generalised Schur (ms)")
        for n in (250, 500, 750, 1000, 4000, 16_000):
            c = np.tile(np.exp(-np.arange(n) / 30) + 0.1 * (np.arange(n) == 0), (30, 1))
            times = (timeit.repeat(lambda f=f, c=c: f(c), number=1, repeat=3) for f in (levinson, generalised_schur))
            show(n, *(f"{1000 * min(one):.0f}" for one in times))
        print()
        heading("times", "Kalman likelihood, Matérn 5/2 (µs for each)")
        for n in (10**3, 10**4, 10**5, 10**6):
            t = np.random.default_rng(0).random(n).cumsum()
            times = timeit.repeat(lambda t=t: Kalman(t, 10, 0.1).whiten(np.sin(t)[:, None]), number=1, repeat=3)
            show(n, f"{1e6 * min(times) / n:.1f}")


if __name__ == "__main__":
    parts = ["sizes", "commands", "others", "peers", "readers", "numerics"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"default: all of {', '.join(parts)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--file", action="append", default=[], help="an ND2 or LIF file for the readers' table")
    parser.add_argument("--old-python", default="python3.11", help="for pymcmcstat, which needs NumPy 1")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments.repeats, arguments.file, arguments.old_python)
        for part in arguments.parts or parts:
            print(f"\n## {part}\n")
            getattr(bench, part)()
