"""Each form of a video gives the same pixels, and a damaged or ambiguous one is refused."""

import struct
import sys

import av
import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
from tifffile import TiffWriter, imwrite

from aiuq_cli import InputError, UsageError
from aiuq_cli.analyses.info import video_info
from aiuq_cli.settings.schema import AnalysisSettings
from aiuq_cli.video.video import open_video

from czi_files import write_czi

VIDEO = np.random.default_rng(0).integers(1, 250, (20, 32, 48), dtype=np.uint16)
OTHER = VIDEO[::-1]


def read(path, **options):
    with open_video(path, AnalysisSettings(**options)) as video:
        if video.obstacle:
            raise video.obstacle
        return np.array(list(video.read(range(len(video.frames)))))


def info(path, **options):
    return video_info(path, AnalysisSettings(**options))


def frame_by_frame(path, **options):
    with TiffWriter(path) as file:
        for frame in VIDEO:
            file.write(frame, **options)


def frames_in(folder, name="img{}.png", numbers=range(1, 21)):
    folder.mkdir(exist_ok=True)
    for number, frame in zip(numbers, VIDEO, strict=False):
        path = folder / name.format(number)
        imwrite(path, frame) if path.suffix.lower() == ".tif" else path.write_bytes(imagecodecs.png_encode(frame))
    return folder


def movie(path, codec="ffv1", pixels="gray", ticks=range(20)):
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate=25, width=48, height=32, pix_fmt=pixels)
        for tick, image in zip(ticks, VIDEO, strict=False):
            frame = av.VideoFrame.from_ndarray(image.astype(np.uint8), "gray")
            frame.pts = tick
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def hdf5(path, data=VIDEO, labels="", **options):
    with h5py.File(path, "a") as file:
        dataset = file.create_dataset(f"entry/{len(file.get('entry', ()))}", data=data, **options)
        for dimension, label in zip(dataset.dims, labels, strict=False):
            dimension.label = label


WRITERS = {
    "plain.tif": lambda path: imwrite(path, VIDEO),
    "bare.tif": lambda path: imwrite(path, VIDEO, metadata=None),
    "imagej.tif": lambda path: imwrite(path, VIDEO, imagej=True, metadata={"axes": "TYX"}),
    "slices.tif": lambda path: imwrite(path, VIDEO, imagej=True, metadata={"axes": "ZYX"}),
    "channels.tif": lambda path: imwrite(path, VIDEO, imagej=True),
    "one_header.tif": lambda path: imwrite(path, VIDEO, imagej=True, truncate=True),
    "big_endian.TIFF": lambda path: imwrite(path, VIDEO, bigtiff=True, byteorder=">"),
    "lzw.tif": lambda path: imwrite(path, VIDEO, compression="lzw"),
    "tiled.ome.tif": lambda path: imwrite(path, VIDEO, tile=(16, 16), compression="zlib", metadata={"axes": "TYX"}),
    "colour.tif": lambda path: imwrite(path, np.stack([VIDEO] * 3, axis=-1), photometric="rgb"),
    "planar.tif": lambda path: imwrite(path, np.stack([VIDEO] * 3, axis=1), photometric="rgb", planarconfig="separate"),
    "samples.tif": lambda path: imwrite(path, VIDEO, photometric="minisblack", planarconfig="separate"),
    "trailing_axis.tif": lambda path: imwrite(path, VIDEO[..., None], photometric="minisblack"),
    "frame_by_frame.tif": frame_by_frame,
    "bare_frames.tif": lambda path: frame_by_frame(path, metadata=None, compression="zlib"),
    "frames": frames_in,
    "tiff frames [1]": lambda path: frames_in(path, "t{:04}_c1.TIF"),
    "array.npy": lambda path: np.save(path, VIDEO.astype(">f8")),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(VIDEO)),
    "chunked.h5": lambda path: hdf5(path, chunks=(8, 16, 16), compression="gzip"),
    "labelled.h5": lambda path: hdf5(path, VIDEO.T, "xyt"),
    "lossless.avi": movie,
    "lossless.mkv": movie,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_pixels(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert np.array_equal(read(tmp_path / name), VIDEO)
    assert np.array_equal(read(tmp_path / name, frames="3:19", roi="5,2,40,24"), VIDEO[3:19, 2:26, 5:45])


@pytest.mark.parametrize("name", [name for name in WRITERS if "." in name and not name.endswith(".mkv")])
@pytest.mark.parametrize("share", [0.002, 0.3, 0.8])
def test_a_cut_off_file_is_refused_and_its_whole_frames_are_right(tmp_path, name, share):
    WRITERS[name](path := tmp_path / name)
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError) as refusal:
        read(path)
    if "--frames" in (message := str(refusal.value)):
        whole = read(path, frames=message.split("--frames ")[1].rstrip("."))
        assert np.array_equal(whole, VIDEO[: len(whole)])


