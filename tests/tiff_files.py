"""TIFFs in the dialects of acquisition software, written from the descriptions of their formats."""

import json
import struct

import numpy as np
import tifffile

MICROMANAGER_TAG = 51123


def ome_xml(images, uuid="urn:uuid:none", instrument=""):
    """`images` hold, for each image, its shape (time, y, x), the attributes of Pixels and the elements in it."""
    listed = "".join(
        f'<Image ID="Image:{n}" Name="Pos{n}"><Pixels ID="Pixels:{n}" DimensionOrder="XYCZT" Type="uint16" SizeC="1"'
        f' SizeZ="1" SizeT="{shape[0]}" SizeY="{shape[1]}" SizeX="{shape[2]}" {attributes}>{inner}</Pixels></Image>'
        for n, (shape, attributes, inner) in enumerate(images)
    )
    return ome_root(instrument + listed, uuid)


def ome_root(content, uuid):
    schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<?xml version="1.0"?><OME xmlns="{schema}" UUID="{uuid}">{content}</OME>'


def ome_run(name, first, count, seconds):
    """`count` planes from time `first` that lie in the file `name`, with their stamps."""
    planes = "".join(
        f'<Plane TheT="{t}" TheZ="0" TheC="0" DeltaT="{seconds * t}"/>' for t in range(first, first + count)
    )
    place = f'FirstT="{first}" IFD="0" PlaneCount="{count}"'
    return f'<TiffData {place}><UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>{planes}'


def _pages(frames, texts, start):
    """Micro-Manager's pages of 162 bytes, each before its pixels and JSON, and where these three lie."""
    content, places = b"", []
    for number, (frame, text) in enumerate(zip(frames, texts, strict=True)):
        text, here = json.dumps(text).encode().ljust(400), start + len(content)
        after = here + 162 + frame.nbytes
        height, width = frame.shape
        tags = [(256, 4, 1, width), (257, 4, 1, height), (258, 3, 1, 16), (259, 3, 1, 1), (262, 3, 1, 1)]
        tags += [(273, 4, 1, here + 162), (277, 3, 1, 1), (278, 3, 1, height), (279, 4, 1, frame.nbytes)]
        tags += [(282, 5, 1, after), (283, 5, 1, after + 8), (296, 3, 1, 3)]
        tags += [(MICROMANAGER_TAG, 2, len(text), after + 16)]
        following = (after + 16 + len(text)) * (number < len(frames) - 1)
        content += struct.pack("<H", 13) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        content += struct.pack("<I", following) + frame.tobytes() + struct.pack("<4I", 10000, 1, 10000, 1) + text
        places.append((here, here + 162, after + 16, len(text)))
    return content, places


def write_micromanager(path, video, texts, summary, position=0, crashed=False):
    """One position's file. A crash leaves no index."""
    summary = {"MicroManagerVersion": "2.0.3", "Frames": len(video), "Prefix": path.name.split("_MM")[0], **summary}
    text = json.dumps(summary).encode().ljust(400)
    content, places = _pages(video, texts, start := 40 + len(text))
    index = struct.pack("<II", 3453623, len(video))
    index += b"".join(struct.pack("<5I", 0, 0, time, position, place[0]) for time, place in enumerate(places))
    marks = (54773648, 0 if crashed else start + len(content), 483765892, 0, 99384722, 0, 2355492, len(text))
    path.write_bytes(struct.pack("<2sHI8I", b"II", 42, start, *marks) + text + content + index * (not crashed))
    return path


def write_ndtiff(folder, video, texts):
    folder.mkdir()
    name, summary = "run_NDTiffStack.tif", b"{}".ljust(100)
    content, places = _pages(video, texts, start := 28 + len(summary))
    head = struct.pack("<2sHI5I", b"II", 42, start, 483729, 3, 3, 2355492, len(summary))
    (folder / name).write_bytes(head + summary + content)
    index = b""
    for time, (_, pixels, text, length) in enumerate(places):
        for word in (json.dumps({"time": time}).encode(), name.encode()):
            index += struct.pack("<I", len(word)) + word
        index += struct.pack("<8I", pixels, video.shape[2], video.shape[1], 1, 0, text, length, 0)
    (folder / "NDTiff.index").write_bytes(index)
    return folder / name


def write_lsm(path, video, pixel_m, seconds):
    """`video` is (time, channel, y, x). A thumbnail follows each frame."""
    info = np.zeros((), np.dtype(tifffile.TIFF.CZ_LSMINFO).newbyteorder("<"))
    sizes = dict(zip(("Time", "Channels", "Y", "X", "Z"), (*video.shape, 1), strict=True))
    fields = {"MagicNumber": 67127628, "StructureSize": info.nbytes, "ScanType": 3, "OffsetTimeStamps": 2**17}
    fields |= {f"Dimension{name}": size for name, size in sizes.items()} | {
        "VoxelSizeX": pixel_m,
        "VoxelSizeY": pixel_m,
    }
    for name, value in fields.items():
        info[name] = value
    planar = {"planarconfig": "separate", "metadata": None}
    with tifffile.TiffWriter(path) as file:
        for time, frame in enumerate(video):
            tags = [(34412, "B", info.nbytes, info.tobytes())] * (time == 0)
            file.write(frame, photometric="rgb", extratags=tags, **planar)
            file.write(np.zeros((3, 4, 4), np.uint8), photometric="rgb", subfiletype=1, **planar)
    stamps = struct.pack(f"<ii{len(seconds)}d", 8 + 8 * len(seconds), len(seconds), *seconds)
    assert path.stat().st_size < 2**17
    path.write_bytes(path.read_bytes().ljust(2**17, b"\0") + stamps)
    return path


def write_stk(path, video, pixel_um, milliseconds, calibrated=True):
    """One header for all planes, whose tags point to a block at the start of the file."""
    count, (height, width) = len(video), video.shape[1:]
    blocks = {
        "pixel": struct.pack("<II", round(1000 * pixel_um), 1000),
        "unit": struct.pack("<I4s", 3, b"um"),
        "text": b"Exposure: 5 ms\r\nBinning: 1 x 1\0\0",
        "times": b"".join(struct.pack("<6I", 0, 1, 2461000, ms, 2461000, ms) for ms in milliseconds),
    }
    at = dict(zip([*blocks, "scales"], 8 + np.cumsum([0, *map(len, blocks.values())]), strict=True))
    scales = struct.pack("<8I", 3, calibrated, 4, at["pixel"], 5, at["pixel"], 6, at["unit"])
    header = at["scales"] + len(scales)
    tags = [(256, 4, 1, width), (257, 4, 1, height), (258, 3, 1, 16), (259, 3, 1, 1), (262, 3, 1, 1)]
    tags += [(270, 2, len(blocks["text"]), at["text"]), (273, 4, 1, header + 138), (278, 4, 1, height)]
    tags += [(279, 4, 1, video[0].nbytes), (33628, 4, 4, at["scales"]), (33629, 5, count, at["times"])]
    page = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags) + bytes(4)
    path.write_bytes(
        struct.pack("<2sHI", b"II", 42, header) + b"".join(blocks.values()) + scales + page + video.tobytes()
    )
    return path
