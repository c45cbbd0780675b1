"""`aiuq calibrate` on the talks' examples, and against dense algebra."""

import numpy as np
import pytest

import aiuq_cli as aiuq
from aiuq_cli.numerics.kernels import matern
from aiuq_cli.regression.discrepancy import Discrepancy, Layout
from aiuq_cli.regression.emulator import Emulator
from aiuq_cli.regression.sensitivity import design, global_sensitivity

from conftest import ROOT, holds

TABLES = ROOT / "sample_data" / "tables"
MONOD = {"model": "a*x/(b+x)", "start": {"a": 0.1, "b": 50}}
TRUTHS = {
    "helmholtz": {"a1": -389.4, "a11": 761.3, "a111": 61.5},
    "sir_3": {"gamma": 0.02, "r": 0.6, "delta": 0.15},
    "hiv": {"bE": 0.3, "delta": 0.68, "d1": 0.0091, "k2": 1.22e-4, "lambda1": 9950, "Kb": 88.5},
    "example_2": {"theta": 1},
    "sources": {"theta": np.pi / 2},
    "mogi": {"x0": 500, "y0": 1000, "depth": 2000, "inflow": 0.03},
    "monod": {"a": 0.1454, "b": 49.05},
}


@pytest.fixture
def example(cli, tmp_path):
    def run(name, *options):
        config = ROOT / "configs" / "calibrate" / f"{name}.yaml"
        return aiuq.load_result(cli("run", config, "--out", tmp_path, "--json", *options)["folder"])

    return run


@pytest.mark.parametrize("name", TRUTHS)
def test_each_example_holds_its_truth(example, name):
    result = example(
        name, "--level", "0.99", "--report", *["--method", "ols"] * (name == "hiv")
    )  # which samples slowly
    assert not result.warnings
    for parameter, truth in TRUTHS[name].items():
        assert holds(result.parameters[parameter], truth), parameter


def test_height_and_weight_give_the_talks_numbers(example):
    found = example("height_weight")["parameters"].values()
    assert [entry["estimate"] for entry in found] == pytest.approx([261.88, -88.18, 11.96], abs=0.006)
    assert [2 * entry["standard_error"] for entry in found] == pytest.approx([50.39, 18.66, 1.72], abs=0.006)


def test_monod_gives_the_talks_numbers_and_reruns_from_its_record(cli):
    options = "--model a*x/(b+x) --y y --start a=0.1 --start b=50 --method ols --out . --json"
    result = cli("calibrate", TABLES / "monod.csv", *options.split())
    assert [entry["estimate"] for entry in result["parameters"].values()] == pytest.approx([0.1454, 49.05], rel=3e-4)
    assert cli("run", f"{result['folder']}/result.json", "--out", ".", "--json")["parameters"] == result["parameters"]


def test_the_parameters_that_the_data_cannot_separate_are_named(example):
    result = example("sir_4", "--report")
    assert (result["unidentified"], list(result.warnings)) == (["gamma", "k"], ["unidentified"])
    assert result.parameters["gamma"][:3] == (None, None, None)
    assert result.parameters["contact_rate"].estimate == pytest.approx(0.02, rel=0.05)
    assert result["sensitivity"]["global"]["contact_rate"]["first"] == pytest.approx([3 / 7, 3 / 7, 0, 0], abs=0.01)


@pytest.mark.parametrize(
    ("options", "theta"), [("gasp", 1), ("sgasp", 1), ("gasp --sample", 1), ("sgasp --sample", 1), ("ls", 1.78)]
)
def test_example_2(example, options, theta):
    result = example("example_2", "--method", *options.split())
    assert result.parameters["theta"].estimate == pytest.approx(theta, abs=0.03)
    reality, observed = result["prediction"]["outputs"]["y"]["reality"], result["data"]["observed"]["y"]
    assert np.std(np.subtract(reality["estimate"], observed)) < (0.05 if theta == 1 else 0.15)


