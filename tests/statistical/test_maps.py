"""`aiuq map` and `--regions`, on two liquids side by side."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from roifile import ROI_TYPE, ImagejRoi, roiwrite

import aiuq_cli as aiuq
from aiuq_cli.pipeline import load
from aiuq_cli.settings.schema import FitSettings
from aiuq_cli.video.regions import read_regions
from aiuq_cli.video.video import open_video

from conftest import holds
from spots import beads, recorded, side_by_side

VIDEO = side_by_side(0.8, 4.0, shape=(80, 96))
LABELS = np.tile(np.where(np.arange(96) < 48, 3, 700), (96, 1)).astype(np.uint16)
KNOWN = {"exposure": 0, "pixel_size": "0.5um", "frame_interval": "1s"}


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    return aiuq.map(VIDEO, tile="24um", out=tmp_path_factory.mktemp("map"), **KNOWN)


def test_a_map_finds_each_liquid(mapped):
    tiles = mapped.map
    assert tiles.x.tolist() == tiles.y.tolist() == [12, 24, 36]
    found = tiles.layers["D"]
    assert found.estimate[:, [0, 2]] == pytest.approx(np.tile([0.05, 0.25], (3, 1)), rel=0.35)
    assert np.mean((found.lower[:, [0, 2]] < [0.05, 0.25]) & (found.upper[:, [0, 2]] > [0.05, 0.25])) > 0.8
    assert not mapped.uniformity.uniform


def test_a_map_is_stored_as_a_table_a_calibrated_image_and_a_picture(mapped):
    folder, found = Path(mapped.folder), mapped.map.layers["D"]
    with (folder / "map.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [float(row["D_um2_per_s"]) for row in rows] == found.estimate.ravel().tolist()
    assert (rows[1]["x_um"], rows[1]["y_um"]) == ("24.0", "12.0")
    with tifffile.TiffFile(folder / "map.ome.tif") as file:
        assert file.asarray()[:3] == pytest.approx(np.array(found.band))
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert (pixels["PhysicalSizeX"], pixels["Channel"][1]["Name"]) == (12, "D lower (um^2/s)")
    assert (folder / "map.png").read_bytes().startswith(b"\x89PNG")
    assert aiuq.load_result(folder).map == mapped.map


def test_a_map_reads_the_video_once_and_finds_flow_and_emptiness(monkeypatch):
    passes, blocks = [], load.blocks
    monkeypatch.setattr(load, "blocks", lambda *arguments: passes.append(1) or blocks(*arguments))
    light = beads(90, shape=(80, 96), flow=lambda _: 0.4j)
    result = aiuq.map(recorded(light * (np.arange(96) < 45)), tile=48, exposure=0)
    layers = result.map.layers
    assert len(passes) == 1
    assert np.isnan(layers["D"].estimate[:, 2]).all()
    assert layers["velocity_y"].estimate[:, 0] == pytest.approx(0.4, abs=0.15)
    assert layers["velocity_x"].estimate[:, 0] == pytest.approx(0, abs=0.15)


def test_a_uniform_sample_is_called_uniform():
    assert aiuq.map(recorded(beads(60, shape=(80, 96))), exposure=0).uniformity.uniform


@pytest.mark.parametrize(("tile", "cause"), [(10, "from 24 to 96"), (200, "from 24 to 96"), ("9um", "pixel size")])
def test_a_tile_that_cannot_be_is_refused(tile, cause):
    with pytest.raises(aiuq.UsageError, match=cause):
        aiuq.map(VIDEO, tile=tile)


def test_regions_get_their_own_values_and_ratios():
    labels = LABELS.copy()
    labels[:6, :6] = 9
    result = aiuq.fit(VIDEO, regions=labels, **KNOWN)
    slow, small, fast = (result.regions[name] for name in ("3", "9", "700"))
    assert holds(slow.parameters["D"], 0.05)
    assert holds(fast.parameters["D"], 0.25)
    assert holds(fast.parameters["D_ratio"], 5)
    assert fast.parameters["D_ratio"].upper < 1.6 * fast.parameters["D_ratio"].lower
    assert "too small" in small.message
    assert "regions_failed" in result.warnings


def painted(path, **options):
    with open_video(VIDEO, FitSettings(**options)) as video:
        found = {}
        for name, top, left, used in read_regions(path, video):
            found[name] = np.zeros(video.shape, bool)
            found[name][top : top + used.shape[0], left : left + used.shape[1]] = used
        return found


def test_imagej_rois_are_filled_as_imagej_fills_them(tmp_path):
    box = ImagejRoi(roitype=ROI_TYPE.RECT, left=0, top=0, right=48, bottom=120, name="left")
    oval = ImagejRoi(roitype=ROI_TYPE.OVAL, left=20, top=30, right=80, bottom=70, name="cell")
    wedge = ImagejRoi.frompoints([[0, 0], [41, 0], [0, 40]], name="cell")
    roiwrite(tmp_path / "RoiSet.zip", [box, oval, wedge], name=["a", "b", "c"])
    found, (y, x) = painted(tmp_path / "RoiSet.zip"), np.mgrid[:96, :96] + 0.5
    assert list(found) == ["left", "cell", "cell-3"]
    assert (found["left"] == (LABELS == 3)).all()
    assert np.count_nonzero(found["cell"] != (np.hypot((x - 50) / 30, (y - 50) / 20) < 1)) < 0.02 * np.pi * 30 * 20
    assert (found["cell-3"] == (x / 41 + y / 40 < 1)).all()
    box.tofile(tmp_path / "one.roi")
    cut = painted(tmp_path / "one.roi", roi="21,10,60,60", bin=2)["left"]
    assert (cut == (np.arange(30) < 13)).all()


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (LABELS[:50], "as large as a whole frame"),
        (LABELS * 0, "no region"),
        (LABELS / 7, "whole numbers"),
        (np.arange(96 * 96).reshape(96, 96), "the limit is"),
        (np.dstack([LABELS, LABELS * 0, LABELS]).astype(np.uint8), "colour picture"),
    ],
)
def test_what_is_no_label_image_is_refused(tmp_path, image, cause):
    tifffile.imwrite(tmp_path / "labels.tif", image)
    with pytest.raises(aiuq.UsageError, match=cause):
        aiuq.fit(VIDEO, regions=tmp_path / "labels.tif")
