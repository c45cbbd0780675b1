"""A batch's folder stays true while videos, sheets, configs and masks change around it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import aiuq_cli as aiuq

from conftest import ROOT
from lab import SIDE, batch, command, in_this_process, linked, mask, movie, put, statuses, summary

BOTH = ("--model", "bm,fbm")


@pytest.fixture(scope="module")
def one_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch, one_cache):
    """d/a.tif and e/b.tif. No file counts as fresh, so the stamps are trusted as they are in a lab."""
    monkeypatch.setenv("AIUQ_CACHE_DIR", str(one_cache))
    monkeypatch.setattr("aiuq_cli.pipeline.identity.TICK_S", 0)
    put(tmp_path / "lab" / "d" / "a.tif", 0)
    put(tmp_path / "lab" / "e" / "b.tif", 1)
    monkeypatch.chdir(tmp_path / "lab")


def no_work(*_):
    pytest.fail("Nothing should need a fit.")


def test_a_replaced_video_leaves_no_old_number_under_another_model():
    batch("d", *BOTH)
    put("d/a.tif", 1)
    batch("d")
    assert statuses() == [("a.tif", "bm", "ok"), ("a.tif", "fbm", "stale")]
    assert (summary()[1]["sigma2"], summary()[1]["result"]) == ("", "")
    assert "the video" in summary()[1]["message"]
    put("d/a.tif", 0)
    batch("e")
    assert [status for *_, status in statuses()] == ["stale", "ok", "ok"]


@pytest.mark.parametrize(
    ("file", "before", "after"),
    [
        ("s.csv", "video,pixel size\nd/a.tif,1um\n", "video,pixel size,frames\nd/a.tif,2um,0:50\n"),
        ("d/aiuq.yaml", "pixel_size: 1um\n", "pixel_size: 2um\nframes: 0:50\n"),
        ("c.yaml", "pixel_size: 1um\n", "pixel_size: 2um\nframes: 0:50\n"),
    ],
)
def test_corrected_settings_replace_the_wrong_row(file, before, after):
    named = {"s.csv": ("--sheet", file), "c.yaml": ("--config", file)}.get(file, ())
    for text in (before, after):
        put(file, text)
        batch("d", *named)
    assert [(row["model"], row["pixel_size_um"]) for row in summary()] == [("bm_frames-0-50", "2.0")]


def test_rows_that_other_options_asked_for_stay_until_their_calibration_is_corrected():
    batch("d", "--pixel-size", "1um")
    batch("d", "--pixel-size", "1um", "--frames", "0:50")
    assert [status for *_, status in statuses()] == ["ok", "ok"]
    batch("d", "--pixel-size", "2um", "--frames", "0:50")
    assert [status for *_, status in statuses()] == ["stale", "ok"]


def test_a_sheet_or_a_config_that_is_reused_for_the_next_day_leaves_the_last_days_rows():
    for video, size in (("d/a.tif", 1), ("e/b.tif", 2)):
        put("s.csv", f"video,pixel size,salt\n{video},{size}um,{size}\n")
        put("c.yaml", f"frame_interval: {size}s\n")
        batch("--sheet", "s.csv", "--config", "c.yaml")
    assert [(row["status"], row["salt"], row["frame_interval_s"]) for row in summary()] == [
        ("ok", "1", "1.0"),
        ("ok", "2", "2.0"),
    ]


def test_an_edited_config_reaches_the_rows_of_a_folder_that_is_not_named():
    batch("d")
    put("aiuq.yaml", "pixel_size: 2um\n")
    batch("e")
    assert statuses() == [("a.tif", "bm", "stale"), ("b.tif", "bm", "ok")]
    assert "pixel_size" in summary()[0]["message"]


def test_a_renamed_video_is_listed_once_with_all_its_models():
    batch("d", *BOTH)
    Path("d/a.tif").rename("d/c.tif")
    batch("d")
    assert statuses() == [("c.tif", "bm", "ok"), ("c.tif", "fbm", "ok")]


def test_a_video_that_is_reached_through_a_link_is_listed_once():
    batch("d")
    Path("alias").symlink_to("d")
    batch("alias", workers=no_work)
    assert statuses() == [("a.tif", "bm", "ok")]


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_data_and_results_move_together_with_no_new_fit(tmp_path, monkeypatch, move):
    put("m.tif", mask(4))
    batch("d", "--mask", "m.tif")
    batch("e", "--mask", "m.tif")
    before = [row["D"] for row in summary()]
    monkeypatch.chdir(move(tmp_path / "lab", tmp_path / "elsewhere"))
    batch("d", "--mask", "m.tif", workers=no_work)
    assert [(row["status"], row["D"]) for row in summary()] == [("ok", value) for value in before]
    assert all("elsewhere" in row["path"] for row in summary())
    put("d/a.tif", 1)
    batch("d", "--mask", "m.tif")
    assert summary()[0]["result"] == "a.aiuq/bm_mask-m"


def test_a_video_that_is_deleted_after_a_move_keeps_one_row(tmp_path, monkeypatch):
    put("sheet.csv", "video\nd/a.tif\n")
    batch("--sheet", "sheet.csv")
    monkeypatch.chdir(shutil.move(tmp_path / "lab", tmp_path / "elsewhere"))
    Path("d/a.tif").unlink()
    batch("--sheet", "sheet.csv", status=None)
    assert statuses() == [("a.tif", "bm", "missing")]


def test_data_that_move_alone_keep_their_folder_of_results():
    batch("d")
    shutil.move("d", "archive")
    batch("archive")
    assert [(row["status"], row["result"]) for row in summary()] == [("ok", "a.aiuq/bm")]


def test_a_damaged_video_stays_failed_when_another_folder_is_named():
    batch("d")
    Path("d/a.tif").write_bytes(Path("d/a.tif").read_bytes()[:50_000])
    batch("d", status=5)
    batch("e")
    assert [(row["status"], bool(row["D"])) for row in summary()] == [("failed", False), ("ok", True)]


def test_a_fit_into_the_batchs_folder_leaves_each_row_linked_to_its_own_result():
    batch("d")
    assert command("fit", "d/a.tif", "--out", "r", "--pixel-size", "5um").status == 0
    (row,) = summary()
    assert (row["result"], float(row["D"])) == ("a.aiuq/bm.1", linked(row)["parameters"]["D"]["estimate"])
    batch("d", workers=no_work)
    assert aiuq.load_result("r/a.aiuq/bm")["video"]["pixel_size_um"] == 5


def test_a_deleted_result_is_made_again():
    batch("d")
    shutil.rmtree("r/a.aiuq")
    batch("e")
    assert statuses()[0] == ("a.tif", "bm", "stale")
    batch("d")
    assert linked(summary()[0])


def test_no_page_outlives_its_numbers():
    batch("d", "--report")
    assert "a.aiuq/bm/report.html" in Path("r/index.html").read_text()
    put("d/a.tif", 1)
    batch("d")
    assert "report.html" not in Path("r/index.html").read_text()
    assert [page.parent.name for page in Path("r").rglob("report.html")] == ["bm.1"]


def test_a_report_of_a_batch_shows_no_number_that_has_stopped_being_true():
    batch("d")
    put("d/a.tif", 1)
    assert command("report", "r").status == 0
    assert "stale: Changed since the fit" in Path("r/index.html").read_text()


def test_the_slower_of_two_batches_does_not_undo_the_newer():
    def overtaken(work, tasks, *_):
        batch("d", "e", "--pixel-size", "2um")
        return in_this_process(work, tasks)

    batch("d", "--pixel-size", "1um", workers=overtaken)
    assert [(row["status"], row["pixel_size_um"]) for row in summary()] == [("ok", "2.0")] * 2
    assert linked(summary()[0])["video"]["pixel_size_um"] == 2


def test_a_video_that_is_gone_keeps_its_result_and_its_row_says_so():
    put("s.csv", "video,salt\nd/a.tif,5\n")
    batch("--sheet", "s.csv")
    (before,) = summary()
    Path("d/a.tif").unlink()
    for words in (("d",), ("--sheet", "s.csv")):
        batch(*words)
        (row,) = summary()
        assert (row["status"], row["D"], row["fit_date"]) == ("missing", before["D"], linked(row)["created"])
        assert "Gone" in row["message"]


def test_a_redrawn_mask_sets_the_earlier_result_aside():
    for width in (4, 8, 8):
        put("m.tif", mask(width))
        aiuq.fit("d/a.tif", mask="m.tif", out="r")
    older, newer = (aiuq.load_result(f"r/a.aiuq/bm_mask-m{end}") for end in (".1", ""))
    assert len(list(Path("r").rglob("result.json"))) == 2
    assert (older["identity"], older.parameters) != (newer["identity"], newer.parameters)


def test_an_edited_python_model_sets_the_earlier_result_aside_and_its_rows_go_stale():
    model = ("--msd", "mine.py:msd", "--start", "D=1")
    for folder, factor in (("e", 4), ("d", 4), ("d", 2)):
        put("mine.py", f"def msd(t, D):\n    return {factor} * D * t\n")
        batch(folder, *model)
    assert statuses() == [("a.tif", "custom", "ok"), ("b.tif", "custom", "stale")]
    earlier = aiuq.load_result("r/a.aiuq/custom.1").parameters["D"].estimate
    assert float(summary()[0]["D"]) == pytest.approx(2 * earlier, rel=0.01)


@pytest.mark.parametrize("name", ["summary.csv", "summary.json", "index.html"])
def test_a_users_own_file_is_never_replaced(name):
    put(f"r/{name}", "video,model,status\nmine\n")
    assert name in batch("d", "--report", status=2).err
    assert [path.name for path in Path("r").iterdir()] == [name]
    batch("d", status=0 if name == "index.html" else 2)
    assert Path("r", name).read_text().endswith("mine\n")


def test_notes_that_were_added_to_the_summary_or_to_a_table_are_kept():
    batch("d")
    for name in ("summary.csv", "a.aiuq/bm/msd.csv"):
        put(f"r/{name}", Path("r", name).read_text() + "my note\n")
    aiuq.fit("d/a.tif", out="r")
    assert "summary.edited-1.csv" in batch("e", "--quiet").out
    assert all("my note" in Path("r", name).read_text() for name in ("summary.edited-1.csv", "a.aiuq/bm/msd.csv"))
    assert len(summary()) == 2


def test_a_folders_config_applies_however_the_video_is_named():
    put("aiuq.yaml", "pixel_size: 5um\n")
    assert f"Settings from {Path('aiuq.yaml').absolute()}" in batch("d").out
    batch(".", out="all.aiuq")
    assert summary()[0]["pixel_size_um"] == summary("all.aiuq")[0]["pixel_size_um"] == "5.0"
    assert "aiuq.yaml" in command("fit", "d/a.tif").out
    assert aiuq.load_result("d/a.aiuq")["video"]["pixel_size_um"] == 5


@pytest.mark.parametrize("words", [("fit",), ("compare", "--models", "bm,fbm")])
def test_a_rerun_of_a_result_says_that_its_input_changed(words):
    folder = json.loads(command(*words, "d/a.tif", "--json").out)["folder"]
    put("d/a.tif", 1)
    assert "input_changed" in command("run", f"{folder}/result.json").out


def test_the_batch_says_which_columns_became_settings():
    put("s.csv", "video,um/px,dt (ms),salt\nd/a.tif,0.5,20,1\n")
    assert "'um/px' as pixel_size, 'dt (ms)' as frame_interval. Notes: 'salt'" in batch("--sheet", "s.csv").out
    assert (summary()[0]["pixel_size_um"], summary()[0]["frame_interval_s"]) == ("0.5", "0.02")


def test_linked_folders_are_searched_once():
    for link, target in (("linked", "../e"), ("again", "../e"), ("loop", "."), ("up", ".."), ("latest.tif", "a.tif")):
        Path("d", link).symlink_to(target)
    batch("d")
    assert [Path(row["video"]).name for row in summary()] == ["a.tif", "b.tif"]


def test_no_column_mixes_micrometres_with_pixels():
    put("d/aiuq.yaml", "pixel_size: 1um\nframe_interval: 1s\n")
    batch("d", "e")
    cells = [(row["D_unit"], bool(row["D"]), row["D_px_frame_unit"]) for row in summary()]
    assert cells == [("um^2/s", True, ""), ("", False, "px^2/frame")]


def test_a_snapshot_is_listed_once_and_is_no_failure():
    put("d/snap.tif", movie(0)[0])
    assert batch("d", *BOTH, "--quiet").out == "snap.tif: skipped. It is no video: it has 1 frame in time.\n"
    assert batch("d", *BOTH, "--quiet") == (0, "", "")
    assert statuses()[2:] == [("snap.tif", "", "skipped")]
    np.save("d/list.npy", np.arange(9))
    assert "list.npy: skipped" in batch("d").out
    put("d/a.tif", movie(0)[0])
    for _ in range(2):
        batch("d", status=5)


def test_frames_that_arrive_slowly_end_as_one_video():
    for count in (3, 60):
        for number in range(count):
            put(f"f/frames/{number}.tif", movie(0)[number])
        batch("f")
    assert statuses() == [("frames", "bm", "ok")]
    batch("e")
    assert statuses()[1] == ("frames", "bm", "ok")
    Path("f/frames/59.tif").rename("f/frames/69.tif")
    batch("e")
    assert statuses()[1] == ("frames", "bm", "stale")


@pytest.mark.parametrize("pattern", ["e", "E/", "b.*", "lab/e/b.tif", "e/*"])
def test_exclude_leaves_a_video_out_and_drops_its_rows(pattern):
    batch(".")
    batch(".", "--exclude", pattern, "--exclude", "lab")
    assert statuses() == [("d/a.tif", "bm", "ok")]


def test_the_digest_tells_each_thing_once():
    put("d/bad.tif", "not a video")
    first = batch("d", "--digest", status=5)
    assert all(text in first.out for text in ("a.tif bm: ok", "  D = 0.", "bad.tif bm: failed"))
    assert batch("d", "--digest", status=5) == (5, "", "")
    Path("d/bad.tif").unlink()
    put("d/drifting.tif", np.stack([np.roll(frame, time, 1) for time, frame in enumerate(movie(1))]))
    news = batch("d", "--digest").out
    assert ("a.tif" in news, "Warning (drift)" in news) == (False, True)
    assert batch("d", "--digest") == (0, "", "")


def test_group_by_compares_the_conditions_of_the_sheet():
    for number in range(4):
        put(f"g/{number}.tif", number)
    put("s.csv", "video,drug\ng/0.tif,no\ng/1.tif,no\ng/2.tif,yes\ng/3.tif,yes\n")
    assert "Did you mean drug" in batch("--sheet", "s.csv", "--group-by", "drugs", status=2, workers=no_work).err
    words = ("--sheet", "s.csv", "--group-by", "drug", "--control", "no")
    ratio = json.loads(batch(*words, "--json").out)["groups"]["bm"]["ratios"]["yes"]["estimate"]
    first, second, third, fourth = (float(row["D"]) for row in summary())
    assert ratio == pytest.approx((third * fourth / first / second) ** 0.5, rel=0.1)
    assert batch(*words, "--digest") == (0, "", "")


def test_each_region_has_a_row_until_the_regions_are_redrawn():
    put("f/cells.tif", np.concatenate([movie(0), movie(6)], axis=2))
    labels = np.repeat(np.uint8([[1, 2]]), SIDE, axis=1).repeat(SIDE, axis=0)
    put("f/labels.tif", labels)
    put("f/aiuq.yaml", "regions: labels.tif\n")
    assert "Region 2: D = " in batch("f", "--digest").out
    assert [row["region"] for row in summary()] == ["1", "2"]
    assert [float(row["D"]) for row in summary()] == pytest.approx([0.2, 0.8], rel=0.3)
    put("f/labels.tif", 3 - labels)
    batch("e")
    assert statuses()[1:] == [("cells.tif", "bm_regions-labels", "stale")]


def test_a_ledger_that_was_cut_short_costs_one_fit():
    batch("d", "e")
    ledger = Path("r/.ledger/rows.jsonl")
    ledger.write_bytes(ledger.read_bytes()[:-20])
    assert json.loads(batch("d", "e", "--json").out)["counts"] == {"ok": 2, "failed": 0, "waiting": 0, "unchanged": 1}


def test_a_batch_folder_of_format_1_carries_on(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / "format_1" / "batch", tmp_path / "old"))
    Path("r/summary.json").touch()
    before = summary()
    Path("data/day2").mkdir()
    put("data/day2/c.tif", 2)
    batch("data/day2")
    assert [(row["status"], row["D"], row["salt"]) for row in summary()[:-1]] == [
        ("ok", row["D"], row["salt"]) for row in before
    ]
    batch("data", "--sheet", "sheet.csv", "--pixel-size", "0.5um")
    assert statuses() == [("day1/a.tif", "bm", "ok"), ("day1/a.tif", "fbm", "ok"), ("day2/c.tif", "bm", "ok")]
    assert aiuq.load_result("r/day1/a.aiuq/bm.1").parameters["D"].estimate == float(before[0]["D"])
    assert sorted(path.name for path in Path("r").glob("*.*")) == [".ledger", "c.aiuq", "summary.csv", "summary.json"]
