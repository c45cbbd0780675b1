"""The pixel size and the optics that files state, and the limits that machines state."""

import numpy as np
import pytest
import zarr
from tifffile import imwrite

import aiuq_cli as aiuq
from aiuq_cli.support import machine
from aiuq_cli.video.contrast import contrast_named

from czi_files import write_czi
from tiff_files import ome_xml, write_stk
from videos import VIDEO, info, read

OPTICS = ("na", "wavelength_um", "contrast", "condenser_na")


def stated(path, keys, **options):
    video = info(path, **options)["video"]
    return tuple(video[key] for key in keys)


def test_calibration_comes_from_the_option_then_the_file_and_never_from_a_default(tmp_path):
    metadata = {"axes": "TYX", "unit": "\\u00B5m", "finterval": 20, "tunit": "ms"}
    imwrite(path := tmp_path / "a.tif", VIDEO, imagej=True, resolution=(4, 2), metadata=metadata)
    video = info(path)["video"]
    assert (video["pixel_size_um"], video["pixel_height_um"], video["frame_interval_s"]) == (0.25, 0.5, 0.02)
    video = info(path, pixel_size="1um", frames="::2", bin=2)["video"]
    assert (video["pixel_size_um"], video["frame_interval_s"], video["sources"]["pixel_size"]) == (2, 0.04, "given")
    for options in ({"resolutionunit": "inch"}, {"imagej": True, "metadata": {"unit": "inch", "fps": 7}}):
        imwrite(path, VIDEO, resolution=(72, 72), **options)
        assert info(path)["video"]["sources"] == {}


@pytest.mark.parametrize(("tagged_um", "used_um"), [(0.1, 0.1), (1.0, None), (6.5, None)])
def test_bare_resolution_tags_count_only_where_no_camera_is_so_fine(tmp_path, tagged_um, used_um):
    imwrite(path := tmp_path / "a.tif", VIDEO, resolution=(1e4 / tagged_um,) * 2, resolutionunit="centimeter")
    found = info(path)
    assert found["video"]["pixel_size_um"] == (used_um and pytest.approx(used_um))
    assert [warning["code"] for warning in found["warnings"]] == ["distrusted_metadata"] * (not used_um)


def test_imagejs_microns_with_a_resolution_per_cm(tmp_path):
    options = {"resolution": (50_000, 50_000), "resolutionunit": "centimeter", "metadata": None}
    imwrite(path := tmp_path / "a.tif", VIDEO, description="ImageJ=1.51\nimages=20\nunit=um\n", **options)
    assert stated(path, ["pixel_size_um"]) == pytest.approx((0.2,))


