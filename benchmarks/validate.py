"""Bias, error and coverage on our own simulations, printed as the tables of docs/validation.md.

python benchmarks/validate.py [STUDY ...] [--seeds N] [--first-seed N]
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import aiuq_cli as aiuq
from aiuq_cli.analyses.series import Point, Timeline
from aiuq_cli.analyses.series import run as run_series
from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.models.model import Model
from aiuq_cli.numerics.kernels import matern
from aiuq_cli.settings.many import SeriesSettings
from aiuq_cli.settings.scene import Scene
from aiuq_cli.simulation.camera import Simulation
from aiuq_cli.simulation.truth import Truth

import edits
from markdown_rows import heading, show

UNITS = {"pixel_size": "1um", "frame_interval": "1s", "threads": 1}
SMALL = {"size": 128, "frames": 200, "particles": 40}
DIRTY = {"open_edges": True, "stuck": 20, "uneven_light": 2}
LAB = SMALL | DIRTY
REGULAR = {"size": 500, "frames": 500, "particles": 50} | DIRTY
CROWD = {"size": 256, "frames": 300, "particles": 300} | DIRTY

FBM = "fbm", {"sigma2": 1.5, "alpha": 0.9}
BM = "bm", {"sigma2": 1.5}
TALK = {
    "slow": ("bm", {"sigma2": 0.02}),
    "fast": ("bm", {"sigma2": 2.0}),
    "subdiffusive": ("fbm", {"sigma2": 8.0, "alpha": 0.6}),
    "superdiffusive": ("fbm", {"sigma2": 0.5, "alpha": 1.4}),
    "trapped": ("ou", {"plateau": 64.0, "tau": 19.5}),
    "mixed": ("ou_fbm", {"sigma2": 2.0, "alpha": 0.45, "plateau": 9.0, "tau": 6.15}),
}
RECORDINGS = {  # the process, the scene, and options of the fit
    **{name: (process, LAB, {}) for name, process in TALK.items()},
    "clean": (FBM, SMALL, {}),
    "clean, exposure given": (FBM, SMALL, {"exposure": 0}),
    "exposure 0.3": (FBM, LAB | {"exposure": "0.3s"}, {}),
    "exposure 1": (FBM, LAB | {"exposure": "1s"}, {}),
    "exposure 1, given": (FBM, LAB | {"exposure": "1s"}, {"exposure": "1s"}),
    "drift": (FBM, LAB | {"drift_x": -0.25, "drift_y": 0.4}, {}),
    "lamp": (FBM, LAB | {"flicker": 0.03, "bleaching": 0.4, "shot_noise": True}, {}),
    "dim": (BM, LAB | {"brightness": 12}, {}),
    "dense": (BM, LAB | {"particles": 500, "brightness": 50}, {}),
    "sparse": (BM, LAB | {"particles": 8}, {}),
    "mixed sizes, prime frame": (BM, LAB | {"size": 157, "height": 101, "size_spread": 0.3}, {}),
    "40 frames": (BM, LAB | {"frames": 40}, {}),
}
SHUTTERS = {
    f"exposure {share}": (TALK["subdiffusive"], REGULAR | {"exposure": f"{share}s"}, {})
    for share in (0, 0.002, 0.02, 0.2)
}
GEL = "fbm", {"sigma2": 0.3, "alpha": 0.35}
STUCK = "nonergodic", {"sigma2": 1.5, "arrested_share": 0.3}
BUSY = LAB | {"particles": 100}
SMEARED = {"vibration": 2, "vibration_period": 1.3, "exposure": "0.5s"}
STAGES = {
    "gel, still": (GEL, BUSY, {}),
    "gel, drift of 1 px in all": (GEL, BUSY | {"drift_x": 0.005}, {}),
    "gel, drift 0.05": (GEL, BUSY | {"drift_x": 0.04, "drift_y": 0.03}, {}),
    "gel, drift 0.25": (GEL, BUSY | {"drift_y": 0.25}, {}),
    "gel, settling": (GEL, BUSY | {"drift_x": 0.08, "settling": 80}, {}),
    "gel, settling by 1 px": (GEL, BUSY | {"drift_x": 0.0125, "settling": 80}, {}),
    "gel, jitter": (GEL, BUSY | {"jitter": 0.3}, {}),
    "gel, vibration of 1 px": (GEL, BUSY | {"vibration": 1}, {}),
    "gel, vibration of 3 px": (GEL, BUSY | {"vibration": 3}, {}),
    "gel, vibration every 2.6 frames": (GEL, BUSY | {"vibration": 0.75, "vibration_period": 2.6}, {}),
    "gel, vibration within the exposure": (GEL, BUSY | SMEARED, {}),
    "gel, random walk": (GEL, BUSY | {"wander": 0.2}, {}),
    "fluid, settling": (FBM, BUSY | {"drift_x": 0.7, "settling": 60}, {}),
    "fluid, vibration": (FBM, BUSY | {"vibration": 0.8}, {}),
    "fluid, vibration within the exposure": (FBM, BUSY | SMEARED, {}),
    "fluid, jitter": (FBM, BUSY | {"jitter": 0.4}, {}),
    "fluid, jitter of 2 px": (FBM, BUSY | {"jitter": 2}, {}),
    "fluid, jitter of 1 px, 80 stuck": (FBM, BUSY | {"jitter": 1, "stuck": 80}, {}),
    "fluid, random walk": (FBM, BUSY | {"wander": 0.6}, {}),
    "30 % stuck, drift 0.02": (STUCK, BUSY | {"drift_y": 0.02}, {"model": "bm"}),
    "30 % stuck, drift 0.3": (STUCK, BUSY | {"drift_y": 0.3}, {"model": "bm"}),
}
BULK = SMALL | {"open_edges": True, "particles": 130, "spot_size": 0.8, "shot_noise": True, "brightness": 2000}


def microscope(na, pixel, depth, stated=True, **more):
    """Particles that step by about 1.2 px a frame. The fit is told of the objective if it is `stated`."""
    optics, scale = {"na": na, "contrast": more.pop("contrast", "widefield")}, {"pixel_size": f"{pixel}um"}
    process = "fbm", {"sigma2": 1.5 * pixel**2, "alpha": 0.9}
    return process, BULK | optics | scale | {"depth": f"{depth}um"} | more, scale | (optics if stated else {})


OPTICS = {
    "wide field, NA 0.5": microscope(0.5, 0.3, 20),
    "wide field, NA 1.1": microscope(1.1, 0.11, 7),
    "wide field, NA 1.1, not stated": microscope(1.1, 0.11, 7, stated=False),
    "membrane, NA 1.1": microscope(1.1, 0.11, 0, particles=40),
    "bright field, NA 0.8": microscope(0.8, 0.16, 10, contrast="brightfield", condenser_na=0.35, brightness=150),
    "phase contrast, NA 0.6": microscope(0.6, 0.2, 12, contrast="phase", condenser_na=0.35, brightness=150),
    "confocal, NA 1.1": microscope(1.1, 0.11, 4, contrast="confocal", particles=300),
    "confocal, NA 1.1, not stated": microscope(1.1, 0.11, 4, stated=False, contrast="confocal", particles=300),
    "membrane, focus drifts 0.3 um": microscope(1.1, 0.11, 0, particles=40, focus_drift="0.3um"),
}
CAMERAS = {
    "blinking": (FBM, LAB | {"blinking": 8, "particles": 80}, {}),
    "recursive average, 0.6": (FBM, LAB | {"frame_memory": 0.6}, {}),
    "running mean of 4": (FBM, LAB | {"running_mean": 4}, {}),
    "running mean of 4, vibration": (FBM, BUSY | {"running_mean": 4, "vibration": 0.8}, {}),
    "recursive average, drift": (FBM, BUSY | {"frame_memory": 0.6, "drift_x": 0.5}, {}),
    "rolling bands": (FBM, LAB | {"bands": 0.1}, {}),
    "row noise": (FBM, LAB | {"row_noise": 4.5}, {}),
    "saturation": (FBM, LAB | {"saturation": 280}, {}),
    "heavy saturation, crowded": (BM, SMALL | {"saturation": 150, "particles": 150, "open_edges": True}, {}),
    "binned to spots of half a pixel": (BM, LAB | {"size": 256, "particles": 100}, {"bin": 4}),
    "large spots": (BM, LAB | {"spot_size": 4}, {}),
    "interlacing": (FBM, LAB | {"frames": 400, "frame_interval": "0.5s", "edit": "interlaced"}, {}),
    "slow, less its mean image": (("bm", {"sigma2": 0.15}), LAB | {"edit": "less_mean"}, {}),
    "slow, less its median image": (("bm", {"sigma2": 0.15}), LAB | {"edit": "less_median"}, {}),
    "H.264": (("fbm", {"sigma2": 0.4, "alpha": 0.9}), LAB | {"edit": "compressed"}, {}),
}


def trap(plateau, **scene):
    return ("ou", {"plateau": plateau, "tau": 4.0}), {"size": 128, "frames": 500, "particles": 1} | scene, {}


BEADS = {
    "large": trap(3.0, spot_size=5),
    "large, in 48 × 48 px": trap(3.0, spot_size=5, size=48),
    "stiff trap": trap(0.02, spot_size=2),
    "stiff trap, shot noise": trap(0.1, spot_size=3, shot_noise=True, uneven_light=2),
    "weak trap": trap(40.0, spot_size=3),
    "among 5 stuck ones": trap(3.0, spot_size=5, stuck=5),
    "stiff trap, recursive average": trap(0.2, spot_size=3, shot_noise=True, frame_memory=0.45),
    "stiff trap, H.264": trap(0.2, spot_size=3, shot_noise=True, edit="compressed"),
}
NO_BACKGROUND = {"stuck": 0, "uneven_light": 0}
AXES = {"sigma2_major": 2.0, "sigma2_minor": 0.5, "angle": 30.0}
TRANSPORT = {
    "flow": (("flow", {"sigma2": 1.5, "velocity_x": 0.8, "velocity_y": -0.3}), LAB, {}),
    "confocal": (("confocal", {"sigma2": 1.5, "axial_time": 10.0}), LAB | {"particles": 100}, {}),
}
DYNAMICS = {
    "stretched": (("stretched", {"sigma2": 1.5, "beta": 0.7}), CROWD, {}),
    "two_populations": (("two_populations", {"sigma2_fast": 4.0, "sigma2_slow": 0.4, "fast_share": 0.6}), CROWD, {}),
    "polydisperse": (("polydisperse", {"sigma2": 1.5, "polydispersity": 0.5}), CROWD, {}),
    "nonergodic": (
        ("nonergodic", {"sigma2": 1.5, "arrested_share": 0.4}),
        CROWD | NO_BACKGROUND,
        {"background": "none"},
    ),
    "swimmers": (("swimmers", {"sigma2": 0.3, "speed": 1.5, "speed_spread": 0.3, "motile_share": 0.6}), CROWD, {}),
    "4:1 at 30 degrees": (("bm", AXES), LAB | {"size": 256, "anisotropy": "free"}, {"anisotropy": "free"}),
    "axes": (
        ("fbm", {"sigma2_x": 0.5, "alpha_x": 1.0, "sigma2_y": 2.0, "alpha_y": 0.6}),
        LAB | {"anisotropy": "axes"},
        {"anisotropy": "axes"},
    ),
}


def simulated(process, scene, seed):
    scene = dict(scene)
    edit = getattr(edits, scene.pop("edit", "unchanged"))
    return edit(aiuq.simulate(*process, seed=seed, threads=1, **scene).video)


def true_msd(process, lags):
    return MODELS[process[0]].msd(lags, process[1])


def relative(entry, truth):
    """Estimate, lower and upper, as differences from the truth in shares of it."""
    ends = [np.nan, -np.inf, np.inf]
    return [
        (missing if value is None else value - truth) / abs(truth) for value, missing in zip(entry, ends, strict=False)
    ]


def covers(errors):
    """An open bound covers nothing."""
    return np.mean((errors[..., 1] <= 0) & (errors[..., 2] >= 0) & np.isfinite(errors[..., 1:]).all(axis=-1))


def fitted_process(case):
    """The process, or the part of it that another model is to find."""
    (model, truth), _, options = case
    if "model" not in options:
        return model, truth
    return options["model"], {name: truth[name] for name in MODELS[options["model"]].names}


def fit_errors(case, seed):
    process, scene, options = case
    video, process = simulated(process, scene, seed), fitted_process(case)
    try:
        result = aiuq.fit(video, **UNITS | options | {"model": process[0]})
    except aiuq.FitError:
        return np.full((len(process[1]), 3), np.nan), np.nan
    band = np.nan
    if "anisotropy" not in options:
        msd, near = result.msd, slice(30)
        truth = true_msd(process, msd.lag[near])
        band = np.mean(~(msd.lower[near] > truth) & ~(msd.upper[near] < truth))
    return [relative(result.parameters[name], value) for name, value in process[1].items()], band


def coverage(cases, run):
    heading("scene", "parameter", "bias", "error", "half-width", "coverage", "MSD band")
    pooled = []
    for label, case in cases.items():
        errors, bands = map(np.array, zip(*run(partial(fit_errors, case)), strict=True))
        for place, name in enumerate(fitted_process(case)[1]):
            own = errors[:, place]
            pooled.append(covers(own))
            band = f"{np.nanmean(bands):.2f}" if place == 0 and np.isfinite(bands).any() else ""
            figures = f"{np.nanmean(own[:, 0]):+.1%}", f"{np.sqrt(np.nanmean(own[:, 0] ** 2)):.1%}"
            half = np.nanmedian(own[:, 2] - own[:, 1]) / 2
            show(label * (place == 0), name, *figures, f"{half:.1%}", f"{pooled[-1]:.2f}", band)
    print(f"\nPooled coverage: {np.mean(pooled):.3f}")


def best_model(process, scene, seed):
    return aiuq.compare(simulated(process, scene, seed), models="bm,fbm,ou", **UNITS)["best"]


def comparison(run):
    heading("truth", "chosen, clean", "chosen, with dirt and blur")
    for process in (TALK["fast"], TALK["subdiffusive"], TALK["trapped"]):
        picks = [run(partial(best_model, process, scene)) for scene in (SMALL, LAB | {"exposure": "1s"})]
        show(process[0], *(f"{np.mean(np.array(one) == process[0]):.0%}" for one in picks))


def free_errors(process, scene, seed):
    result = aiuq.fit(simulated(process, scene, seed), "free", **UNITS)
    msd, (first, last) = result.msd, result["msd"]["supported"]
    truth, inside = true_msd(process, msd.lag), (first <= msd.lag) & (msd.lag <= last)
    errors, covered = np.abs(msd.estimate / truth - 1), ~(msd.lower > truth) & ~(msd.upper < truth)
    return errors[0], np.median(errors[:10]), np.median(errors[:100]), covered[inside].mean(), first, last


def model_free(run):
    heading("process", "error, lag 1", "lags 1 to 10", "lags 1 to 100", "coverage", "stated range")
    cases = {name: (process, REGULAR) for name, process in TALK.items()}
    cases |= {
        "fast, exposure 1": (TALK["fast"], REGULAR | {"exposure": "1s"}),
        "fast, 30 frames": (TALK["fast"], REGULAR | {"frames": 30}),
    }
    for label, case in cases.items():
        runs = np.array(run(partial(free_errors, *case)))
        middle = np.median(runs, axis=0)
        show(
            label,
            *(f"{value:.1%}" for value in middle[:3]),
            f"{runs[:, 3].mean():.2f}",
            f"{middle[4]:.0f} to {middle[5]:.0f}",
        )


def material_errors(name, seed):
    kelvin, radius_m = 298.15, 0.5e-6
    process = {"fluid": TALK["fast"], "solid": ("ou", {"plateau": 9.0, "tau": 4.0})}[name]
    result = aiuq.fit(simulated(process, REGULAR, seed), "free", temperature="25C", radius="0.5um", **UNITS)
    moduli, factor = result["moduli"], 2 * 1.380649e-23 * kelvin / (3 * np.pi * radius_m * 1e-12)
    omega = np.array(moduli["omega"])
    storage = {end: np.array(value, float) for end, value in moduli["storage"].items()}
    if name == "solid":
        return [np.median(np.abs(storage["estimate"][omega < 0.2 / 4.0] / (factor / 9.0) - 1))]
    viscosity = factor / process[1]["sigma2"]
    loss = np.median(np.abs(np.array(moduli["loss"]["estimate"]) / (omega * viscosity) - 1))
    return (
        abs(result.parameters["viscosity"].estimate / viscosity - 1),
        loss,
        np.mean((storage["lower"] <= 0) & (storage["upper"] >= 0)),
    )


def rheology(run):
    fluid, solid = (np.array(run(partial(material_errors, name))) for name in ("fluid", "solid"))
    heading("quantity", "result")
    show("Newtonian fluid: error of the viscosity", f"{np.median(fluid[:, 0]):.1%}")
    show("Newtonian fluid: error of G''", f"{np.median(fluid[:, 1]):.1%}")
    show("Newtonian fluid: intervals on G' that hold zero", f"{fluid[:, 2].mean():.0%}")
    show("Kelvin-Voigt solid: error of G' below 0.2 / tau", f"{np.median(solid):.1%}")


def joint_errors(process, intervals, seed):
    videos = []
    for number, interval in enumerate(intervals):
        timing = {"frame_interval": f"{interval}s"}
        videos.append((simulated(process, LAB | timing, 10 * seed + number), timing))
    result = aiuq.fit_jointly(videos, process[0], **UNITS)
    return [relative(result.parameters[name], value) for name, value in process[1].items()]


def joint(run):
    heading("videos", "parameter", "error", "half-width", "coverage")
    for label, process, intervals in (("three repeats", FBM, (1, 1, 1)), ("fast and slow", TALK["mixed"], (0.2, 10))):
        errors = np.array(run(partial(joint_errors, process, intervals)))
        for name, own in zip(process[1], errors.transpose(1, 0, 2), strict=True):
            half = np.median(own[:, 2] - own[:, 1]) / 2
            show(label, name, f"{np.sqrt(np.mean(own[:, 0] ** 2)):.1%}", f"{half:.1%}", f"{covers(own):.2f}")


def gelling_msd(t, distance):
    """Critical scaling with exponent 0.55: a fluid below the gel point, and a solid above it."""
    shift, n = abs(distance) ** 2 * 1.5, 0.55
    x = shift * t
    return 3 * shift**-n * (x**n + x if distance < 0 else x**n / (1 + x**n))


def gel_errors(method, seed):
    """A series of 14 videos over 26 minutes, whose gel point falls between two of them."""
    rng, points = np.random.default_rng(seed), []
    gel = rng.uniform(11, 15)
    settings = SeriesSettings(
        model="ou" if method == "logistic" else "free", gel=method, no_cache=True, exposure=0, **UNITS
    )
    for minute in range(0, 28, 2):
        scene = Scene(seed=100 * seed + minute, threads=1, **LAB)
        if method == "logistic":
            rho = 0.97 - 0.6 / (1 + np.exp(-(minute - gel) / 2))
            truth = Truth(MODELS["ou"], {}, {"plateau": 1.5 / (1 - rho), "tau": -1 / np.log(rho)}, 0j, 0)
        else:
            truth = Truth(Model("gel", "", (), gelling_msd), {}, {"distance": minute / gel - 1}, 0j, 0)
        points.append(Point(minute, np.array(list(Simulation.of(scene, truth).frames())), settings))
    found = run_series(Timeline(points, "min"), settings, lambda *_: None)["gel"].get(method)
    return [found[end] - gel for end in ("estimate", "lower", "upper")] if found else [np.nan] * 3


def gelation(run):
    heading("method", "error (min)", "half-width (min)", "coverage", "found")
    for method in ("logistic", "superposition"):
        errors = np.array(run(partial(gel_errors, method)))
        half, found = np.nanmedian(errors[:, 2] - errors[:, 1]) / 2, np.isfinite(errors[:, 0])
        show(
            method,
            f"{np.sqrt(np.nanmean(errors[:, 0] ** 2)):.2f}",
            f"{half:.2f}",
            f"{covers(errors[found]):.2f}",
            f"{found.mean():.0%}",
        )


def segment_errors(seed):
    """The difference in standard errors, and the ratio of the widths."""
    video = simulated(FBM, LAB | {"size": 96, "frames": 4000}, seed)
    exact, segmented = (aiuq.fit(video, "fbm", segment=segment, **UNITS).parameters for segment in ("exact", None))
    widths = [[fit[name].upper - fit[name].lower for fit in (exact, segmented)] for name in exact]
    gaps = [abs(exact[name].estimate - segmented[name].estimate) for name in exact]
    return [(4 * gap / width[0], width[1] / width[0]) for gap, width in zip(gaps, widths, strict=True)]


def segments(run):
    heading("parameter", "mean difference, in standard errors", "segmented width over exact")
    for name, (gap, ratio) in zip(FBM[1], np.mean(run(segment_errors), axis=0), strict=True):
        show(name, f"{gap:.2f}", f"{ratio:.3f}")


def source_errors(seed):
    """sin(θx) from five sources with biases of different sizes: fitted apart, and then as their average."""
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, 30)

    def field(reach, size):
        return (
            size * np.linalg.cholesky(matern(x[:, None], x[:, None], [reach]) + 1e-9 * np.eye(30)) @ rng.normal(size=30)
        )

    reality = np.sin(np.pi / 2 * x) + field(0.05, 0.03)
    seen = np.array([reality + field(0.3, size) + rng.normal(0, 0.02, 30) for size in np.geomspace(0.05, 0.8, 5)])
    apart = {"x": np.tile(x, 5), "y": seen.ravel(), "source": np.repeat(range(5), 30)}
    fits = (
        aiuq.calibrate(apart, "sin(theta*x)", method="sgasp", start={"theta": 1.3}, source="source"),
        aiuq.calibrate(
            {"x": x, "y": seen.mean(axis=0)}, "sin(theta*x) + mean", method="sgasp", start={"theta": 1.3, "mean": 0}
        ),
    )
    return [relative(fit.parameters["theta"], np.pi / 2) for fit in fits]


def sources(run):
    heading("sources", "error of theta", "coverage")
    for label, errors in zip(("apart", "averaged"), np.swapaxes(run(source_errors), 0, 1), strict=True):
        show(label, f"{np.sqrt(np.mean(errors[:, 0] ** 2)):.1%}", f"{covers(errors):.2f}")


STUDIES = {  # with the usual number of seeds
    "recordings": (partial(coverage, RECORDINGS), 60),
    "shutters": (partial(coverage, SHUTTERS), 30),
    "optics": (partial(coverage, OPTICS), 20),
    "beads": (partial(coverage, BEADS), 40),
    "cameras": (partial(coverage, CAMERAS), 20),
    "stages": (partial(coverage, STAGES), 40),
    "dynamics": (partial(coverage, DYNAMICS), 20),
    "transport": (partial(coverage, TRANSPORT), 100),
    "compare": (comparison, 60),
    "free": (model_free, 20),
    "rheology": (rheology, 10),
    "joint": (joint, 20),
    "gel": (gelation, 20),
    "segments": (segments, 20),
    "sources": (sources, 30),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", help=f"default: all of {', '.join(STUDIES)}")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        for name in arguments.studies or STUDIES:
            study, usual = STUDIES[name]
            seeds = range(arguments.first_seed, arguments.first_seed + (arguments.seeds or usual))
            print(f"\n## {name}, {len(seeds)} seeds\n")
            study(lambda work, seeds=seeds: list(pool.map(work, seeds)))
