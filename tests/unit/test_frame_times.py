"""Time stamps, however they are spoilt, give the right order and interval, or none."""

import numpy as np
import pytest
from tifffile import imwrite

from aiuq_cli import InputError, UsageError
from aiuq_cli.settings.schema import AnalysisSettings
from aiuq_cli.video.timing import frame_times
from aiuq_cli.video.video import open_video

from czi_files import write_czi
from tiff_files import ome_root, ome_run, ome_xml, write_micromanager, write_ndtiff
from videos import OTHER, VIDEO, frames_in, info, movie, read

EVEN = 3 + 0.05 * np.arange(200)


def with_stamp(place, value):
    return np.where(np.arange(len(EVEN)) == place, value, EVEN)


@pytest.mark.parametrize("place", [1, 90, 198])
@pytest.mark.parametrize("value", [np.nan, 0, -1, 1e9, 5.01, EVEN[40]])
def test_one_bad_stamp_spoils_nothing(place, value):
    timing = frame_times(with_stamp(place, value))
    assert (timing.even, timing.interval, len(timing.gaps)) == (True, pytest.approx(0.05), 0)
    assert np.array_equal(timing.order, np.arange(200))
    assert "1 time stamp is" in timing.doubts[0].why


@pytest.mark.parametrize(
    "stored",
    [
        np.r_[:70, 71, 70, 72:200],
        np.r_[1, 0, 2:200],
        np.arange(200) ^ 1,
        np.array(sorted(range(200), key=str)),
        np.random.default_rng(0).permutation(200),
        np.arange(200)[::-1],
    ],
    ids=["one pair", "first pair", "every pair", "alphabetical", "shuffled", "reversed"],
)
def test_misplaced_frames_are_put_in_order(stored):
    timing = frame_times(EVEN[stored])
    assert np.array_equal(stored[timing.order], np.arange(200))
    assert (timing.interval, len(timing.gaps)) == (pytest.approx(0.05), 0)


@pytest.mark.parametrize("jump", [5, 5.025, 86400], ids=["same times", "between the times", "midnight"])
def test_a_clock_that_starts_again_breaks_the_video_and_keeps_its_order(jump):
    timing = frame_times(EVEN + jump * (np.arange(200) < 100))
    assert np.array_equal(timing.order, np.arange(200))
    assert (timing.interval, timing.gaps.tolist()) == (pytest.approx(0.05), [99])