def test_a_cut_off_stack_says_how_many_frames_are_whole(tmp_path):
    WRITERS["imagej.tif"](path := tmp_path / "cut.tif")
    path.write_bytes(path.read_bytes()[: 500 + 15 * VIDEO[0].nbytes])
    with pytest.raises(InputError, match=r"first 15 of 20 frames are whole.*--frames 0:15"):
        read(path)


def test_an_ome_set_in_two_files_is_one_video_and_needs_both(tmp_path):
    parts = "".join(
        f'<TiffData FirstT="{10 * n}" IFD="0" PlaneCount="10">'
        f'<UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
        for n in (0, 1)
    )
    for n in (0, 1):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{n}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" SizeX="48" SizeY="32"'
            f' SizeC="1" SizeZ="1" SizeT="20"><Channel ID="Channel:0:0" SamplesPerPixel="1"/>'
            f"{parts}</Pixels></Image></OME>"
        )
        imwrite(tmp_path / f"{n}.ome.tif", VIDEO[10 * n : 10 * n + 10], description=xml, metadata=None)
    assert np.array_equal(read(tmp_path / "0.ome.tif"), VIDEO)
    with open_video(tmp_path / "0.ome.tif", AnalysisSettings()) as video:
        assert [file.name for file in video.stack.files] == ["0.ome.tif", "1.ome.tif"]
    (tmp_path / "1.ome.tif").unlink()
    with pytest.raises(InputError, match="first 10 of 20"):
        read(tmp_path / "0.ome.tif")


def test_more_than_65536_pages_are_all_read(tmp_path):
    frames = np.zeros((66_000, 24, 24), np.uint8)
    frames[-1] = 7
    imwrite(tmp_path / "long.tif", frames, metadata=None)
    assert read(tmp_path / "long.tif", frames="65980:")[:, 0, 0].tolist() == [0] * 19 + [7]


@pytest.mark.parametrize(("axes", "option"), [("TCYX", "channel"), ("TZYX", "z")])
def test_a_second_axis_must_be_chosen(tmp_path, axes, option):
    imwrite(path := tmp_path / "two.tif", np.stack([OTHER, VIDEO], axis=1), imagej=True, metadata={"axes": axes})
    with pytest.raises(UsageError, match=f"--{option} 0 to 1"):
        read(path)
    assert np.array_equal(read(path, **{option: 1}), VIDEO)
    with pytest.raises(UsageError, match="0 to 1"):
        read(path, **{option: 2})


def test_unlabelled_axes_are_never_flattened(tmp_path):
    both = np.stack([OTHER, VIDEO], axis=1)
    imwrite(tmp_path / "two.tif", both, photometric="minisblack")
    np.save(tmp_path / "two.npy", both)
    for name in ("two.tif", "two.npy"):
        with pytest.raises(UsageError, match="--axes"):
            read(tmp_path / name)
        assert np.array_equal(read(tmp_path / name, axes="tcyx", channel=1), VIDEO)


def test_one_of_several_images_must_be_chosen(tmp_path):
    with TiffWriter(tmp_path / "two.ome.tif") as file:
        for data in (OTHER, VIDEO):
            hdf5(tmp_path / "two.h5", data)
            file.write(data, metadata={"axes": "TYX"})
    with pytest.raises(UsageError, match=r"entry/0 \(20 × 32 × 48\), entry/1"):
        read(tmp_path / "two.h5")
    assert np.array_equal(read(tmp_path / "two.h5", image="/entry/1"), VIDEO)
    assert np.array_equal(read(tmp_path / "two.ome.tif", position=1), VIDEO)


