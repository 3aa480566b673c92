import struct

import numpy as np
import pytest
from clouds import assert_same, read_bytes

import pumice

HEADER = """# .PCD v0.7 - Point Cloud Data file format
# a note
VERSION 0.7
FIELDS x y z _ rgb moments
SIZE 4 4 8 1 4 2
TYPE F F F U F I
COUNT 1 1 1 3 1 2
WIDTH 2
HEIGHT 2
VIEWPOINT 1 2 3.5 1 0 0 0
POINTS 4
DATA """
FIELDS = [("x", "f4"), ("y", "f4"), ("z", "f8"), ("_", "u1", 3), ("rgb", "u4"), ("m", "i2", 2)]
POINTS = np.array([(i, -i, np.nan, 0, 0x102030 + i, (i, -7)) for i in range(4)], FIELDS)
EXPECTED = {
    **{axis: POINTS[axis] for axis in "xyz"},
    "red": np.full(4, 0x10, "u1"),
    "green": np.full(4, 0x20, "u1"),
    "blue": np.arange(0x30, 0x34, dtype="u1"),
    "moments_0": POINTS["m"][:, 0],
    "moments_1": POINTS["m"][:, 1],
}


def body(encoding):
    if encoding == "binary":
        return POINTS.tobytes() + bytes(100)
    if encoding == "ascii":
        colors = POINTS["rgb"].view("f4")
        return "".join(f"{i} {-i} nan 0 0 0 {colors[i]:.9g} {i} -7\n" for i in range(4)).encode()
    plain = b"".join(POINTS[name].tobytes() for name in POINTS.dtype.names if name != "_")
    # LZF, as runs of 8 literal bytes.
    packed = b"".join(b"\x07" + plain[at : at + 8] for at in range(0, len(plain), 8))
    return struct.pack("<II", len(packed), len(plain)) + packed


def file(encoding):
    return f"{HEADER}{encoding}\n".encode() + body(encoding)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_reads_padding_colour_and_arrays(tmp_path, encoding):
    assert_same(read_bytes(tmp_path, file(encoding)), EXPECTED)


def test_writes_the_grid_viewpoint_colour_and_arrays_back(tmp_path):
    pumice.write_cloud(tmp_path / "out.pcd", read_bytes(tmp_path, file("ascii")))
    header, data = (tmp_path / "out.pcd").read_bytes().split(b"binary\n")
    expected = HEADER.replace(" _", "").replace("8 1", "8").replace("U ", "").replace("1 3 ", "1 ")
    assert header.decode() == expected
    assert data == POINTS.view("u1").reshape(4, -1)[:, np.r_[:16, 19:27]].tobytes()


def test_other_formats_say_what_they_lose(tmp_path):
    with pytest.warns(UserWarning) as caught:
        pumice.write_cloud(tmp_path / "out.ply", read_bytes(tmp_path, file("ascii")))
    assert [str(w.message).split("input's ")[1] for w in caught] == ["grid of 2 x 2", "viewpoint"]


@pytest.mark.parametrize("encoding", ["ascii", "binary", "compressed"])
def test_every_opaque_colour_survives(tmp_path, encoding):
    cloud = {axis: np.zeros(256, "f4") for axis in "xyz"}
    cloud |= {name: np.arange(256, dtype="u1") for name in ["red", "green", "blue"]}
    cloud["alpha"] = np.full(256, 255, "u1")
    pumice.write_cloud(tmp_path / "out.pcd", cloud, encoding=encoding)
    assert b"FIELDS x y z rgba\n" in (tmp_path / "out.pcd").read_bytes()
    assert_same(pumice.read_cloud(tmp_path / "out.pcd"), cloud)


@pytest.mark.parametrize("names", ["rgb blue", "green rgb", "rgba alpha"])
def test_a_colour_stays_packed_beside_a_field_with_a_channels_name(tmp_path, names):
    cloud = {name: np.ones(2, "f4") for name in [*"xyz", *names.split()]}
    pumice.write_cloud(tmp_path / "out.pcd", cloud)
    assert_same(pumice.read_cloud(tmp_path / "out.pcd"), cloud)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("SIZE 4 4 8", "SIZE 4 8", "6 FIELDS, but 5 values for SIZE"),
        ("SIZE 4 4 8", "SIZE 4 4 3", "unknown TYPE 'F' of SIZE 3"),
        ("1 3 1 2", "1 3 1 99999999999", "4096 fields at most"),
        ("2\nVIEWPOINT 1 2 3.5 1 0 0 0\nPOINTS 4", "99999999999", "truncated"),
        ("1 -1 nan", "1 oops nan", "line 14: expected float32 for field 'y', but found 'oops'"),
    ],
)
def test_faults_are_named(tmp_path, old, new, reason):
    with pytest.raises(OSError, match=reason):
        read_bytes(tmp_path, file("ascii").decode().replace(old, new))
