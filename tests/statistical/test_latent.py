"""`aiuq decompose`."""

import h5py
import numpy as np
import pytest
import tifffile
from scipy.linalg import subspace_angles

import aiuq_cli as aiuq
from aiuq_cli.latent import reduction
from aiuq_cli.numerics.kernels import matern
from aiuq_cli.pipeline import observed

from conftest import LAB

TIMES = np.arange(200.0)
OPERATOR = np.array([[0.9, -0.3, 0], [0.3, 0.9, 0], [0.1, 0, 0.6]])


def factored(seed, ranges=(100,) * 4):
    rng = np.random.default_rng(seed)
    kernels = (matern(TIMES[:, None], TIMES[:, None], [reach]) + 1e-10 * np.eye(200) for reach in ranges)
    factors = np.transpose([np.linalg.cholesky(kernel) @ rng.normal(size=200) for kernel in kernels])
    loadings = np.linalg.qr(rng.normal(size=(8, len(ranges))))[0]
    return loadings, factors @ loadings.T, factors @ loadings.T + rng.normal(0, 0.1, (200, 8))


def autoregressive(rng, count):
    rows = rng.normal(size=(count, 3)) @ np.array([[1, 0.5, 0], [0, 1, 0], [0, 0, 0.3]])
    for time in range(1, count):
        rows[time] += OPERATOR @ rows[time - 1]
    return rows


def eigenvalues(result):
    return np.sort_complex(np.array(result["eigenvalues"]) @ [1, 1j])


def exact_dmd(rows, rank):
    left, sizes, right = np.linalg.svd(rows[:-1].T.astype(float), full_matrices=False)
    return np.sort_complex(np.linalg.eigvals(left[:, :rank].T @ rows[1:].T @ right[:rank].T / sizes[:rank]))


@pytest.fixture
def arrays(tmp_path):
    def decompose(*arguments, **options):
        result = aiuq.decompose(*arguments, out=tmp_path, **options)
        with h5py.File(f"{result['folder']}/decomposition.h5") as file:
            return {**result, **{name: values[()] for name, values in file.items()}, "listed": result.get("factors")}

    return decompose


def test_gppca_finds_the_subspace_better_than_pca(arrays):
    angles = []
    for loadings, _, rows in map(factored, range(25)):
        bases = arrays(rows, "gppca", rank=4)["modes"], np.linalg.svd(rows)[2][:4]
        angles.append([subspace_angles(loadings, basis.T)[0] for basis in bases])
    assert np.divide(*np.mean(angles, axis=0)) < 0.6


def test_gppca_is_pca_for_white_factors(arrays):
    rows = factored(0, (1e-3,) * 3)[2]
    assert subspace_angles(arrays(rows, "gppca", rank=3)["modes"].T, np.linalg.svd(rows)[2][:3].T)[0] < 1e-3


def test_distinct_factors_are_told_apart(arrays):
    loadings, _, rows = factored(0, (40, 3))
    found = arrays(rows + 50, "gppca", covariance="distinct")
    assert sorted(factor["range"] for factor in found["listed"]) == pytest.approx([3, 40], rel=0.4)
    assert np.abs(found["modes"] @ loadings).max(axis=0) == pytest.approx(1, abs=0.005)
    assert found["noise_variance"] == pytest.approx(0.01, rel=0.1)


def test_missing_values_and_uneven_times_are_reconstructed(arrays, tmp_path):
    rng, (_, signal, rows) = np.random.default_rng(0), factored(0, (20, 20))
    rows[rng.random(rows.shape) < 0.15], kept = np.nan, rng.random(200) < 0.7
    header = "Time (min)," + ",".join("abcdefgh")
    np.savetxt(tmp_path / "a.csv", np.c_[TIMES, rows][kept], delimiter=",", header=header, comments="")
    found = arrays(tmp_path / "a.csv", "gppca", rank=2)
    assert found["listed"][0]["range"] == pytest.approx(1200, rel=0.3)
    assert found["noise_variance"] == pytest.approx(0.01, rel=0.15)
    assert np.mean(np.abs(found["reconstruction"] - signal[kept]) < 1.96 * found["reconstruction_sd"]) > 0.87


@pytest.mark.parametrize("rank", [2, 5])
def test_the_eigenvalues_are_those_of_exact_dmd(rank):
    rng = np.random.default_rng(0)
    rows = autoregressive(rng, 80) @ rng.normal(size=(3, 40)) + rng.normal(0, 0.01, (80, 40))
    assert eigenvalues(aiuq.decompose(rows, rank=rank)) == pytest.approx(exact_dmd(rows, rank), abs=1e-10)


