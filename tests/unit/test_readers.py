"""Each form of a video gives the same pixels, and a damaged or ambiguous one is refused."""

import struct
import sys

import av
import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from scipy.io import savemat
from tifffile import TiffWriter, imwrite

from aiuq_cli import InputError, UsageError
from aiuq_cli.settings.schema import AnalysisSettings
from aiuq_cli.video.interleaving import require_one_channel
from aiuq_cli.video.stack import unique_names
from aiuq_cli.video.video import open_video

from czi_files import write_czi
from tiff_files import write_lsm, write_micromanager, write_ndtiff, write_stk
from videos import OTHER, VIDEO, frames_in, info, movie, read


def frame_by_frame(path, **options):
    with TiffWriter(path) as file:
        for frame in VIDEO:
            file.write(frame, **options)


def hdf5(path, data=VIDEO, labels="", **options):
    with h5py.File(path, "a") as file:
        dataset = file.create_dataset(f"entry/{len(file.get('entry', ()))}", data=data, **options)
        for dimension, label in zip(dataset.dims, labels, strict=False):
            dimension.label = label


def appended(path):
    for block in np.split(VIDEO, [6, 12, 19]):
        imwrite(path, block, append=True)


def matlab_hdf5(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["frames"] = VIDEO.transpose(1, 2, 0).T


def phantom(path):
    """A file header, a bitmap header, the camera's settings, and the frames from their bottom rows up."""
    settings, frames = bytearray(10_000), [struct.pack("<II", 8, one.nbytes) + one[::-1].tobytes() for one in VIDEO]
    struct.pack_into("<2sH", settings, 140, b"ST", len(settings))
    struct.pack_into("<I", settings, 768, 5000)  # frames a second
    struct.pack_into("<I", settings, 896, 16)  # bits
    head = struct.pack("<2s3H7I8x", b"CI", 44, 0, 1, 0, 20, 0, 20, 44, 84, 84 + len(settings))
    head += struct.pack("<3I2H2I16x", 40, 48, 32, 1, 16, 0, VIDEO[0].nbytes) + settings
    offsets = len(head) + 8 * 20 + len(frames[0]) * np.arange(20, dtype="<i8")
    path.write_bytes(head + offsets.tobytes() + b"".join(frames))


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
    "appended.tif": appended,
    "run_MMStack.ome.tif": lambda path: write_micromanager(path, VIDEO, [{}] * 20, {}),
    "crashed_MMStack.ome.tif": lambda path: write_micromanager(path, VIDEO, [{}] * 20, {}, crashed=True),
    "ndtiff": lambda path: write_ndtiff(path, VIDEO, [{}] * 20),
    "metamorph.stk": lambda path: write_stk(path, VIDEO, 0.2, range(20)),
    "frames": frames_in,
    "seconds": lambda path: frames_in(path, "t{:g}.png", 0.25 * np.arange(20)),
    "counted after a point": lambda path: frames_in(path, "s1.{}.png", range(95, 115)),
    "zarr": lambda path: zarr.create_array(path, data=VIDEO, chunks=(8, 16, 48)),
    "old.mat": lambda path: savemat(path, {"frames": VIDEO.transpose(1, 2, 0), "rate": 25}, do_compression=True),
    "reader.mat": lambda path: savemat(path, {"frames": VIDEO.transpose(1, 2, 0)[:, :, None]}),
    "new.mat": matlab_hdf5,
    "tiff frames [1]": lambda path: frames_in(path, "t{:04}_c1.TIF"),
    "array.npy": lambda path: np.save(path, VIDEO.astype(">f8")),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(VIDEO)),
    "chunked.h5": lambda path: hdf5(path, chunks=(8, 16, 16), compression="gzip"),
    "labelled.h5": lambda path: hdf5(path, VIDEO.T, "xyt"),
    "lossless.avi": movie,
    "lossless.mkv": movie,
    "phantom.cine": phantom,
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


def test_an_lsm_gives_each_channel_and_not_its_thumbnails(tmp_path):
    small = VIDEO[:, :24, :32]
    path = write_lsm(tmp_path / "a.lsm", np.stack([0 * small, small, 2 * small], 1), 2e-7, 900 + 0.5 * np.arange(20))
    with pytest.raises(UsageError, match="3 channels"):
        read(path)
    assert np.array_equal(read(path, channel=1), small)
    video = info(path, channel=1)["video"]
    assert (video["pixel_size_um"], video["frame_interval_s"], video["contrast"]) == (
        pytest.approx(0.2),
        0.5,
        "confocal",
    )


def paletted(path, indices, palette, **options):
    imwrite(path, indices.astype(np.uint8), photometric="palette", colormap=palette.astype(np.uint16), **options)
    return path


