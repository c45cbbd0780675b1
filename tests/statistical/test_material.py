import numpy as np
import pytest
import tifffile

import aiuq_cli as aiuq
from aiuq_cli.material.gelation import logistic_gel_point, superposition_gel_point
from aiuq_cli.material.rheology import water_viscosity

from conftest import LAB, holds

SCALE = {"pixel_size": "0.2um", "frame_interval": "40ms"}
THERMAL_J = 1.380649e-23 * 298.15
WATER_PA_S = 0.89e-3


@pytest.fixture(scope="module")
def water():
    diffusivity = THERMAL_J / (6 * np.pi * WATER_PA_S * 0.5e-6) * 1e12
    return aiuq.simulate("bm", {"D": diffusivity}, **SCALE, **LAB | {"particles": 80}).video


def test_waters_viscosity_matches_the_tables():
    assert [water_viscosity(273.15 + c) for c in (0, 20, 25, 37, 80)] == pytest.approx(
        [1.792e-3, 1.002e-3, 0.890e-3, 0.691e-3, 0.354e-3], rel=2e-3
    )


def test_a_newtonian_fluid_returns_its_viscosity_and_no_elasticity(water):
    result = aiuq.fit(water, "free", temperature="25C", radius="500nm", exposure=0, **SCALE)
    assert holds(result.parameters["viscosity"], WATER_PA_S)
    moduli = result["moduli"]
    fast = np.array(moduli["omega"]) > 2
    assert np.array(moduli["loss"]["estimate"])[fast] == pytest.approx(
        WATER_PA_S * np.array(moduli["omega"])[fast], rel=0.07
    )
    assert np.all(np.array(moduli["storage"]["lower"])[fast] < 0)
    assert result["compliance"]["estimate"][1] == pytest.approx(0.08 / WATER_PA_S, rel=0.05)


def test_the_radius_follows_from_the_viscosity(water):
    for viscosity in ("water", "0.89 cP"):
        assert holds(aiuq.fit(water, temperature="298.15 K", viscosity=viscosity, **SCALE).parameters["radius"], 0.5)


def test_an_uncertain_radius_widens_the_viscosity(water):
    viscosity = aiuq.fit(water, temperature="25C", radius="0.5um", radius_error="50nm", **SCALE).parameters["viscosity"]
    assert np.log(viscosity.upper / viscosity.lower) == pytest.approx(2 * 1.96 * 0.1, rel=0.05)


def test_a_solid_returns_its_modulus():
    video = aiuq.simulate("ou", {"plateau": 0.3, "tau": 0.12}, **SCALE, **LAB).video
    result = aiuq.fit(video, "ou", temperature="25C", radius="0.5um", **SCALE)
    assert result["moduli"]["storage"]["estimate"][0] == pytest.approx(
        2 * THERMAL_J / (3 * np.pi * 0.5e-6 * 0.3e-12), rel=0.1
    )


def test_material_properties_need_a_calibration(water):
    with pytest.raises(aiuq.UsageError, match="calibration"):
        aiuq.fit(water, temperature="25C", radius="0.5um")


def test_the_logistic_gel_point_is_where_rho_falls_fastest():
    times, fine = np.linspace(0, 60, 16), np.linspace(0, 60, 6001)

    def rho(t):
        return 0.95 - 0.6 / (1 + np.exp(-(t - 20) / 5)) ** 3

    noises, steepest = np.random.default_rng(0).normal(0, 0.005, (30, 16)), fine[np.diff(rho(fine)).argmin()]
    found = [logistic_gel_point(times, rho(times) + noise, 0.95) for noise in noises]
    assert sum(abs(one.time - steepest) < one.half_width < 2 for one in found) >= 26  # 98 % sure if they cover 95 %
    with pytest.raises(aiuq.FitError, match="from free to trapped"):
        logistic_gel_point(times, np.random.default_rng(0).normal(0.9, 0.01, 16), 0.95)


def test_superposition_finds_where_the_shift_factors_diverge():
    rng, times, lag = np.random.default_rng(0), np.arange(14.0), np.geomspace(1, 80, 12)

    def curve(distance):
        x = distance**2 * lag
        msd = abs(distance) ** -1.2 * (x**0.6 + x if distance < 0 else x**0.6 / (1 + x**0.6))
        return np.log(lag), np.log(msd) + rng.normal(0, 0.02, 12), np.full(12, 0.02)

    found = superposition_gel_point(times, [curve(time / 6.4 - 1) for time in times], 0.95)
    assert abs(found.time - 6.4) < found.half_width < 1
    assert abs(found.exponent[0] - 0.6) < found.exponent[1] < 0.1
    with pytest.raises(aiuq.FitError, match="do not superpose"):
        superposition_gel_point(times, [curve(-1) for _ in times], 0.95)