@pytest.mark.parametrize(("limits", "tolerance"), [({}, 1e-8), ({"MAX_GRAM": 10}, 3e-4)], ids=["gram", "iteration"])
def test_strips_of_a_spilled_video_give_the_same_eigenvalues(brownian, monkeypatch, limits, tolerance):
    """The iteration ends after a fixed number of passes, far within the eigenvalues' standard errors."""
    for name, value in {"DIRECT_WORK": 0, **limits}.items():
        monkeypatch.setattr(reduction, name, value)
    monkeypatch.setattr(observed, "HELD_BYTES", 0)
    assert eigenvalues(aiuq.decompose(brownian, rank=8)) == pytest.approx(
        exact_dmd(brownian.reshape(150, -1), 8), abs=tolerance
    )


def test_forecasts_and_frequencies_cover_data_from_the_model():
    rng, covered, frequencies = np.random.default_rng(0), [], []
    for _ in range(100):
        rows = autoregressive(rng, 160)
        result = aiuq.decompose(rows[:150], frame_interval="0.1s")
        covered.append((result["forecast"]["lower"] < rows[150:]) & (rows[150:] < result["forecast"]["upper"]))
        frequencies.append(max((mode["frequency"] for mode in result["modes"]), key=lambda entry: entry["estimate"]))
    assert 0.92 < np.mean(covered) < 0.98
    assert np.mean([entry["lower"] < np.arctan(1 / 3) / (0.2 * np.pi) < entry["upper"] for entry in frequencies]) > 0.88


def test_a_gap_is_not_taken_for_a_step():
    rows = np.transpose([np.cos(0.4 * TIMES), np.sin(0.4 * TIMES)]) * 0.99 ** TIMES[:, None]
    rows[[50, 51, 120], 0] = np.nan
    assert eigenvalues(aiuq.decompose(rows)) == pytest.approx(0.99 * np.exp([-0.4j, 0.4j]))


@pytest.mark.parametrize(("particles", "vibration"), [(0, 1), (30, 1), (30, 0)])
def test_a_vibration_is_found_among_diffusing_particles(cli, tmp_path, particles, vibration):
    scene = LAB | {"particles": particles, "stuck": 15, "vibration": vibration, "vibration_period": 6.1}
    tifffile.imwrite(tmp_path / "a.tif", aiuq.simulate("bm", {"sigma2": 2}, **scene).video)
    modes = cli("decompose", "a.tif", "--frame-interval", "100fps", "--report", "--json")["modes"]
    lines = [mode["frequency"]["estimate"] for mode in modes if mode["oscillates"]]
    assert lines[:1] == pytest.approx([100 / 6.1] * vibration, rel=0.01)


def test_a_masked_video_gives_images_and_reruns_from_its_record(cli, video_file, tmp_path):
    np.save(tmp_path / "mask.npy", np.tri(96))
    result = cli(
        "decompose", video_file, "--method", "gppca", "--rank", "3", "--mask", "mask.npy", "--report", "--json"
    )
    with h5py.File(f"{result['folder']}/decomposition.h5") as file:
        assert (np.isfinite(file["modes"]) == np.tri(96)).all()
        assert np.nansum(file["modes"][()] ** 2, axis=(1, 2)) == pytest.approx(1, rel=1e-4)
    again = cli("run", f"{result['folder']}/result.json", "--json")
    assert (again["factors"], again["stages"]["components"]) == (result["factors"], "reused")


@pytest.mark.parametrize("marks", [",.", ";,"])
@pytest.mark.parametrize("head", ["", "a,b,c\n", "A test\n\na,b,c,remarks\n", "0,1,2\n"])
def test_a_table_may_have_any_header_or_none(tmp_path, head, marks):
    rows = autoregressive(np.random.default_rng(0), 30)
    text = head + "\n".join(",".join(map(str, row)) + ",fine" * ("remarks" in head) for row in rows)
    (tmp_path / "a.csv").write_text(text.translate(str.maketrans(",.", marks)))
    assert eigenvalues(aiuq.decompose(tmp_path / "a.csv", rank=3)) == pytest.approx(exact_dmd(rows, 3))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.ones((20, 3)), {}, "Every row is the same"),
        (np.eye(3), {}, "At least 4"),
        (np.eye(9), {"rank": 20}, "7 at most"),
        (np.eye(9) * 1j, {}, "real numbers"),
        (np.r_[np.eye(9), [[np.inf] * 9]], {}, "infinite"),
    ],
)
def test_unusable_data_name_their_cause(rows, options, message):
    with pytest.raises(aiuq.AiuqError, match=message):
        aiuq.decompose(rows, **options)