def test_sgasp_and_l2_approach_the_closest_model_and_gasp_does_not():
    def errors(method, count):
        x, j, smoothing = np.linspace(0, 1, count), np.arange(1, 101.0)[:, None], 1e-4 * count ** (-6 / 7)
        reality = 2 * (j**-3 * np.cos(np.pi * (j - 0.5) * x) * np.sin(j)).sum(axis=0)
        closest = 2 * (j**-3 * np.sin(np.pi * (j - 0.5)) / (np.pi * (j - 0.5)) * np.sin(j)).sum()
        options = {
            "range": "1",
            "nugget": count * smoothing,
            "lambda_z": smoothing**-0.5 if method == "sgasp" else None,
        }
        for noise in np.random.default_rng(0).normal(0, 0.05, (6, count)):
            found = aiuq.calibrate(
                {"x": x, "y": reality + noise}, "theta", x="x", start={"theta": 0}, method=method, **options
            )
            yield abs(found.parameters["theta"].estimate - closest)

    few, many = ({m: np.mean(list(errors(m, count))) for m in ("gasp", "sgasp", "l2")} for count in (50, 5000))
    assert many["sgasp"] < min(0.003, few["sgasp"] / 3)
    assert many["l2"] < min(0.003, few["l2"] / 3)
    assert many["gasp"] > 0.1


@pytest.mark.parametrize(("count", "inputs", "sources"), [(30, 2, 1), (30, 2, 3), (300, 1, 1)])
@pytest.mark.parametrize("scaled", [False, True])
def test_the_discrepancy_matches_dense_algebra(count, inputs, sources, scaled):
    rng = np.random.default_rng(0)
    points, at, errors = rng.random((count, inputs)), rng.random((5, inputs)), rng.uniform(1, 2, count)
    layout = Layout(points, errors, np.arange(count) % sources, scaled)
    found = Discrepancy(layout, np.log([*[0.3] * inputs, 0.02, *[0.5, 0.2] * layout.sources]))
    both = np.r_[points, at]
    kernel = matern(both, both, found.ranges)
    if scaled:
        assert found.lambda_z == pytest.approx(np.sqrt(count * np.linalg.norm(layout.lengths / 0.3) / 0.02))
        kernel -= kernel[:, :count] @ np.linalg.solve(
            kernel[:count, :count] + count / found.lambda_z * np.eye(count), kernel[:count]
        )
    bias = 0.5 * matern(points, points, 0.2 * layout.lengths) * (layout.membership @ layout.membership.T)
    total, values, across = (
        kernel[:count, :count] + bias + 0.02 * np.diag(errors**2),
        rng.normal(size=(count, 1)),
        kernel[count:, :count],
    )
    assert found.logdet == pytest.approx(np.linalg.slogdet(total)[1], rel=1e-9)
    assert (found.whiten(values) ** 2).sum() == pytest.approx(
        (values.T @ np.linalg.solve(total, values)).item(), rel=1e-9
    )
    mean, variance = found.predict(values, at)
    assert mean == pytest.approx(across @ np.linalg.solve(total, values), abs=1e-8)
    assert variance == pytest.approx(
        (kernel[count:, count:] - across @ np.linalg.solve(total, across.T)).diagonal(), abs=1e-8
    )


def test_sobol_indices_and_the_active_subspace_match_their_closed_forms():
    def ishigami(x):
        return (np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2)[:, None]

    rng, ends, ridge = np.random.default_rng(0), np.full(3, np.pi), np.array([0.6, 0.8, 0])
    (found,) = global_sensitivity(ishigami, -ends, ends, 4096, rng)
    assert [*found.first, *found.total] == pytest.approx([0.3139, 0.4424, 0, 0.5576, 0.4424, 0.2437], abs=0.015)
    (found,) = global_sensitivity(lambda x: np.tanh(x @ ridge)[:, None], -ends, ends, 256, rng)
    assert [found.eigenvalues[0], *found.directions[0]] == pytest.approx([1, *ridge], abs=1e-5)


def test_the_emulator_knows_its_own_error():
    def model(x):
        return np.c_[np.sin(3 * x[:, 0]) * x[:, 1], np.exp(x.sum(axis=1)), 0 * x[:, 0]]

    rng = np.random.default_rng(0)
    runs, others = design(40, 2, rng), rng.random((200, 2))
    emulator = Emulator.trained(runs, model(runs))
    assert np.std(emulator(others) - model(others)) < 3 * emulator.misses.std() < 0.01


