"""Bias, coverage and time of fits at uneven times: python benchmarks/schedules.py [SCHEDULE ...] [--seeds 40]

Each video has 300 frames of 128 × 128 pixels, with open edges and stuck particles, and is fitted with `fbm`.
The MSD is judged at lags of 1, 10, … shortest steps, as far as the video lasts. Time is CPU time on one thread.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import aiuq_cli as aiuq

SIGMA2, ALPHA = 0.3, 0.6
SCENE = {"size": 128, "particles": 50, "open_edges": True, "stuck": 10, "threads": 1}
SCHEDULES = {  # in seconds
    "even": np.arange(300.0),
    "pairs": 1.0 * np.flatnonzero(np.arange(750) % 5 < 2),
    "bursts": np.add.outer(300.0 * np.arange(30), np.arange(10)).ravel(),
    "random": np.r_[0, 1, 1 + np.cumsum(1 + np.random.default_rng(0).exponential(4, 298))],
    "logarithmic": np.r_[0, np.geomspace(1, 700, 299).cumsum()],
}


def trial(table: Path, lags: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """The log of (estimate, lower, upper) over the truth, for alpha and then the MSD at each lag, and the time."""
    video = aiuq.simulate("fbm", {"sigma2": SIGMA2, "alpha": ALPHA}, times=table, seed=seed, **SCENE).video
    start = time.process_time()
    result = aiuq.fit(video, model="fbm", times=table, pixel_size="1um", no_cache=True, threads=1)
    seconds, msd = time.process_time() - start, result.msd
    band = [np.log(curve / (SIGMA2 * msd.lag**ALPHA)) for curve in (msd.estimate, msd.lower, msd.upper)]
    alpha = np.log(np.array(result.parameters["alpha"][:3], float) / ALPHA)
    return np.c_[alpha, [np.interp(lags, msd.lag, curve) for curve in band]], seconds


def report(name: str, seeds: range) -> None:
    times = SCHEDULES[name]
    lags = 10.0 ** np.arange(int(np.log10(times[-1])) + 1)
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(table := Path(folder, "times.txt"), times)
        errors, seconds = zip(*(trial(table, lags, seed) for seed in seeds), strict=True)
    quantities = ["alpha", *(f"MSD({lag:g})" for lag in lags)]
    for quantity, (error, lower, upper) in zip(quantities, np.transpose(errors), strict=True):
        figures = f"{error.mean():+.1%} | {error.std():.1%} | {np.mean((lower <= 0) & (upper >= 0)):.2f}"
        print(f"| {name} | {quantity} | {figures} | {np.median(seconds):.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("schedules", nargs="*", choices=SCHEDULES)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    print("| schedule | quantity | bias | scatter | coverage | seconds |\n|---|---|---|---|---|---|")
    for schedule in arguments.schedules or SCHEDULES:
        report(schedule, range(arguments.first_seed, arguments.first_seed + arguments.seeds))