def test_a_colour_can_be_chosen(tmp_path):
    imwrite(tmp_path / "colour.tif", np.stack([OTHER, VIDEO, OTHER], axis=-1), photometric="rgb")
    assert np.array_equal(read(tmp_path / "colour.tif", channel="Green"), VIDEO)


def test_a_folder_ignores_strays_and_notices_gaps(tmp_path):
    folder = frames_in(tmp_path / "frames", numbers=[*range(8), *range(11, 23)])
    for stray in ("Thumbs.db", "._img1.png", "preview.png"):
        (folder / stray).write_text("not a frame")
    assert np.array_equal(read(folder), VIDEO)
    assert info(folder)["timing"]["gaps_after"] == [7]


def test_a_folder_of_two_channels_needs_a_glob(tmp_path):
    for channel in (1, 2):
        frames_in(tmp_path / "frames", f"t{{}}_c{channel}.png")
    with pytest.raises(UsageError, match="glob"):
        read(tmp_path / "frames")
    assert np.array_equal(read(tmp_path / "frames" / "*_c2.png"), VIDEO)


@pytest.mark.parametrize(
    "content",
    [imagecodecs.png_encode(VIDEO[0, :30]), imagecodecs.png_encode(VIDEO[0])[:900], b""],
    ids=["smaller", "cut", "empty"],
)
def test_a_bad_frame_in_a_folder_is_named(tmp_path, content):
    (frames_in(tmp_path / "frames") / "img9.png").write_bytes(content)
    with pytest.raises(InputError, match=r"img9\.png"):
        read(tmp_path / "frames")


def test_jpeg_frames_are_read_unless_cut_off(tmp_path):
    for number, frame in enumerate(VIDEO):
        (tmp_path / f"{number}.jpg").write_bytes(content := imagecodecs.jpeg8_encode(frame.astype(np.uint8), level=100))
    assert np.abs(read(tmp_path) - VIDEO.astype(float)).max() < 4
    (tmp_path / "19.jpg").write_bytes(content[:-200])
    with pytest.raises(InputError, match="cut off"):
        read(tmp_path)


def test_headers_that_claim_terabytes_are_refused(tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<u2", "fortran_order": False, "shape": (10**9, 512, 512)})
    imwrite(
        tmp_path / "many.tif", VIDEO[0], description="ImageJ=1.5\nimages=900000000\nframes=900000000\n", metadata=None
    )
    imwrite(tmp_path / "wide.tif", VIDEO, metadata=None)
    with tifffile.TiffFile(tmp_path / "wide.tif", mode="r+") as file:
        file.pages.first.tags["ImageWidth"].overwrite(2**31)
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("x", (10**6, 10**5, 10**5), "u2", chunks=(1, 64, 64))
    for name in ("huge.npy", "many.tif", "wide.tif", "huge.h5"):
        with pytest.raises(InputError, match="limit"):
            read(tmp_path / name)


def test_a_png_that_claims_gigabytes_is_refused(tmp_path):
    import zlib

    first = frames_in(tmp_path / "frames") / "img1.png"
    content = first.read_bytes()
    header = b"IHDR" + struct.pack(">II", 900_000, 900_000) + content[24:29]
    first.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError):
        read(tmp_path / "frames")


def test_complex_values_are_refused(tmp_path):
    np.save(tmp_path / "complex.npy", VIDEO * 1j)
    with pytest.raises(InputError, match="complex128"):
        read(tmp_path / "complex.npy")


def test_a_missing_extra_gives_its_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nd2", None)
    monkeypatch.delitem(sys.modules, "aiuq_cli.video.nikon", raising=False)
    (tmp_path / "a.nd2").write_text("x")
    with pytest.raises(InputError, match="pip install nd2"):
        read(tmp_path / "a.nd2")


def test_a_czi_gives_its_pixels_and_scale(tmp_path):
    write_czi(tmp_path / "a.czi", VIDEO, 2e-7)
    assert np.array_equal(read(tmp_path / "a.czi"), VIDEO)
    assert info(tmp_path / "a.czi")["video"]["pixel_size_um"] == pytest.approx(0.2)


def test_a_czi_that_lacks_a_frame_says_so(tmp_path):
    write_czi(tmp_path / "a.czi", VIDEO, 2e-7, [*range(15), *range(16, 21)])
    with pytest.raises(InputError, match="first 15 of 21"):
        info(tmp_path / "a.czi")


