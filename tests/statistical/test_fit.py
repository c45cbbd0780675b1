"""Recovery of known answers. Coverage over many seeds is `make validate`."""

import numpy as np
import pytest

import aiuq_cli as aiuq

from conftest import LAB, UNITS, holds

CROWD = LAB | {"size": 128, "frames": 200, "particles": 120}
TRUTHS = {
    "bm": {"sigma2": 2},
    "fbm": {"sigma2": 4, "alpha": 0.6},
    "ou": {"plateau": 20, "tau": 6},
    "ou_fbm": {"sigma2": 1, "alpha": 1, "plateau": 12, "tau": 3},
    "stretched": {"sigma2": 1.5, "beta": 0.7},
    "two_populations": {"sigma2_fast": 5, "sigma2_slow": 0.4, "fast_share": 0.5},
    "polydisperse": {"sigma2": 1.5, "polydispersity": 0.6},
    "swimmers": {"sigma2": 0.3, "speed": 1.5, "speed_spread": 0.3, "motile_share": 0.6},
    "flow": {"sigma2": 1, "velocity_x": 1.5, "velocity_y": -0.7},
    "confocal": {"sigma2": 1.5, "axial_time": 8},
}


@pytest.mark.parametrize("model", TRUTHS)
def test_each_model_recovers_its_parameters_among_dirt(model):
    more = {"size": 192, "particles": 300} if model == "swimmers" else {}  # each has one speed, so it takes many
    video, truth, _ = aiuq.simulate(model, TRUTHS[model], **CROWD | more)
    result = aiuq.fit(video, model, level=0.999, exposure=0, **UNITS)
    assert not result.warnings
    for name, value in truth.items():
        assert holds(result.parameters[name], value), name
        assert result.parameters[name].estimate == pytest.approx(value, rel=0.25), name


def test_an_arrested_share_needs_a_clean_background():
    video = aiuq.simulate(
        "nonergodic", {"sigma2": 2, "arrested_share": 0.4}, size=128, particles=100, open_edges=True
    ).video
    with pytest.raises(aiuq.UsageError, match="--background"):
        aiuq.fit(video, "nonergodic")
    assert holds(aiuq.fit(video, "nonergodic", background="none").parameters["arrested_share"], 0.4)


def test_a_drift_that_is_only_chance_does_not_set_arrested_particles_moving():
    scene = {"size": 256, "frames": 300, "particles": 300, "open_edges": True, "seed": 1016}
    video = aiuq.simulate("nonergodic", {"sigma2": 1.5, "arrested_share": 0.4}, **scene).video
    result = aiuq.fit(video, "nonergodic", background="none")
    assert not result["drift"]["removed"]
    assert result.parameters["sigma2"].estimate == pytest.approx(1.5, rel=0.03)


def test_intervals_cover_the_truth_and_are_not_idle():
    fits = [
        aiuq.fit(aiuq.simulate("bm", {"sigma2": 2}, seed=seed, **LAB).video).parameters["sigma2"] for seed in range(30)
    ]
    error = np.sqrt(np.mean([(fit.estimate - 2) ** 2 for fit in fits]))
    assert sum(holds(fit, 2) for fit in fits) >= 25
    assert np.median([fit.upper - fit.lower for fit in fits]) < 1.7 * 3.92 * error < 0.5


@pytest.mark.parametrize("exposure", ["1s", None])
def test_blur_does_not_pass_for_superdiffusion(exposure):
    video = aiuq.simulate("bm", {"sigma2": 2}, exposure="1s", **CROWD).video
    result = aiuq.fit(video, "fbm", exposure=exposure, **UNITS)
    assert result.parameters["alpha"].estimate == pytest.approx(1, abs=0.04)
    assert result["exposure"]["estimate"] == pytest.approx(1, abs=0.2)
    first, second = (np.var(np.subtract(video[lag:], video[:-lag], dtype=float)) for lag in (1, 2))
    sharp = aiuq.simulate("bm", {"sigma2": 2}, **CROWD).video
    assert second / first > 1.1 * np.divide(*(np.var(1.0 * sharp[lag:] - sharp[:-lag]) for lag in (2, 1)))


