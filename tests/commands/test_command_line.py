import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile

import aiuq_cli as aiuq
from aiuq_cli.commands.app import COMMANDS

from conftest import COMMAND, ROOT

UNITS = ("--pixel-size", "0.5um", "--frame-interval", "20ms")
MARKUP = "<script>a[red]\"'$x^$\x1b[2J=1"


def tags_of(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page.read_text())
    return tags


def test_json_is_strict_and_is_what_was_saved(cli, video_file):
    before = video_file.read_bytes()
    result = cli("fit", video_file, *UNITS, "--json")
    folder = video_file.with_suffix(".aiuq") / "bm"
    assert json.loads((folder / "result.json").read_text(), parse_constant=pytest.fail) == result
    assert (result["format_version"], result["model"], result["parameters"]["D"]["unit"]) == (1, "bm", "um^2/s")
    assert result["video"].items() >= {"frames": 150, "pixel_size_um": 0.5, "frame_interval_s": 0.02}.items()
    table = np.genfromtxt(folder / "msd.csv", delimiter=",", names=True)
    assert (table["lag_s"].tolist(), table["msd_um2_upper"].tolist()) == (result["msd"]["lag"], result["msd"]["upper"])
    assert video_file.read_bytes() == before


def test_people_get_a_table_and_cron_gets_nothing(cli, video_file):
    text = cli("fit", video_file).stdout
    assert "px^2/frame" in text
    assert "no pixel size" in text
    assert "Reused from the cache: load, transform, rings" in cli("fit", video_file, "--model", "fbm").stdout
    assert cli("fit", video_file, "--quiet").stdout == ""


def test_it_runs_with_no_environment_or_home(cli, video_file, tmp_path):
    assert cli("fit", video_file, "--json", env={"HOME": "/dev/null"}, stdin=subprocess.DEVNULL)["model"] == "bm"


def test_results_go_to_the_working_folder_if_the_datas_is_read_only(video_file, tmp_path, monkeypatch):
    from aiuq_cli.batch.publishing import publish
    from aiuq_cli.settings.schema import Output

    result = aiuq.fit(video_file).typed
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(os, "access", lambda path, _: Path(path) != tmp_path)  # modes do not bind the superuser
    assert publish(result, video_file, Output())["folder"] == str(tmp_path / "work" / "video.aiuq" / "bm")


def test_no_result_replaces_a_different_one(video_file, tmp_path, brownian):
    (tmp_path / "day2").mkdir()
    tifffile.imwrite(namesake := tmp_path / "day2" / "video.tif", brownian[:100])
    calls = [
        (video_file, {}),
        (video_file, {"model": "fbm"}),
        (namesake, {}),
        (video_file, {"frames": "0:99"}),
        (video_file, {"pixel_size": "2um"}),
    ]
    results = [aiuq.fit(path, out=tmp_path / "out", **options) for path, options in (*calls, calls[-1])]
    stored = [aiuq.load_result(path) for path in (tmp_path / "out").rglob("result.json")]
    assert len(stored) == len(calls)
    assert {one.parameters["sigma2"] for one in stored} == {one.parameters["sigma2"] for one in results}
    assert aiuq.load_result(tmp_path / "out" / "video.aiuq" / "bm") == results[-1]


@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", "--model", "fbm", "--frames", "5:140", "--q-range", "0.5", "2/um"),
        ("compare", "--models", "bm,ou"),
        ("fit", "other.npy"),
    ],
    ids=str,
)
def test_a_result_can_be_rerun_from_its_record(cli, video_file, brownian, arguments):
    np.save(video_file.with_name("other.npy"), brownian[:90])
    first = cli(arguments[0], video_file.name, *arguments[1:], *UNITS, "--json")
    again = cli("run", f"{first['folder']}/result.json", "--no-cache", "--json", cwd="/")
    assert (again["parameters"], again["settings"], again["input"]) == (
        first["parameters"],
        first["settings"],
        first["input"],
    )


def test_an_option_beats_the_config(cli, video_file, tmp_path):
    (tmp_path / "run.yaml").write_text("input: video.tif\nmodel: ou\npixel_size: 2um\n")
    for arguments in (("run", "run.yaml"), ("fit", video_file, "--config", "run.yaml")):
        result = cli(*arguments, "--model", "fbm", "--json")
        assert (result["model"], result["video"]["pixel_size_um"]) == ("fbm", 2)


