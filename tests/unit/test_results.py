import csv
import dataclasses
import io
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import aiuq_cli as aiuq
from aiuq_cli.analyses.registry import ANALYSES
from aiuq_cli.report.figures import figures_of
from aiuq_cli.report.methods import methods_paragraph
from aiuq_cli.report.page import write_report
from aiuq_cli.report.text import pretty
from aiuq_cli.results.estimate import Estimate
from aiuq_cli.results.result import typed
from aiuq_cli.results.tables import Column, Table
from aiuq_cli.settings.schema import Figures

from conftest import ROOT

STORED = [ROOT / "tests" / "format_1" / "result.json", *sorted((ROOT / "tests" / "first_release").glob("*.json"))]


def stored_fit(**keys):
    return aiuq.Result(aiuq.load_result(STORED[0]).replaced(**keys))


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ((0.36812, 0.35312, 0.38312), "0.368 (0.353 to 0.383)"),
        ((12345.6, 9000.0, None), "12300 (at least 9000)"),
        ((1.234e-8, 1.1e-8, 1.4e-8), "1.23e-08 (1.10e-08 to 1.40e-08)"),
        ((None, None, 0.5), "not determined (at most 0.500)"),
        ((None, None, None), "not determined (the data set no limits)"),
    ],
)
def test_rounding_follows_the_error_bar(values, text):
    assert Estimate(*values).text() == text


def test_only_units_are_prettified():
    assert pretty("0.5um, 2 um^2/s, a medium, t^2.1, Pa.s") == "0.5µm, 2 µm²/s, a medium, t^2.1, Pa·s"


def test_one_table_gives_the_file_and_the_screen():
    table = Table("t", [Column("q", [1.5, np.nan], "1/um"), Column("D", [Estimate(2, 1, None, "um^2/s"), None])])
    assert table.csv().decode().splitlines() == ["q_per_um,D,D_lower,D_upper,D_unit", "1.5,2,1,,um^2/s", ",,,,"]
    assert table.for_people(0.95) == [("q (1/um)", "D (um^2/s)"), ("1.5", "2.0 (at least 1.0)"), ("", "")]


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_each_commands_result_from_the_first_release_opens_whole_and_has_every_view(path):
    result = aiuq.load_result(path)
    assert {**result, "folder": None} == json.loads(path.read_text()) | {"folder": None}
    assert pickle.loads(pickle.dumps(result)) == result
    assert all(isinstance(one, Estimate) for one in result.parameters.values())
    assert len(result.msd.lag) == len(result.get("msd", {}).get("lag", ()))
    assert (result.moduli is None, bool(result.warnings)) == ("moduli" not in result, bool(result["warnings"]))
    assert len(result.to_dataframe()) > 0
    assert result["folder"] in repr(result)
    assert result.title in result._repr_html_()
    assert all(chart.table().length for chart in result.figures().values())
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.typed.level = 0.5


def test_every_analysis_has_its_files():
    for name in ANALYSES:
        assert all((ROOT / "aiuq_cli" / part / f"{name}.py").is_file() for part in ("analyses", "commands", "results"))


@pytest.mark.parametrize("change", [{"command": "part"}, {"command": "../x"}, {"parameters": 3}, {"msd": {"lag": []}}])
def test_an_edited_result_is_refused(change):
    with pytest.raises(aiuq.InputError, match="incomplete or was edited"):
        typed(stored_fit().record | change)


def test_a_repeated_code_keeps_every_message():
    result = stored_fit(warnings=[{"code": "drift", "message": "a.tif"}, {"code": "drift", "message": "b.tif"}])
    assert result.warnings == {"drift": "a.tif\nb.tif"}
    assert len(result.notices) == 2