def test_noise_that_is_correlated_in_space_and_time_is_absorbed():
    from scipy.ndimage import gaussian_filter
    from scipy.signal import lfilter

    video = aiuq.simulate("bm", {"sigma2": 1}, **CROWD | {"brightness": 60}).video
    noise = lfilter(
        [1], [1, -0.5], gaussian_filter(np.random.default_rng(0).normal(0, 60, video.shape), (0, 1.5, 1.5)), axis=0
    )
    assert aiuq.fit(video + noise, exposure=0).parameters["sigma2"].estimate == pytest.approx(1, rel=0.07)


def test_a_static_image_changes_nothing(brownian):
    dirt = np.random.default_rng(0).integers(0, 3000, brownian.shape[1:])
    plain, dirty = (aiuq.fit(video).parameters["D"] for video in (brownian, brownian + dirt))
    assert dirty[:3] == pytest.approx(plain[:3], rel=1e-3)


def test_units_follow_the_calibration_or_say_that_there_is_none(brownian):
    bare, scaled = aiuq.fit(brownian, "fbm"), aiuq.fit(brownian, "fbm", pixel_size="100 nm", frame_interval="50fps")
    sigma2, alpha = (bare.parameters[name].estimate for name in ("sigma2", "alpha"))
    assert scaled.parameters["sigma2"].estimate == pytest.approx(sigma2 * 0.1**2 / 0.02**alpha)
    assert (bare.parameters["sigma2"].unit, scaled.parameters["sigma2"].unit) == ("px^2/frame^alpha", "um^2/s^alpha")
    assert bare["video"]["pixel_size_um"] is None
    assert scaled.msd.estimate == pytest.approx(bare.msd.estimate * 0.01)


@pytest.mark.parametrize(
    ("part", "options"),
    [
        (np.s_[:, :89, :61], {}),
        (np.s_[:, ::2], {"pixel_height": "2um"}),
        (np.s_[:], {"bin": 2}),
        (np.s_[:], {"frames": "10::2"}),
        (np.s_[:], {"roi": "8,20,80,70"}),
        (np.s_[:], {"q_range": "0.3:0.8/um"}),
        (np.s_[:], {"q_range": "all"}),
        (np.s_[:], {"segment": "exact"}),
    ],
    ids=str,
)
def test_parts_of_a_video_give_its_answer(brownian, part, options):
    assert aiuq.fit(brownian[part], **UNITS, **options).parameters["sigma2"].estimate == pytest.approx(2, rel=0.1)


def test_a_mask_leaves_out_other_motion(brownian, tmp_path):
    video, mask = brownian.copy(), np.ones(brownian.shape[1:], bool)
    video[:, :, :30], mask[:, :30] = aiuq.simulate("bm", {"sigma2": 12}, **LAB).video[:, :, :30], False
    np.save(tmp_path / "mask.npy", mask)
    assert aiuq.fit(video).parameters["sigma2"].estimate > 3
    assert aiuq.fit(video, mask=tmp_path / "mask.npy").parameters["sigma2"].estimate == pytest.approx(2, rel=0.1)


def test_the_result_does_not_depend_on_the_threads(brownian):
    assert aiuq.fit(brownian, threads=1).parameters == aiuq.fit(brownian, threads=3).parameters


def test_a_higher_level_widens_the_interval(brownian):
    narrow, wide = (aiuq.fit(brownian, level=level).parameters["D"] for level in ("68%", 0.99))
    assert wide.lower < narrow.lower < narrow.estimate < narrow.upper < wide.upper


def test_a_trap_that_the_video_does_not_reach_has_an_open_bound(brownian):
    result = aiuq.fit(brownian, "ou")
    assert result.parameters["tau"].upper is None
    assert result.parameters["tau"].lower > 20
    assert "tau" in result.warnings["unidentified"]
    assert result.msd.estimate[4] == pytest.approx(10, rel=0.1)


