"""The smallest CZI that the format allows. No writer of the format installs on a current Python."""

import struct


def _segment(name, content):
    return struct.pack("<16sqq", name, len(content), len(content)) + content


def _stamp_list(stamps, start):
    """The attachment of time stamps, which is to lie at `start`, and the directory of attachments after it."""
    entry = struct.pack("<2s10xqi16x8s80s", b"A1", start, 0, b"CZTIMS", b"TimeStamps")
    data = struct.pack(f"<ii{len(stamps)}d", 8 + 8 * len(stamps), len(stamps), *stamps)
    attachment = _segment(b"ZISRAWATTACH", (struct.pack("<i12x", len(data)) + entry).ljust(256, b"\0") + data)
    return attachment, _segment(b"ZISRAWATTDIR", struct.pack("<i252x", 1) + entry)


def write_czi(path, video, pixel_m, times=None, stamps=(), information=""):
    """`video` is uint16 (time, y, x), `times` are the numbers of its frames, and `information` is XML."""
    header_size, blocks, entries = 32 + 512, b"", b""
    for time, frame in zip(times or range(len(video)), video, strict=True):
        spans = [(b"X", 0, frame.shape[1]), (b"Y", 0, frame.shape[0]), (b"C", 0, 1), (b"T", time, 1)]
        entry = struct.pack("<2siqii6xi", b"DV", 1, header_size + len(blocks), 0, 0, len(spans))
        entry += b"".join(struct.pack("<4siifi", label, start, size, 0, size) for label, start, size in spans)
        head = (struct.pack("<iiq", 0, 0, frame.nbytes) + entry).ljust(256, b"\0")
        blocks, entries = blocks + _segment(b"ZISRAWSUBBLOCK", head + frame.tobytes()), entries + entry
    scales = "".join(f'<Distance Id="{axis}"><Value>{pixel_m}</Value></Distance>' for axis in "XY")
    xml = f"<Information>{information}</Information><Scaling><Items>{scales}</Items></Scaling>"
    xml = f"<ImageDocument><Metadata>{xml}</Metadata></ImageDocument>".encode()
    directory = _segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(video)) + entries)
    metadata = _segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml)
    places = header_size + len(blocks), header_size + len(blocks) + len(directory)
    attachment, attached = _stamp_list(stamps, end := places[1] + len(metadata))
    fields = struct.pack("<ii44xqq4xq", 1, 0, *places, end + len(attachment) if len(stamps) else 0)
    path.write_bytes(
        _segment(b"ZISRAWFILE", fields.ljust(512, b"\0")) + blocks + directory + metadata + attachment + attached
    )
    return path