def test_terms_and_decisions_reach_the_page_and_only_changes_reach_the_terminal(tmp_path):
    assert stored_fit().terms == stored_fit().decisions == ()
    assert "Motion blur was modelled" in methods_paragraph(stored_fit().typed)
    terms = [{"name": "stuck", "parameters": {"share": 0.44, "other": None}, "description": "Some were stuck."}]
    decisions = [
        {"question": "Stuck?", "evidence": 5, "threshold": 3, "outcome": "A share was added.", "changed": True},
        {"question": "Noise?", "evidence": None, "threshold": None, "outcome": "It is white.", "changed": False},
    ]
    result = stored_fit(terms=terms, decisions=decisions)
    assert ("A share was added." in repr(result), "It is white." in repr(result)) == (True, False)
    paragraph = methods_paragraph(result.typed)
    assert ("Some were stuck." in paragraph, "Motion blur" in paragraph) == (True, False)
    page = write_report(result.typed, out=tmp_path).read_text()
    assert all(words in page for words in ("share = 0.44", "Stuck?", "It is white."))


def test_a_users_own_figure_is_not_replaced(tmp_path):
    (tmp_path / "ranking.svg").write_text("mine")
    with pytest.raises(aiuq.UsageError, match=r"ranking\.svg"):
        write_report(
            aiuq.load_result(ROOT / "tests" / "first_release" / "compare.json"), Figures(figures="svg"), tmp_path
        )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_figures_of_mixed_units_get_their_own_files():
    rows = [
        {"video": unit, "path": "", "model": "bm", "status": "ok", "message": ""}
        | {"parameters": {name: Estimate(2, 1, 3, unit)._asdict() for name in ("D", "d")}}
        for unit in ("um^2/s", "px^2/frame")
    ]
    head = {"command": "batch", "input": [], "settings": {}, "versions": {}, "created": "", "counts": {}}
    names = figures_of(typed(head | {"rows": rows}), Figures())
    assert list(names) == ["bm_D_um2_per_s", "bm_d_um2_per_s-2", "bm_D_px2_per_frame", "bm_d_px2_per_frame-2"]


def test_a_figure_has_its_width_editable_text_and_its_numbers():
    result = stored_fit()
    chart = result.plot("msd", figure_width="85mm", font_size=8)
    svg = chart.rendered("svg").decode()
    assert float(re.search(r'width="([\d.]+)pt"', svg)[1]) == pytest.approx(85 / 25.4 * 72)
    assert re.search(r"<text[^>]*\b8px[^>]*>MSD \(µm²\)</text>", svg)
    assert b"/CIDFontType2" in chart.rendered("pdf")
    rows = list(csv.DictReader(io.StringIO(chart.table().csv().decode("utf-8-sig"))))
    fit, measured = ([row for row in rows if row["curve"] == name and row["y"]] for name in ("fit", "measured"))
    assert [float(row["y_upper"]) for row in fit] == result["msd"]["upper"]
    lags, values = np.array([(row["x"], row["y"]) for row in measured], float).T
    assert len(lags) > 3
    assert values == pytest.approx(np.interp(lags, result.msd.lag, result.msd.estimate), rel=0.2)
    with pytest.raises(aiuq.UsageError, match="Did you mean collapse"):
        result.plot("colapse")


def test_python_takes_arrays_and_slices_and_writes_only_what_is_asked(brownian, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    video, mask = brownian[:, :64, :64], np.ones((64, 64), bool)
    mask[:, 48:] = False
    bare = aiuq.fit(video, mask=mask, frames=slice(10, 60))
    assert (bare.video.frames, list(tmp_path.iterdir())) == (50, [])
    assert not bare.plot("frame").table().flat()["used"][-1]
    kept = aiuq.fit(video, mask=mask, frames="10:60", report=True)
    assert kept.parameters == bare.parameters
    assert Path(kept.folder, "report.html").is_file()
    assert Path(kept.settings["mask"]).is_file()


def test_a_batch_and_a_files_facts_come_from_python(video_file, tmp_path):
    assert aiuq.info(video_file, pixel_size="2um")["video"]["pixel_size_um"] == 2
    table = aiuq.batch(video_file, frames=slice(40), out=tmp_path / "out", settle="0s").to_dataframe()
    assert list(table["video"]) == ["video.tif"]
    assert table["D_lower"][0] < table["D"][0] < table["D_upper"][0]
    assert callable(aiuq.batch)