def test_the_published_method_is_right_on_a_clean_video_and_low_with_dirt(brownian):
    clean = aiuq.simulate("bm", {"sigma2": 0.2}, size=128, frames=100, particles=20).video
    for q_range in ("all", "reduced"):
        assert holds(aiuq.fit(clean, method="published", particles=20, q_range=q_range).parameters["sigma2"], 0.2)
    assert aiuq.fit(brownian, method="published", particles=30).parameters["sigma2"].estimate < 1.5


@pytest.mark.parametrize("method", ["ddm-fixed", "ddm-opt"])
def test_the_classical_baselines_come_near(method):
    video = aiuq.simulate("bm", {"sigma2": 1}, size=96, frames=400, particles=60).video
    assert aiuq.fit(video, method=method).parameters["sigma2"].estimate == pytest.approx(1, rel=0.25)


def test_the_free_msd_follows_a_plateau():
    result = aiuq.fit(aiuq.simulate("ou", TRUTHS["ou"], **CROWD).video, "free")
    assert result.msd.estimate[:40] == pytest.approx(20 * -np.expm1(-result.msd.lag[:40] / 6), rel=0.1)
    assert result["msd"]["exponent"]["estimate"][0] > 0.8 > 0.25 > result["msd"]["exponent"]["estimate"][30]


def test_the_free_msd_works_on_thirty_frames(brownian):
    msd = aiuq.fit(brownian[:30], "free").msd
    assert msd.lower[2] < 6 < msd.upper[2] < 9


@pytest.mark.parametrize("angle", [30, -75])
def test_principal_axes_are_found(angle):
    truth = {"sigma2_major": 2, "sigma2_minor": 0.5, "angle": angle}
    video = aiuq.simulate("bm", truth, anisotropy="free", **CROWD).video
    result = aiuq.fit(video, anisotropy="free")
    assert {name: result.parameters[name].estimate for name in truth} == pytest.approx(truth, rel=0.06)
    assert result.parameters["D_major"].estimate == pytest.approx(1, rel=0.06)
    assert result["isotropy"]["p_value"] < 1e-6


@pytest.mark.parametrize(
    ("part", "truth"), [(np.s_[:, ::2, :128], (1, 0.25)), (np.s_[:, :96], (1, 1))], ids=["spots", "frame"]
)
def test_an_elongated_image_does_not_bias_the_axes(part, truth):
    """With 96 rows chance gives 1.7 %, so the limit is three standard errors."""
    video = aiuq.simulate("bm", {"sigma2": 2}, **LAB | {"size": 256, "particles": 300}).video
    found = aiuq.fit(video[part], anisotropy="axes", exposure=0).parameters
    assert (found["sigma2_x"].estimate, found["sigma2_y"].estimate) == pytest.approx(truth, rel=0.05)


def test_a_long_videos_segments_agree_with_its_exact_likelihood(tmp_path):
    video = aiuq.simulate("fbm", {"sigma2": 1, "alpha": 0.8}, **LAB | {"size": 48, "frames": 900}).video
    options = {"exposure": 0, "q_range": "0.4:1.4/px", "cache_dir": tmp_path}  # both on the same rings
    exact, segmented = (aiuq.fit(video, "fbm", segment=segment, **options).parameters for segment in ("exact", None))
    for name, (estimate, lower, upper, _) in exact.items():
        assert segmented[name][:3] == pytest.approx((estimate, lower, upper), abs=0.1 * (upper - lower))
    assert aiuq.fit(video, "fbm", segment="exact", level=0.9, **options)["stages"]["rings"] == "reused"


