"""Makes LAS, LAZ and COPC files without Pumice, and reads them with PDAL."""

import io
import json
import struct
import subprocess
from pathlib import Path

import laspy
import lazrs
import numpy as np
import pytest

PDAL = Path(__file__).parents[3] / ".env/pdal/bin/pdal"


def pdal(*arguments):
    if not PDAL.exists():
        pytest.skip("PDAL is not installed; `make pdal` installs it")
    result = subprocess.run([PDAL, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def read_with_pdal(path, **options):
    """A structured array, with PDAL's names. The reader follows the file's name."""
    table = path.with_name("pdal.csv")
    stages = [{"filename": str(path)} | options, {"filename": str(table), "precision": 6}]
    path.with_name("pdal.json").write_text(json.dumps(stages))
    pdal("pipeline", path.with_name("pdal.json"))
    names = table.read_text().split("\n", 1)[0].replace('"', "").split(",")
    return np.loadtxt(table, [(name, "f8") for name in names], delimiter=",", skiprows=1, ndmin=1)


def plain_las(count=300, point_format=6, version="1.4", extras=()):
    """Points in a cube of 64 m, each with its row as its GPS time."""
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.scales, header.offsets = [0.001] * 3, [0, 0, 0]
    header.global_encoding.wkt = point_format >= 6
    header.add_extra_dims([laspy.ExtraBytesParams(*extra) for extra in extras])
    las, random = laspy.LasData(header), np.random.default_rng(count)
    las.x, las.y, las.z = random.uniform(0.01, 63.99, (3, count))
    las.intensity, las.gps_time = random.integers(0, 65536, count), np.arange(count)
    las.return_number = las.number_of_returns = np.ones(count, "u1")
    for name, _ in extras:
        las[name] = random.integers(0, 200, count)
    return las


def to_bytes(las, compress=False):
    stream = io.BytesIO()
    las.write(stream, do_compress=compress)
    return bytearray(stream.getvalue())


def record(user, number, payload, extended=False):
    layout = "<H16sHQ32s" if extended else "<H16sHH32s"
    return struct.pack(layout, 0, user, number, len(payload), b"") + payload


def copc(las, depth=2):
    """The points of `plain_las` as COPC, and in that file's order. The root has no points, and each
    of its children has a page of the hierarchy."""
    levels = np.random.default_rng(0).integers(1, depth + 1, len(las.points))
    keys = np.c_[levels, (las.xyz / 64 * 2.0 ** levels[:, None]).astype(int)]
    nodes, node_of, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    las = laspy.LasData(las.header, las.points[np.argsort(node_of, kind="stable")])
    plain = to_bytes(las)
    first_point, records = struct.unpack_from("<II", plain, 96)
    laz = lazrs.LazVlr.new_for_compression(
        las.point_format.id, las.point_format.num_extra_bytes, True
    )
    later_records = record(b"laszip encoded", 22204, laz.record_data()) + plain[375:first_point]
    start = 375 + 54 + 160 + len(later_records)

    stream = io.BytesIO()
    stream.write(bytes(start))
    compressor = lazrs.LasZipCompressor(stream, laz)
    chunks = np.split(las.points.array, np.cumsum(counts)[:-1])
    compressor.compress_chunks([chunk.tobytes() for chunk in chunks])
    compressor.done()
    stream.seek(start)
    pages, at = {}, start + 8
    for key, (count, size) in zip(nodes, lazrs.read_chunk_table(stream, laz), strict=False):
        top = (1, *(key[1:] >> (key[0] - 1)))
        pages[top] = pages.get(top, b"") + struct.pack("<4iQii", *key, at, size, count)
        at += size

    points = stream.getvalue()
    root, at = bytes(32), len(points) + 60
    for top, page in pages.items():
        root += struct.pack("<4iQii", *top, at, len(page), -1)
        at += len(page)
    info = struct.pack("<5dQQ2d88x", 32, 32, 32, 32, 1, at, len(root), 0, len(las.points) - 1)
    struct.pack_into("<IIB", plain, 96, start, records + 2, 0x80 | las.point_format.id)
    struct.pack_into("<QI", plain, 235, len(points), 1)
    hierarchy = record(b"copc", 1000, b"".join(pages.values()) + root, extended=True)
    return plain[:375] + record(b"copc", 1, info) + later_records + points[start:] + hierarchy, las


def with_descriptions(las, *parts):
    """The file with a record for each slice of its descriptors."""
    plain = to_bytes(las)
    descriptors = plain[429 : 429 + 2 * 192]
    front = plain[:375] + b"".join(record(b"LASF_Spec", 4, descriptors[part]) for part in parts)
    struct.pack_into("<II", front, 96, len(front), len(parts))
    return front + plain[429 + 2 * 192 :]