def test_a_metamorph_stack_has_its_calibration_if_that_is_switched_on(tmp_path):
    keys, milliseconds = ("pixel_size_um", "frame_interval_s", "exposure_s"), range(1000, 1800, 40)
    assert stated(write_stk(tmp_path / "a.stk", VIDEO, 0.2, milliseconds), keys) == pytest.approx((0.2, 0.04, 0.005))
    assert stated(write_stk(tmp_path / "a.stk", VIDEO, 1, milliseconds, calibrated=False), keys)[0] is None


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("step", "interval_s"), [(40, 0.04), (1, None)])
def test_an_ome_zarr_gives_its_finest_level_and_its_scale(tmp_path, version, step, interval_s):
    axes = [{"name": "t", "type": "time", "unit": "millisecond"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
    group, levels = zarr.open_group(path := tmp_path / "a.ome.zarr", zarr_format=version), []
    for level, size in enumerate((1, 2)):
        group.create_array(str(level), data=np.stack([0 * VIDEO, VIDEO], 1)[..., ::size, ::size], chunks=(7, 1, 32, 48))
        scale = {"type": "scale", "scale": [step, 1, 200 * size, 200 * size]}
        levels.append({"path": str(level), "coordinateTransformations": [scale]})
    pyramids = {"multiscales": [{"axes": axes, "datasets": levels}]}
    group.attrs.update(pyramids if version == 2 else {"ome": pyramids})
    assert np.array_equal(read(path, channel=1), VIDEO)
    assert stated(path, ("pixel_size_um", "frame_interval_s")) == (0.2, interval_s)


def test_binning_leaves_an_uncalibrated_result_in_the_files_own_pixels(brownian):
    binned = aiuq.fit(brownian, bin=2).parameters["sigma2"]
    assert (binned.estimate, binned.unit) == (pytest.approx(2, rel=0.2), "px^2/frame")


def test_ome_states_its_optics_and_options_beat_it(tmp_path):
    objective = '<Instrument ID="Instrument:0"><Objective ID="Objective:0" LensNA="1.2"/></Instrument>'
    channel = '<Channel ID="Channel:0:0" AcquisitionMode="SpinningDiskConfocal" EmissionWavelength="520"/><TiffData/>'
    imwrite(
        path := tmp_path / "a.tif",
        VIDEO,
        description=ome_xml([(VIDEO.shape, "", channel)], "", objective),
        metadata=None,
    )
    assert stated(path, OPTICS) == (1.2, 0.52, "confocal", None)
    given = {"na": "0,75", "contrast": "Brightfield", "condenser_na": 0.3}
    assert stated(path, OPTICS, **given) == (0.75, 0.52, "brightfield", 0.3)
    sources = info(path, **given)["video"]["sources"]
    assert (sources["na"], sources["wavelength"]) == ("given", "OME metadata")


def test_czi_states_its_condenser(tmp_path):
    fields = {"AcquisitionMode": "WideField", "ContrastMethod": "Phase", "NACondenser": 0.55, "EmissionWavelength": 0}
    channel = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
    xml = f'<Image><Dimensions><Channels><Channel Name="a">{channel}</Channel></Channels></Dimensions></Image>'
    assert stated(write_czi(tmp_path / "a.czi", VIDEO, 2e-7, information=xml), OPTICS) == (None, None, "phase", 0.55)


@pytest.mark.parametrize(
    ("names", "contrast"),
    [
        (("WideField", "Fluorescence", "Epifluorescence"), "widefield"),
        (("WideField", "Brightfield", "Transmitted"), "brightfield"),
        (("WideField", "DIC"), None),
        (("LaserScanningConfocalMicroscopy", None, "Transmitted"), None),
        (("TotalInternalReflection", "Fluorescence"), None),
        (("TL-PH",), "phase"),
    ],
)
def test_a_contrast_is_named_only_if_it_is_one_of_ours(names, contrast):
    assert contrast_named(*names) == contrast


@pytest.mark.parametrize(
    ("name", "optics"),
    [
        ("nikon_timelapse.nd2", (0.95, 0.512, "confocal", None)),  # a camera behind a spinning disk
        ("zeiss_T3_Z5_C2.czi", (1.2, 0.568, "widefield", None)),
        ("leica_xzt.lif", (1.3, 0.517, "confocal", None)),
    ],
)
def test_the_optics_of_real_microscopes(shared, name, optics):
    assert stated(shared / "formats" / name, OPTICS) == (optics[0], pytest.approx(optics[1], rel=1e-3), *optics[2:])


@pytest.fixture
def groups(tmp_path, monkeypatch):
    def write(own, files):
        for name, text in (files | {"own": own}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine.os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(machine.os, "environ", {})
    return write


def test_nested_limits_of_both_cgroup_versions_are_seen(groups):
    limits = {
        "memory/slurm/job/memory.limit_in_bytes": "300000000",
        "memory/slurm/job/step/memory.limit_in_bytes": "9" * 18,
    }
    limits |= {
        "cpu/job/cpu.cfs_quota_us": "250000",
        "cpu/job/cpu.cfs_period_us": "100000",
        "cpu/cpu.cfs_period_us": "1",
    }
    groups("9:memory:/slurm/job/step\n4:cpu,cpuacct:/job\n0::/other\n", limits)
    assert (machine.available_memory(), machine.available_cores()) == (3e8, 3)
    groups("0::/a/b\n", {"a/memory.max": "200000000", "a/b/memory.max": "max", "a/b/cpu.max": "200000 100000"})
    assert (machine.available_memory(), machine.available_cores()) == (2e8, 2)


def test_slurms_memory_for_each_cpu_is_seen(groups):
    machine.os.environ |= {"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_PER_TASK": "4"}
    assert (machine.available_memory(), machine.available_cores()) == (400 * 2**20, 4)
