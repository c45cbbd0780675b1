"""The smallest CZI that the format allows. No writer of the format installs on a current Python."""

import struct


def _segment(name, content):
    return struct.pack("<16sqq", name, len(content), len(content)) + content


def write_czi(path, video, pixel_m, times=None):
    """`video` is uint16 (time, y, x), and `times` are the numbers of its frames."""
    header_size, blocks, entries = 32 + 512, b"", b""
    for time, frame in zip(times or range(len(video)), video, strict=True):
        spans = [(b"X", 0, frame.shape[1]), (b"Y", 0, frame.shape[0]), (b"C", 0, 1), (b"T", time, 1)]
        entry = struct.pack("<2siqii6xi", b"DV", 1, header_size + len(blocks), 0, 0, len(spans))
        entry += b"".join(struct.pack("<4siifi", label, start, size, 0, size) for label, start, size in spans)
        head = (struct.pack("<iiq", 0, 0, frame.nbytes) + entry).ljust(256, b"\0")
        blocks, entries = blocks + _segment(b"ZISRAWSUBBLOCK", head + frame.tobytes()), entries + entry
    scales = "".join(f'<Distance Id="{axis}"><Value>{pixel_m}</Value></Distance>' for axis in "XY")
    xml = f"<ImageDocument><Metadata><Scaling><Items>{scales}</Items></Scaling></Metadata></ImageDocument>".encode()
    directory = _segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(video)) + entries)
    metadata = _segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml)
    places = header_size + len(blocks), header_size + len(blocks) + len(directory)
    header = _segment(b"ZISRAWFILE", struct.pack("<ii44xqq", 1, 0, *places).ljust(512, b"\0"))
    path.write_bytes(header + blocks + directory + metadata)
    return path