def test_python_runs_from_a_named_config_and_never_from_a_stored_result(cli, video_file, tmp_path):
    (tmp_path / "mine.py").write_text("open('ran', 'w').close()\ndef msd(t, D):\n    return 4 * D * t\n")
    (tmp_path / "run.yaml").write_text("input: video.tif\nmsd: mine.py:msd\nstart: {D: 1}\n")
    result = cli("run", "run.yaml", "--json")
    assert result["parameters"]["D"]["estimate"] == pytest.approx(0.5, rel=0.1)
    (tmp_path / "ran").unlink()
    assert "would run Python" in cli("run", f"{result['folder']}/result.json", status=2).stderr
    shutil.copy(tmp_path / "run.yaml", tmp_path / "aiuq.yaml")
    assert "would run Python" in cli("batch", ".", status=2).stderr
    assert not (tmp_path / "ran").exists()


def test_each_kind_of_failure_has_its_status_and_one_line(cli, tmp_path, brownian):
    holed = brownian.astype(np.float32)
    holed[61] = np.nan
    for name, data in {
        "one": brownian[0],
        "holed": holed,
        "noise": np.random.default_rng(0).poisson(50, (40, 48, 48)),
    }.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", data)
    failures = [
        (2, "needs a unit", "one.tif", "--pixel-size", "1"),
        (2, "--roi is given twice", "one.tif", "--roi", "0,0,32,32", "--roi", "32,0,32,32"),
        (3, "does not exist", "none.tif"),
        (3, "one frame", "one.tif"),
        (3, "Frame 61", "holed.tif"),
        (4, "No motion", "noise.tif"),
        (2, "--memory", "noise.tif", "--memory", "20MB"),
    ]
    for status, cause, *arguments in failures:
        done = cli("fit", *arguments, "--json", status=status)
        assert cause in done.stderr
        assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert not list(tmp_path.glob("*.aiuq"))


def test_ddm_exports_agree_with_each_other_and_with_the_truth(cli, video_file):
    result = cli("ddm", video_file, "--report", "--json")
    folder = Path(result["folder"])
    with h5py.File(folder / "ddm.h5") as file:
        assert (
            pytest.approx(file["isf"][:], rel=1e-5)
            == np.loadtxt(folder / "isf.csv", delimiter=",", skiprows=1)[:, 1:].T
        )
        assert file["structure_function"].shape == (len(file["q"]), 149)
    assert result["classical"]["median_diffusivity"]["estimate"] == pytest.approx(0.5, rel=0.15)


def test_compare_tries_every_model_even_if_the_video_ends_frozen():
    video = aiuq.simulate("bm", {"sigma2": 2}, size=48, frames=60, particles=20).video
    video[44:] = video[44]
    result = aiuq.compare(video, exposure=0)
    assert result.best == "bm"
    assert {"two_populations", "swimmers"} <= {row.model for row in result.models} | set(result.failed)
    assert 0 < result.models[0].prediction_error < 1


def test_the_report_stands_alone_and_names_stay_text(cli, video_file, tmp_path):
    video = video_file.rename(tmp_path / f"{MARKUP}.tif")
    text = cli(
        "fit", video, "--model", "free", "--temperature", "25C", "--radius", "1um", "--roi", "4,4,80,80", *UNITS
    ).stdout
    assert "\x1b" not in text
    assert "<script>a[red]" in text
    video.unlink()
    page = Path(cli("report", tmp_path / f"{MARKUP}.aiuq", "--figures", "svg,pdf,png", "--json")["report"])
    tags = tags_of(page)
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) == 7
    assert all(source.startswith("data:") for source in sources)
    assert not {"script", "link"} & {tag for tag, _ in tags}
    assert "Stokes–Einstein" in page.read_text()
    assert [path.read_bytes()[1:4] for path in (page.with_name("msd.png"), page.with_name("moduli.pdf"))] == [
        b"PNG",
        b"PDF",
    ]


@pytest.mark.parametrize(
    "options",
    [{"model": "ou"}, {"anisotropy": "axes"}, {"method": "ddm-opt"}, {"method": "published", "particles": 9}],
    ids=str,
)
def test_every_kind_of_fit_has_a_report(brownian, tmp_path, options):
    result = aiuq.fit(brownian, out=tmp_path, report=True, **options)
    assert sum(tag == "img" for tag, _ in tags_of(Path(result["folder"], "report.html"))) >= 2


def test_a_result_of_format_1_still_opens_whole(cli, tmp_path):
    stored = ROOT / "tests" / "format_1"
    result = aiuq.load_result(stored)
    assert {**result, "folder": None} == json.loads((stored / "result.json").read_text()) | {"folder": None}
    assert result.parameters["alpha"].estimate == pytest.approx(0.6, abs=0.05)
    cli("report", stored, "--out", tmp_path)
    assert sum(tag == "img" for tag, _ in tags_of(tmp_path / "report.html")) == 7
    (tmp_path / "result.json").write_text('{"format_version": 2}')
    assert "later aiuq" in cli("report", tmp_path, status=3).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_needs_no_numpy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], command, "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--json" in done.stdout
    assert " numpy" not in done.stderr