def stamped(path, stamps, **metadata):
    planes = {"DeltaT": list(stamps), "DeltaTUnit": ["ms"] * 20, "ExposureTime": [0.005] * 20}
    imwrite(path, VIDEO, metadata={"axes": "TYX", "Plane": planes, **metadata})
    return path


def test_time_stamps_beat_the_nominal_interval_and_show_gaps(tmp_path):
    found = info(stamped(tmp_path / "a.ome.tif", 25.0 * np.r_[:9, 11:22], TimeIncrement=0.01))
    assert found["video"]["frame_interval_s"] == pytest.approx(0.025)
    assert (found["video"]["sources"]["frame_interval"], found["video"]["exposure_s"]) == ("time stamps", 0.005)
    assert found["timing"]["gaps_after"] == [8]
    assert found["warnings"][0]["code"] == "calibration_mismatch"


def test_stamps_that_are_constant_or_rounded_do_no_harm(tmp_path):
    assert info(stamped(tmp_path / "a.ome.tif", np.zeros(20), TimeIncrement=0.01))["video"]["frame_interval_s"] == 0.01
    rounded = info(stamped(tmp_path / "b.ome.tif", np.floor(2.5 * np.arange(20))))
    assert (rounded["video"]["frame_interval_s"], rounded["timing"]["gaps_after"]) == (
        pytest.approx(0.0025, rel=0.02),
        [],
    )


def test_uneven_stamps_are_refused_unless_the_interval_is_given(tmp_path):
    path = stamped(tmp_path / "a.ome.tif", np.geomspace(10, 9000, 20))
    with pytest.raises(InputError, match="uneven"):
        read(path)
    assert len(read(path, frame_interval="1s")) == 20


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


def test_a_movies_rate_is_used_only_on_request_and_its_dropped_frames_show(tmp_path):
    movie(path := tmp_path / "a.avi", ticks=[*range(12), *range(14, 22)])
    found = info(path)
    assert (found["video"]["frame_interval_s"], found["file"]["playback_fps"], found["timing"]["gaps_after"]) == (
        None,
        25,
        [11],
    )
    assert info(path, frame_interval="playback")["video"]["frame_interval_s"] == 0.04


PUBLIC = {  # axes, pixel size, interval
    "imagej_hyperstack_tcyx.tiff": ("T2 C2 Y169 X169", 0.12424, 10),
    "imagej_2d_t.tif": ("T5 Y16 X16", None, 180),
    "imagej_stuck_beads.tif": ("Z5 Y512 X512", None, None),
    "multi-channel-time-series.ome.tif": ("T7 C3 Y167 X439", None, None),
    "181003_multi_pos_time_course_1_MMStack.ome.tif": ("T10 P2 Y256 X256", 5.2304, 5),
    "bigtiff_single_frame.tif": ("Y64 X64 S3", None, None),
    "nikon_timelapse.nd2": ("T53 Y64 X64", 0.325, 0.50016),
    "nikon_zstack_no_time.nd2": ("Z11 Y128 X128", 0.32339, None),
    "zeiss_T3_Z5_C2.czi": ("T3 C2 Z5 Y170 X240", 0.090577, 60),
    "leica_xzt.lif": ("T20 C2 Y128 X128", 0.14028, 0.53),
    "ddm_raw_pal8.avi": ("T10 Y128 X128", None, None),
    "ilastik_mitocheck_2d_t.h5": ("T9 Y105 X99", None, None),
}


@pytest.mark.parametrize("name", PUBLIC)
def test_files_from_real_microscopes(shared, name):
    found = info(shared / "formats" / name)
    axes = " ".join(f"{label}{size}" for label, size in found["file"]["axes"])
    assert axes == PUBLIC[name][0]
    for key, expected in zip(("pixel_size_um", "frame_interval_s"), PUBLIC[name][1:], strict=True):
        assert found["video"][key] == (expected and pytest.approx(expected, rel=2e-3))


def test_vendor_pixels_match_their_libraries(shared):
    import liffile
    import nd2

    leica, nikon = shared / "formats" / "leica_xzt.lif", shared / "formats" / "nikon_timelapse.nd2"
    assert np.array_equal(read(leica, channel=1), liffile.imread(leica, "xzt")[:, 1])
    assert np.array_equal(read(nikon), nd2.imread(nikon))