@pytest.mark.parametrize("interval", [0.005, 0.01, 1 / 60, 0.02, 1 / 30, 0.05])
@pytest.mark.parametrize("digits", [3, 9])
def test_a_coarse_clock_on_an_even_camera_is_even(interval, digits):
    timing = frame_times(np.round((7 + interval * np.arange(300)) // (1 / 64) / 64, digits))
    assert (timing.even, timing.interval, len(timing.gaps)) == (True, pytest.approx(interval, rel=0.01), 0)


def test_a_pause_shows_through_a_coarse_clock():
    timing = frame_times((0.02 * np.r_[:100, 120:300]) // (1 / 64) / 64)
    assert (timing.interval, timing.gaps.tolist()) == (pytest.approx(0.02, rel=0.01), [99])


@pytest.mark.parametrize("interval", [0.001, 0.01, 1.0])
def test_lost_frames_are_not_taken_for_a_coarse_clock(interval):
    kept = np.flatnonzero(np.random.default_rng(0).random(300) > 0.07)
    timing = frame_times(interval * kept)
    assert timing.interval == pytest.approx(interval)
    assert np.array_equal(timing.gaps, np.flatnonzero(np.diff(kept) > 1))


def test_stamps_that_scatter_about_an_even_rate_are_even():
    timing = frame_times(np.delete(EVEN + np.random.default_rng(0).normal(0, 0.007, 200), [120, 121]))
    assert (timing.interval, timing.gaps.tolist()) == (pytest.approx(0.05, rel=0.01), [119])


def test_late_stamps_and_times_of_arrival_are_even():
    late = frame_times(EVEN + 0.03 * (np.arange(200) % 7 == 2))
    assert (late.interval, len(late.gaps)) == (pytest.approx(0.05), 0)
    in_fours = np.repeat(EVEN[3::4], 4) + 0.0007 * (np.arange(200) % 4)
    assert frame_times(in_fours, exposure=0.04).interval == pytest.approx(0.05, rel=0.02)


@pytest.mark.parametrize(
    "times",
    [
        0.05 * np.flatnonzero(np.arange(500) % 5 < 2),
        np.geomspace(0.01, 100, 200),
        np.random.default_rng(0).random(200),
        np.linspace(0.5, 1.5, 200).cumsum(),
    ],
    ids=["pairs", "logarithmic", "random", "slowing"],
)
def test_a_schedule_is_uneven_and_keeps_its_times(times):
    timing = frame_times(np.sort(times))
    assert not timing.even
    assert np.allclose(timing.times, np.sort(times) - times.min())


def stamped(path, stamps, video=VIDEO, **metadata):
    planes = {"DeltaT": list(stamps), "DeltaTUnit": ["ms"] * 20, "ExposureTime": [0.0005] * 20}
    imwrite(path, video, metadata={"axes": "TYX", "Plane": planes, **metadata})
    return path


def interval_of(path, **options):
    return info(path, **options)["video"]["frame_interval_s"]


def test_time_stamps_beat_the_nominal_interval_and_show_gaps(tmp_path):
    found = info(stamped(tmp_path / "a.ome.tif", 25.0 * np.r_[:9, 11:22], TimeIncrement=0.01))
    assert found["video"]["frame_interval_s"] == pytest.approx(0.025)
    assert (found["video"]["sources"]["frame_interval"], found["video"]["exposure_s"]) == ("time stamps", 0.0005)
    assert found["timing"]["gaps_after"] == [8]
    assert found["warnings"][0]["code"] == "calibration_mismatch"


def test_frames_are_read_in_the_order_of_their_stamps(tmp_path):
    stored = np.r_[:5, 6, 5, 7:20]
    path = stamped(tmp_path / "a.ome.tif", 25.0 * stored, VIDEO[stored])
    assert np.array_equal(read(path), VIDEO)
    assert "2 frames are stored out of order" in info(path)["distrusted"][0]["why"]


def test_stamps_that_stand_still_leave_the_nominal_interval_unless_it_is_no_interval(tmp_path):
    assert interval_of(stamped(tmp_path / "a.ome.tif", np.zeros(20), TimeIncrement=0.01)) == 0.01
    for nominal, reason in ((0.001, "as fast as you can"), (0.0002, "shorter than the exposure")):
        found = info(stamped(tmp_path / "a.ome.tif", np.zeros(20), TimeIncrement=nominal))
        assert found["video"]["frame_interval_s"] is None
        assert reason in found["warnings"][-1]["message"]


def times_of(path, **options):
    """In seconds or frames, or None if the frames are even."""
    with open_video(path, AnalysisSettings(**options)) as video:
        times = video.times(range(len(video.frames)))
        return times if times is None else times * video.calibration.scale.time


@pytest.mark.parametrize(
    "stamps", [np.geomspace(10, 9000, 20), np.add.outer([0, 900, 1800, 2700], 10.0 * np.arange(5)).ravel()]
)
def test_uneven_stamps_and_bursts_give_each_frame_its_time(tmp_path, stamps):
    path = stamped(tmp_path / "a.ome.tif", stamps)
    assert times_of(path) == pytest.approx((stamps - stamps[0]) / 1000)
    assert interval_of(path) == pytest.approx(np.diff(stamps).min() / 1000)


def test_a_given_interval_overrules_uneven_stamps(tmp_path):
    path = stamped(tmp_path / "a.ome.tif", np.geomspace(10, 9000, 20))
    assert (times_of(path, frame_interval="1s"), interval_of(path, frame_interval="1s")) == (None, 1)


def test_a_movie_of_variable_rate_has_its_own_times(tmp_path):
    movie(path := tmp_path / "a.mp4", "mpeg4", "yuv420p", ticks := np.flatnonzero(np.arange(50) % 5 < 2).tolist())
    assert times_of(path) == pytest.approx(ticks)
    assert times_of(path, frame_interval="playback") == pytest.approx(np.array(ticks) / 25)
    assert times_of(path, frame_interval="2s") == pytest.approx(2 * np.array(ticks))


def test_uneven_numbers_in_names_are_no_times(tmp_path):
    frames_in(tmp_path, numbers=np.flatnonzero(np.arange(50) % 5 < 2))
    with pytest.raises(InputError, match="Give --times"):
        read(tmp_path)


def test_a_movies_rate_is_used_only_on_request_and_its_dropped_frames_show(tmp_path):
    for name in ("a.avi", "a.mov", "a.mkv"):
        movie(path := tmp_path / name, "mpeg4", "yuv420p", ticks=[*range(12), *range(14, 22)])
        found = info(path)
        assert (found["video"]["frame_interval_s"], found["file"]["playback_fps"]) == (None, 25)
        assert (found["timing"]["gaps_after"], interval_of(path, frame_interval="playback")) == ([11], 0.04)


@pytest.mark.parametrize("rate", [300, 400, 700])
def test_a_fast_mkv_is_even_despite_its_millisecond_ticks(tmp_path, rate):
    movie(path := tmp_path / "a.mkv", rate=rate)
    assert np.array_equal(read(path), VIDEO)
    assert interval_of(path, frame_interval="playback") == pytest.approx(1 / rate, rel=1e-3)


@pytest.mark.parametrize("metadata", ["in each file", "in the first file", "in a companion", "each its own"])
def test_a_folder_of_ome_files_has_its_stamps(tmp_path, metadata):
    names, stated = [f"t{time}.ome.tif" for time in range(20)], 'TimeIncrement="0.01" PhysicalSizeX="0.2"'
    image = VIDEO.shape, stated, "".join(ome_run(name, time, 1, 0.05) for time, name in enumerate(names))
    main = "all.companion.ome" if metadata == "in a companion" else names[0]
    if main not in names:
        (tmp_path / main).write_text(ome_xml([image]))
    for time, name in enumerate(names):
        xml = ome_xml([image], f"urn:uuid:{name}")
        if metadata == "each its own":
            xml = ome_xml([((1, 32, 48), stated, f'<TiffData/><Plane TheT="0" DeltaT="{0.05 * time}"/>')])
        elif metadata != "in each file" and name != main:
            xml = ome_root(f'<BinaryOnly MetadataFile="{main}"/>', f"urn:uuid:{name}")
        imwrite(tmp_path / name, VIDEO[time], description=xml, metadata=None)
    for path in [tmp_path] + [tmp_path / names[7]] * (metadata != "each its own"):
        assert np.array_equal(read(path), VIDEO)
        assert (interval_of(path), info(path)["video"]["pixel_size_um"]) == (pytest.approx(0.05), 0.2)


def test_each_file_of_a_set_of_ome_positions_gives_its_own(tmp_path):
    images = [(VIDEO.shape, "", ome_run(f"{n}.ome.tif", 0, 20, 0.1 * (n + 1))) for n in (0, 1)]
    xmls = ome_xml(images, "urn:uuid:0.ome.tif"), ome_root('<BinaryOnly MetadataFile="0.ome.tif"/>', "urn:uuid:1")
    for n, video in enumerate((OTHER, VIDEO)):
        imwrite(tmp_path / f"{n}.ome.tif", video, description=xmls[n], metadata=None)
    for n, video in enumerate((OTHER, VIDEO)):
        assert np.array_equal(read(tmp_path / f"{n}.ome.tif"), video)
        assert interval_of(tmp_path / f"{n}.ome.tif") == pytest.approx(0.1 * (n + 1))
    (tmp_path / "0.ome.tif").unlink()
    imwrite(alone := tmp_path / "1.ome.tif", VIDEO, description=ome_xml(images, "urn:uuid:1.ome.tif"), metadata=None)
    assert np.array_equal(read(alone), VIDEO)
    assert interval_of(alone) == pytest.approx(0.2)


def page_texts(step_ms, pixel_um=0.2):
    return [{"ElapsedTime-ms": step_ms * time, "PixelSizeUm": pixel_um, "Exposure-ms": "0.5"} for time in range(20)]


def scale_of(path):
    return tuple(info(path)["video"][key] for key in ("pixel_size_um", "frame_interval_s", "exposure_s"))


def test_each_file_of_micromanagers_positions_gives_its_own_frames_and_calibration(tmp_path):
    paths = [tmp_path / f"run_MMStack_Pos{n}.ome.tif" for n in (0, 1)]
    for n, video in enumerate((OTHER, VIDEO)):
        write_micromanager(paths[n], video, page_texts(50 * (n + 1)), {"Positions": 2, "Interval_ms": 1}, n)
    for n, video in enumerate((OTHER, VIDEO)):
        assert np.array_equal(read(paths[n]), video)
        assert np.array_equal(read(paths[n], position=n), video)
        assert scale_of(paths[n]) == pytest.approx((0.2, 0.05 * (n + 1), 0.0005))
        with pytest.raises(UsageError, match=f"holds position {n}"):
            read(paths[n], position=1 - n)
    paths[0].unlink()
    assert np.array_equal(read(paths[1], position=1), VIDEO)


def test_a_crashed_run_and_an_ndtiff_have_their_stamps(tmp_path):
    crashed = write_micromanager(tmp_path / "a_MMStack.ome.tif", VIDEO, page_texts(50), {"Frames": 99}, crashed=True)
    for path in (crashed, write_ndtiff(tmp_path / "run", VIDEO, page_texts(50))):
        assert scale_of(path) == pytest.approx((0.2, 0.05, 0.0005))


def test_micromanagers_placeholders_are_no_calibration(tmp_path):
    path = write_micromanager(tmp_path / "a_MMStack.ome.tif", VIDEO, page_texts(0, 1), {"Interval_ms": 1})
    assert scale_of(path) == (None, None, None)
    assert {doubt["about"] for doubt in info(path)["distrusted"]} == {"pixel_size", "frame_interval"}
    assert info(path, pixel_size="1um", frame_interval="20ms")["warnings"] == []


DATED = "<Image><AcquisitionDateAndTime>2024-03-01T12:00:00Z</AcquisitionDateAndTime></Image>"


@pytest.mark.parametrize(
    ("first", "step", "information"),
    [
        (2.5, 0.05, DATED),
        (50_000, 0.05, DATED),
        (50_000, 0.05, ""),
        (45352.5, 0.05 / 86400, DATED),
        (45352.5, 0.05 / 86400, ""),
    ],
)
def test_czi_stamps_may_be_seconds_or_days(tmp_path, first, step, information):
    path = write_czi(tmp_path / "a.czi", VIDEO, 2e-7, stamps=first + step * np.arange(20), information=information)
    assert interval_of(path) == pytest.approx(0.05, rel=1e-4)


TABLES = {
    "bare": ("", "{s}"),
    "savetxt": ("# time\n", "{s:.18e}"),
    "unit in brackets": ("frame,Time (ms)\n", "{n},{ms}"),
    "unit after a dash": ("Exposure time\tElapsedTime-ms\n", "5\t{ms}"),
    "only a unit": ("ms\n", "{ms}"),
    "decimal commas": ("Camera 1\n\nframe;t_s\n", "{n};{comma}"),
    "units in cells": ("", "{ms} ms"),
    "clock": ("timestamp\n", "14:03:0{s:.3f}"),
    "dates": ("", "2026-03-01T14:03:0{s:.3f}"),
}


@pytest.mark.parametrize("form", TABLES)
def test_times_beside_a_video_set_its_clock(tmp_path, form):
    head, row = TABLES[form]
    counts = np.r_[:9, 11:22]
    rows = (row.format(n=n, s=n / 40, ms=25 * n, comma=str(n / 40).replace(".", ",")) for n in counts)
    (tmp_path / "times.csv").write_text(head + "\n".join(rows))
    found = info(stamped(tmp_path / "a.ome.tif", 10.0 * np.arange(20)), times=tmp_path / "times.csv", frames="2:")
    assert (found["video"]["frame_interval_s"], found["timing"]["gaps_after"]) == (pytest.approx(0.025, 1e-5), [8])
    assert found["video"]["sources"]["frame_interval"].startswith("times.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n1\n2\n", "3 times, and .* 20 frames"),
        ("5\n" * 20, "do not advance"),
        ("a,b\n" + "1,2\n" * 20, "Head just one of them time"),
        ("frame\n" + "1\n" * 20, "Head just one of them time"),
        ("time (px)\n" + "1\n" * 20, "not a unit of time"),
        ("time\n" + "1\n" * 19 + "soon\n", "line 21"),
    ],
)
def test_wrong_times_are_refused_by_their_cause(tmp_path, text, message):
    (tmp_path / "times.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(VIDEO, times=tmp_path / "times.csv")