def test_x_runs_along_a_row_and_the_angle_turns_toward_later_rows(brownian):
    stretched = brownian[:, ::2]
    along = aiuq.fit(stretched, anisotropy="axes").parameters
    assert along["sigma2_x"].estimate / along["sigma2_y"].estimate == pytest.approx(4, rel=0.2)
    sheared = np.stack([np.roll(brownian[:, row], row // 2, axis=-1) for row in range(96)], axis=1)
    assert 20 < aiuq.fit(sheared, anisotropy="free").parameters["angle"].estimate < 55


@pytest.mark.parametrize(("model", "anisotropy"), [("bm", "free"), ("free", "axes")])
def test_isotropy_is_not_rejected_where_it_holds(brownian, model, anisotropy):
    assert aiuq.fit(brownian, model, anisotropy=anisotropy)["isotropy"]["p_value"] > 0.01


@pytest.mark.parametrize("model", ["bm", "fbm", "ou"])
def test_compare_picks_the_true_model(model):
    result = aiuq.compare(aiuq.simulate(model, TRUTHS[model], exposure="1s", **LAB).video)
    assert result["best"] == model
    assert result["models"][0]["prediction_error"] < 1


def test_a_joint_fit_is_tighter_than_its_parts_unless_they_differ():
    def video(sigma2, seed, interval="1s"):
        return aiuq.simulate("bm", {"sigma2": sigma2}, seed=seed, frame_interval=interval, **LAB).video, {
            "frame_interval": interval
        }

    alike = aiuq.fit_jointly(
        [video(2, 1, "0.3s"), video(2, 2), video(2, 3, "2s"), video(2, 4)], pixel_size="1um", exposure=0
    )
    joint, alone = alike.parameters["sigma2"], alike["videos"][1]["parameters"]["sigma2"]
    assert holds(joint, 2)
    assert joint.upper - joint.lower < alone["upper"] - alone["lower"]
    unlike = aiuq.fit_jointly([video(1.5, 1), video(2, 2), video(2.7, 3)], pixel_size="1um")
    assert "videos_differ" in unlike.warnings
    assert unlike["spread"]["sigma2"]["standard_deviation"] == pytest.approx(0.29, abs=0.1)
    assert holds(unlike.parameters["sigma2"], 1.6)


def test_formulas_and_functions_agree_with_the_built_in_model(brownian):
    scale = {"pixel_size": "0.1um", "frame_interval": "20ms"}
    built_in = aiuq.fit(brownian, **scale).parameters["D"]
    for own in ({"msd": "4*D*t"}, {"isf": "exp(-D * q^2 * t)"}, {"msd": lambda t, D: 4 * abs(D) * t}):
        assert aiuq.fit(brownian, start={"D": 1}, **own, **scale).parameters["D"][:3] == pytest.approx(
            built_in[:3], rel=0.01
        )


@pytest.mark.parametrize(
    "formula", ["__import__('os').getcwd()", "t.real*a", "a*t[0]", "(lambda: a)()*t", "a t", "a+t", "a*t*9^9^9"]
)
def test_a_formula_is_arithmetic_and_an_msd_or_it_is_refused(brownian, formula):
    with pytest.raises(aiuq.UsageError):
        aiuq.fit(brownian, msd=formula, start={"a": 1})


@pytest.mark.parametrize(
    ("name", "pixel", "interval", "tracked", "tolerance"),
    [
        ("bulk_water", "0.3509um", "24fps", 0.372, 0.08),
        pytest.param("bulk-water.mov", "0.3509um", "24fps", 0.372, 0.08, marks=pytest.mark.long),
        ("confocal", "0.123um", "43ms", 0.245, 0.12),
    ],
)
def test_real_videos_agree_with_tracking(shared, name, pixel, interval, tracked, tolerance):
    """Tracking used the first 200 frames. Both videos depend on q: one is crowded, and one is compressed."""
    result = aiuq.fit(shared / "videos" / name, pixel_size=pixel, frame_interval=interval, frames="0:200")
    assert result.parameters["D"].estimate == pytest.approx(tracked, rel=tolerance)
    assert holds(result.parameters["D"], tracked)
    assert "q_dependence" in result.warnings
    assert "not_gaussian" not in result.warnings
