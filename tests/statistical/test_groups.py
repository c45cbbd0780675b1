import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import stats

import aiuq_cli as aiuq
from aiuq_cli.numerics.random_effects import holm, mean_of, straight_line

from conftest import holds

SCATTER = 0.15  # between replicates, of log D
EXPERIMENTS = 200


def summary(folder, rows, error=0.03, name="D"):
    """A table as a batch writes it. A row is a dict of the sheet's columns, and its true value under `name`."""
    rng, records = np.random.default_rng(abs(hash(tuple(row[name] for row in rows)))), []
    for number, row in enumerate(rows):
        own = error * rng.uniform(0.5, 2)
        value = row[name] * np.exp(own * rng.normal())
        ends = sorted(value * np.exp([-1.96 * own, 1.96 * own]))
        found = {name: value, f"{name}_lower": ends[0], f"{name}_upper": ends[1], f"{name}_unit": "um^2/s"}
        records.append({"video": f"{number}.tif", "model": "bm"} | row | found)
    with (path := folder / "summary.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, records[0])
        writer.writeheader()
        writer.writerows(records)
    return path


def replicates(rng, condition, value, count=3, scatter=SCATTER):
    return [{"condition": condition, "D": value * np.exp(scatter * rng.normal())} for _ in range(count)]


def test_exact_measurements_give_students_and_welchs_answers():
    rng = np.random.default_rng(0)
    first, second = rng.normal(0, 1, 4), rng.normal(1, 3, 7)
    means = [mean_of(values[:, None], np.zeros((len(values), 1))) for values in (first, second)]
    assert np.ravel(means[0].bounds(0.9)[1:]) == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval(0.9))
    assert means[0].minus(means[1]).p_value[0] == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue)
    x = np.arange(7.0) ** 2
    slope, _ = straight_line(x, second[:, None], np.zeros((7, 1)), x)
    line = stats.linregress(x, second)
    assert (slope.value[0], slope.p_value[0]) == pytest.approx((line.slope, line.pvalue))
    assert holm(np.array([0.04, 0.01, np.nan, 0.03])) == pytest.approx([0.06, 0.03, np.nan, 0.06], nan_ok=True)


@pytest.mark.long
def test_ratios_of_three_replicates_cover_and_equal_conditions_are_seldom_called_different(tmp_path):
    rng, covered, called, own = np.random.default_rng(0), [], [], []
    for _ in range(EXPERIMENTS):
        rows = [*replicates(rng, "control", 1), *replicates(rng, "drug", 0.6)]
        result = aiuq.groups(summary(tmp_path, rows), control="control")
        covered.append(holds(result.ratios["drug"].value, 0.6))
        own.append(holds(result.groups["control"].value, 1))
        rows = [row for name in ("control", "a", "b", "c") for row in replicates(rng, name, 1)]
        called.append(
            any(one.p < 0.05 for one in aiuq.groups(summary(tmp_path, rows), control="control").ratios.values())
        )
    assert 0.92 <= np.mean(covered) <= 0.98
    assert np.mean(own) >= 0.92
    assert np.mean(called) <= 0.07


def test_videos_of_one_day_are_one_replicate_and_pairing_takes_the_day_out(tmp_path):
    rng = np.random.default_rng(1)
    rows = [
        row | {"day": day}
        for day, factor in zip("MTW", (0.6, 1, 1.6), strict=True)
        for name, value in (("control", 1), ("drug", 0.8))
        for row in replicates(rng, name, value * factor, 6, 0.02)
    ]
    path = summary(tmp_path, rows, error=0.01)
    loose, nested = (aiuq.groups(path, control="control", within=within) for within in (None, "day"))
    assert (nested["groups"]["drug"]["videos"], nested["groups"]["drug"]["replicates"]) == (18, 3)
    assert nested.groups["control"].upper == pytest.approx(np.exp(4.303 * np.log(1.63) / 3**0.5), rel=0.1)
    assert loose.groups["control"].upper < 1.3
    paired = aiuq.groups(path, control="control", within="day", paired=True).ratios["drug"]
    assert holds(paired.value, 0.8)
    assert paired.p < 0.01 < 0.3 < nested.ratios["drug"].p


