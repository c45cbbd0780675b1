"""False alarms of the looks at space, and the coverage of maps, printed as the tables of docs/maps.md.

python benchmarks/places.py [alarms] [maps] [--seeds N]
"""

import argparse
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import aiuq_cli as aiuq
from aiuq_cli.pipeline.stages import Recipe, opened
from aiuq_cli.settings.schema import FitSettings

from markdown_rows import heading, show

SCENE = {"size": 128, "frames": 150, "particles": 40, "open_edges": True}
LAB = {"stuck": 15, "uneven_light": 1.5, "drift_x": 0.3, "flicker": 0.02, "bleaching": 0.3, "shot_noise": True}
UNIFORM = {
    "Brownian": ("bm", {"sigma2": 2}, {}),
    "with dirt, drift, flicker and bleaching": ("bm", {"sigma2": 2}, LAB),
    "five particles": ("bm", {"sigma2": 2}, {"particles": 5}),
    "slow": ("bm", {"sigma2": 0.2}, {}),
    "fast and slow particles, mixed": ("two_populations", {"D_fast": 1.5, "D_slow": 0.3, "fast_share": 0.5}, {}),
    "swimmers": ("swimmers", {"D": 0.2, "speed": 0.5, "speed_spread": 0.3, "motile_share": 0.8}, {}),
}
MAPPED = {"chosen": None, "48": 48, "32": 32}


def alarms_of(video):
    """Whether anything is left out, whether the sample is called heterogeneous, and whether a flow is found in it."""
    with opened(video, FitSettings(no_cache=True, threads=1)) as pipeline:
        places = pipeline.rings(pipeline.framing(windowed=True), Recipe()).value.survey.places
        return any(one.changed for one in pipeline.decisions()), places.patchiness.found, places.flow is not None


def alarms(seeds):
    heading("uniform sample", "something left out", "`heterogeneous`", "varying flow")
    for name, (model, truth, scene) in UNIFORM.items():
        videos = (aiuq.simulate(model, truth, seed=seed, **SCENE | scene).video for seed in range(seeds))
        show(name, *np.sum([alarms_of(video) for video in videos], axis=0))


def maps(seeds):
    """A map has many tiles, so it takes a fifth as many videos."""
    heading("tile (px)", "bias of D", "error of D", "coverage of D", "of the velocity", "called not uniform")
    for name, tile in MAPPED.items():
        videos = (aiuq.simulate("bm", {"D": 0.5}, seed=seed, **SCENE | {"particles": 60}) for seed in range(seeds // 5))
        results = [aiuq.map(made.video, tile=tile, threads=1) for made in videos]
        d, v = (
            np.hstack([np.reshape(one.map.layers[key].band, (3, -1)) for one in results]) for key in ("D", "velocity_x")
        )
        d, v = np.log(d[:, np.isfinite(d[0])] / 0.5), v[:, np.isfinite(d[0])]
        covered = (f"{np.mean((band[1] < 0) & (band[2] > 0)):.2f}" for band in (d, v))
        unlike = f"{sum(not one.uniformity.uniform for one in results)} of {len(results)}"
        show(name, f"{d[0].mean():+.1%}", f"{np.sqrt(np.mean(d[0] ** 2)):.1%}", *covered, unlike)


if __name__ == "__main__":
    studies = {"alarms": alarms, "maps": maps}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", choices=studies)
    parser.add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    for study in arguments.studies or studies:
        studies[study](arguments.seeds)
        print()