def test_a_palette_is_looked_up_unless_it_only_colours_the_data(tmp_path):
    rng = np.random.default_rng(1)
    greys = [rng.permutation(256) for _ in VIDEO]
    (tmp_path / "frames").mkdir()
    for number, (frame, grey) in enumerate(zip(VIDEO, greys, strict=True)):
        for path in (tmp_path / "a.tif", tmp_path / "frames" / f"{number}.tif"):
            paletted(path, np.argsort(grey)[frame], np.tile(257 * grey, (3, 1)), append=True, metadata=None)
    assert np.array_equal(read(tmp_path / "a.tif"), 257 * VIDEO)
    assert np.array_equal(read(tmp_path / "frames"), 257 * VIDEO)
    rainbow = 32000 * (1 + np.cos(np.linspace(0, 6, 256) + np.c_[[0, 2, 4]]))
    assert np.array_equal(read(paletted(tmp_path / "b.tif", VIDEO, rainbow)), VIDEO)


def test_a_cut_off_lzw_frame_in_a_folder_is_named(tmp_path):
    frames_in(tmp_path, "{}.tif")
    imwrite(path := tmp_path / "9.tif", VIDEO[8], compression="lzw")
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match=r"9\.tif is cut off"):
        read(tmp_path)


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv410p", "yuv420p10le"])
def test_the_darkest_values_of_a_movie_are_kept(tmp_path, pixels):
    with av.open(str(path := tmp_path / "a.mkv"), "w") as file:
        stream = file.add_stream("ffv1", rate=25, width=48, height=32, pix_fmt=pixels)
        for image in VIDEO.astype(np.uint16 if "10le" in pixels else np.uint8):
            frame = av.VideoFrame(48, 32, pixels)
            for plane in frame.planes:
                plane.update(bytes(plane.buffer_size))
            np.frombuffer(frame.planes[0], image.dtype).reshape(32, -1)[:, :48] = image
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    assert np.array_equal(read(path), VIDEO)


def test_the_darkest_values_of_a_webcams_packed_movie_are_kept(tmp_path):
    with av.open(str(path := tmp_path / "a.avi"), "w") as file:
        stream = file.add_stream("rawvideo", rate=25, width=48, height=32, pix_fmt="yuyv422")
        for image in VIDEO:
            packed = np.stack([image, np.full_like(image, 128)], axis=-1).astype(np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(packed, "yuyv422")))
    assert np.array_equal(read(path), VIDEO)


def test_a_movie_is_turned_and_stretched_as_a_player_shows_it(tmp_path):
    with av.open(str(path := tmp_path / "a.mov"), "w") as file:
        stream = file.add_stream("png", rate=25, width=48, height=32, pix_fmt="gray")
        stream.codec_context.sample_aspect_ratio = 2
        stream.set_display_rotation(90)
        for image in VIDEO.astype(np.uint8):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        file.mux(stream.encode())
    assert np.array_equal(read(path), np.rot90(VIDEO, axes=(1, 2)))
    assert info(path, pixel_size="1um")["video"]["pixel_height_um"] == 2


def test_lossy_codecs_are_known(tmp_path):
    movie(tmp_path / "a.mp4", "mpeg4", "yuv420p")
    movie(tmp_path / "a.avi")
    imwrite(tmp_path / "a.tif", VIDEO.astype(np.uint8), compression="jpeg")
    assert [info(tmp_path / name)["video"]["lossy"] for name in ("a.mp4", "a.avi", "a.tif")] == [True, False, True]


def test_the_linked_blocks_of_a_detector_are_one_video_and_all_are_needed(tmp_path):
    with h5py.File(path := tmp_path / "master.h5", "w") as master:
        master["entry/mask"] = h5py.ExternalLink("gone.h5", "mask")
        for number, block in enumerate(np.split(VIDEO, [8, 16]), 1):
            hdf5(tmp_path / f"{number}.h5", block)
            master[f"entry/data/data_{number:06}"] = h5py.ExternalLink(f"{number}.h5", "entry/0")
    assert np.array_equal(read(path), VIDEO)
    with open_video(path, AnalysisSettings()) as video:
        assert [file.name for file in video.stack.files] == ["master.h5", "1.h5", "2.h5", "3.h5"]
    (tmp_path / "2.h5").unlink()
    with pytest.raises(InputError, match=r"2\.h5, which is missing"):
        read(path)


def test_channels_that_take_turns_are_recognised(tmp_path, brownian):
    def check(array, **options):
        with open_video(array, AnalysisSettings(**options)) as video:
            require_one_channel(video, range(len(video.frames)))

    turns = np.stack([brownian[:30], brownian[:30, ::-1] // 2], axis=1).reshape(60, 96, 96)
    with pytest.raises(UsageError, match="--frames 0::2 or --frames 1::2"):
        check(turns)
    check(turns, frames="1::2")
    check(turns, axes="TYX")
    check(brownian[:30] * (1 + np.arange(30) % 2)[:, None, None])  # a lamp that flickers


def test_images_of_one_name_are_told_apart():
    assert unique_names([("a", 1), ("b", 2), ("a", 3)]) == {"a": 1, "b": 2, "a#2": 3}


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