def test_a_series_of_videos_returns_its_gel_time(cli, tmp_path):
    lines = ["Video;Time (min)"]
    for minute in range(0, 24, 2):
        rho = 0.93 - 0.55 / (1 + np.exp(-(minute - 11) / 2))
        video = aiuq.simulate("ou", {"plateau": 1.5 / (1 - rho), "rho": rho}, seed=minute, **LAB).video
        tifffile.imwrite(tmp_path / f"{minute}.tif", video)
        lines.append(f"{minute}.tif;{minute}")
    (tmp_path / "times.csv").write_text("\n".join(lines))
    result = cli(
        "series", "--sheet", "times.csv", "--model", "ou", "--gel", "logistic", "--exposure", "0", "--report", "--json"
    )
    gel = result["parameters"]["gel_time_logistic"]
    assert gel["lower"] < 660 < gel["upper"] < gel["lower"] + 300  # a quarter of the series
    assert gel["estimate"] == pytest.approx(660, abs=60)
    assert cli("run", f"{result['folder']}/result.json", "--json")["parameters"] == result["parameters"]


def test_windows_follow_a_sample_that_changes(cli, tmp_path):
    parts = [aiuq.simulate("bm", {"sigma2": sigma2}, **LAB | {"frames": 80}).video for sigma2 in (4, 2, 1)]
    tifffile.imwrite(tmp_path / "long.tif", np.concatenate(parts))
    points = cli("series", "long.tif", "--window", "80", "--json")["points"]
    assert [point["time"] for point in points] == [39.5, 119.5, 199.5]
    assert [point["parameters"]["sigma2"]["estimate"] for point in points] == pytest.approx([4, 2, 1], rel=0.15)


def test_a_model_free_series_gives_the_msd_and_moduli_at_each_time_in_the_users_unit():
    scene = SCALE | {"size": 64, "frames": 60, "particles": 25}
    videos = [aiuq.simulate("bm", {"D": value}, **scene).video for value in (0.8, 0.2)]
    result = aiuq.series(videos, "free", times="0,30min", temperature="25C", radius="0.5um", exposure=0, **SCALE)
    table = result.to_dataframe()
    assert (list(table["time_s"]), list(table["time_min"])) == ([0, 1800], [0, 30])
    assert list(table["MSD"]) == pytest.approx(4 * result.reference_lag * np.array([0.8, 0.2]), rel=0.2)
    for name, column in (("msd", "msd_um2"), ("moduli", "loss_Pa")):
        first, later = result.to_dataframe(name).groupby("time_min")[column].first()
        assert (later > first) == (name == "moduli")
        assert "time (min)" in [axes.get_ylabel() for axes in result.plot(name).axes]


def test_a_trap_gives_its_stiffness_from_the_temperature_alone():
    video = aiuq.simulate("ou", {"plateau": 0.3, "tau": 0.12}, **SCALE, **LAB | {"frames": 80}).video
    stiffness = aiuq.fit(video, "ou", temperature="25C", **SCALE).parameters["stiffness"]
    assert holds(stiffness, 4 * THERMAL_J / 0.3e-12 * 1e6)
    assert stiffness.unit == "pN/um"
    with pytest.raises(aiuq.UsageError, match="alone with --model ou"):
        aiuq.fit(video, "bm", temperature="25C", **SCALE)


@pytest.mark.parametrize(
    ("model", "values", "radii"),
    [
        ("nonergodic", {"D": 0.49, "arrested_share": 0.45}, {"radius": 0.5}),
        (
            "two_populations",
            {"D_fast": 1.23, "D_slow": 0.245, "fast_share": 0.5},
            {"radius_fast": 0.2, "radius_slow": 1},
        ),
        ("stretched", {"D": 0.49, "beta": 0.8}, {}),
    ],
)
def test_only_thermal_motion_gives_a_radius(model, values, radii):
    video = aiuq.simulate(model, values, size=96, frames=100, particles=60, **SCALE).video
    result = aiuq.fit(video, model, temperature="25C", viscosity="water", background="none", exposure=0, **SCALE)
    found = {name: one.estimate for name, one in result.parameters.items() if name.startswith("radius")}
    assert found == pytest.approx(radii, rel=0.2)
    assert ("not_thermal" in result.warnings) == (not radii)


def test_workers_give_the_series_that_one_process_gives(cli, video_file):
    asked = ("series", video_file, "--window", "18", "--no-cache", "--json", "--memory", "4GB", "--threads")
    alone, shared = (cli(*asked, threads)["points"] for threads in ("1", "2"))
    assert len(alone) == 8
    assert shared == alone
    refused = cli(*asked[:4], "--threads", "2", "--memory", "4GB", "--q-range", "1:2/um", status=2)
    assert "needs the pixel size" in refused.stderr