def test_an_emulated_function_is_called_only_for_its_design():
    calls = []

    def slow(x, a, b):
        calls.append(a)
        return a * x / (b + x)

    options = {"bounds": {"a": "0.1:0.25", "b": "5:150"}, "method": "dram"}
    emulated = aiuq.calibrate(TABLES / "monod.csv", slow, emulate=40, **options)
    assert (len(calls), emulated.warnings) == (40, {})
    direct = aiuq.calibrate(TABLES / "monod.csv", MONOD["model"], **options)
    assert emulated.parameters["b"][:3] == pytest.approx(direct.parameters["b"][:3], rel=0.1)


def test_weights_and_a_known_noise():
    rng, x = np.random.default_rng(0), np.arange(1.0, 31)
    y = 2 * x + 1 + rng.normal(0, x / 10)
    result = aiuq.calibrate({"x": x, "y": y}, "a*x + b", start={"a": 1, "b": 0}, sd="x / 10", noise=1)
    estimate, covariance = np.polyfit(x, y, 1, w=10 / x, cov="unscaled")
    assert [entry.estimate for entry in result.parameters.values()] == pytest.approx(estimate)
    assert result["covariance"]["matrix"] == pytest.approx(covariance, rel=1e-5)


def test_a_law_is_fitted_to_a_batchs_summary(tmp_path):
    rows = [
        f"v{t}.tif,{m},{t},{d},{0.9 * d},{1.1 * d}" for t in (10, 20, 30, 40) for m, d in (("bm", 0.02 * t), ("ou", 9))
    ]
    (path := tmp_path / "summary.csv").write_text(
        "\n".join(["video,model,Heat (C),D,D_lower,D_upper", *rows, "v.tif,bm,50,,,"])
    )
    result = aiuq.calibrate(
        path, "k * T", y="D", x="T=heat", sd="D_upper - D_lower", where={"model": "BM"}, start={"k": 1}
    )
    assert (result.parameters["k"].estimate, list(result.warnings)) == (pytest.approx(0.02), ["rows_skipped"])


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "Growth of a culture\n\n" + text.upper().replace(",", "\t").replace("\n", "\r\n\r\n"),
        lambda text: "\ufeff" + "\n".join(f'"{line}",'.replace(",", '", "', 1) for line in text.splitlines()),
    ],
)
def test_a_table_as_people_save_it(tmp_path, change):
    (tmp_path / "a.csv").write_text(change((TABLES / "monod.csv").read_text()), newline="")
    assert (
        aiuq.calibrate(tmp_path / "a.csv", **MONOD).parameters
        == aiuq.calibrate(TABLES / "monod.csv", **MONOD).parameters
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "a*z/(b+x)"}, "z is not a column"),
        ({"start": {"a": 1}}, "b is not a column.*no --start"),
        ({"start": {"a": 1, "b": 1, "c": 1}}, "c is not a parameter"),
        ({"y": "rate"}, "rate is not a column"),
        ({"y": "log(y - 0.1)"}, "line 2: log"),
        ({"model": "a*log(x - 100*b)"}, "not finite at the starting values"),
        ({"model": "__import__('os').system('true')"}, "not arithmetic"),
        ({"bounds": {"a": "1:2"}}, "within its bounds"),
        ({"model": "a*b*x", "method": "dram"}, "do not identify a and b"),
        ({"sensitivity": True}, "needs --bounds"),
        ({"where": {"x": 1}}, "no rows"),
        ({"source": "x"}, "is for --method gasp"),
        ({"rank": 3}, "not a setting"),
    ],
)
def test_a_wrong_request_names_its_cause(options, message):
    with pytest.raises(aiuq.AiuqError, match=message):
        aiuq.calibrate(TABLES / "monod.csv", **MONOD | options)


def test_a_stored_result_never_runs_python(cli, tmp_path):
    (tmp_path / "law.py").write_text("def monod(x, a, b):\n    return a * x / (b + x)\n")
    options = "--model law.py:monod --start a=0.1 --start b=50 --out . --json"
    result = cli("calibrate", TABLES / "monod.csv", *options.split())
    assert result["parameters"]["b"]["estimate"] == pytest.approx(49.05, rel=1e-3)
    assert "would run Python" in cli("run", f"{result['folder']}/result.json", status=2).stderr