@pytest.mark.parametrize(
    ("doses", "law", "slope", "words"),
    [
        (["10 mM", "0", "5 mM", "20 mM"], lambda dose: np.exp(-0.05 * dose), -0.05, "each rise of 10 mM"),
        (["0.1", "1", "10", "100"], lambda dose: dose**-0.3, -0.3, "to the power -0.3"),
    ],
)
def test_a_numeric_column_gives_a_trend(tmp_path, doses, law, slope, words):
    rng = np.random.default_rng(2)
    rows = [row for dose in doses for row in replicates(rng, dose, law(float(dose.split()[0])), scatter=0.05)]
    result = aiuq.groups(summary(tmp_path, rows))
    assert list(result.groups) == sorted(doses, key=lambda d: float(d.split()[0]))
    assert holds(result.trend.slope, slope)
    assert words in repr(result)
    assert set(result.plot().table().flat()["curve"]) >= {"trend", "mean", "0.tif"}


def test_one_video_of_each_condition_gives_no_interval(tmp_path):
    result = aiuq.groups(summary(tmp_path, [{"condition": "a", "D": 1}, {"condition": "b", "D": 2}]), control="a")
    assert result["ratios"]["b"]["estimate"] == pytest.approx(2, rel=0.2)
    assert [result["ratios"]["b"][key] for key in ("lower", "upper", "p")] == [None] * 3
    assert "no interval" in result.warnings["no_replicates"]


def test_a_quantity_of_either_sign_gives_differences(tmp_path):
    rows = [
        {"condition": name, "v": v} for name, values in (("a", (-1, -1.1, -0.9)), ("b", (2, 2.1, 1.9))) for v in values
    ]
    result = aiuq.groups(summary(tmp_path, rows, name="v"), control="A")
    assert holds(result.differences["b"].value, 3)
    assert "ratios" not in result


def test_rows_that_cannot_be_pooled_are_named(tmp_path):
    header = "video;model;Drug;D;D_lower;D_upper;D_unit\n"
    rows = "a;bm;x;1,0;0,9;1,1;um^2/s\nb;bm; X ;1,2;1,1;1,3;um^2/s\nc;bm;x;;;;\nd;bm;;1;0,9;1,1;um^2/s\n"
    (path := tmp_path / "table.csv").write_text(header + rows)
    result = aiuq.groups(path, "drug")
    assert (list(result.groups), result.groups["x"].videos) == (["x"], 2)
    assert result.warnings["videos_left_out"].splitlines() == [
        "Left out, because they have no D: c.",
        "Left out, because their Drug is blank: d.",
    ]
    for row, error, words in (
        ("e;bm;x;5;4;6;px^2/frame", aiuq.InputError, "px\\^2/frame and um"),
        ("a;flow;x;1;0,9;1,1;um^2/s", aiuq.UsageError, "Choose one with --model"),
    ):
        path.write_text(header + rows + row)
        with pytest.raises(error, match=words):
            aiuq.groups(path, "drug")
    with pytest.raises(aiuq.UsageError, match="No usable video has the Drug y"):
        aiuq.groups(path, "drug", model="bm", control="y")


@pytest.mark.long
def test_from_videos_to_the_ratio_and_its_figure(cli, tmp_path):
    lines, scale = ["video,treatment,temperature,radius"], {"pixel_size": "0.2um", "frame_interval": "40ms"}
    for number, (name, value) in enumerate([("control", 0.5), ("+drug", 0.25)] * 3):
        own = value * (0.9, 1, 1.1)[number // 2]
        video = aiuq.simulate("bm", {"D": own}, seed=number, size=64, frames=60, particles=25, **scale).video
        tifffile.imwrite(tmp_path / f"{number}.tif", video)
        lines.append(f"{number}.tif,{name},25C,0.5um")
    (tmp_path / "sheet.csv").write_text("\n".join(lines))
    units = "--pixel-size", "0.2um", "--frame-interval", "40ms"
    cli("batch", "--sheet", "sheet.csv", "--out", "out", "--jobs", "1", "--settle", "0s", *units)
    result = cli("groups", "out", "--by", "treatment", "--control", "control", "--json")
    ratio = result["ratios"]["+drug"]
    assert ratio["lower"] < 0.5 < ratio["upper"] < 0.8
    assert ratio["p"] < 0.01
    stored = aiuq.load_result(result["folder"])
    assert list(stored.figures()) == ["groups", "msd", "moduli"]
    msd = stored.curves["control"].msd
    assert msd.estimate == pytest.approx(4 * stored.groups["control"].estimate * msd.lag, rel=1e-3)
    assert {path.name for path in Path(result["folder"]).glob("*.csv")} == {
        f"{name}.csv" for name in ("groups", "ratios", "videos", "msd", "moduli")
    }
    assert holds(aiuq.groups(tmp_path / "out", "treatment", of="msd", control="control").ratios["+drug"].value, 0.5)
