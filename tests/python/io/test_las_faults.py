"""LAS and LAZ files whose points are whole, though something else in them is wrong."""

import io
import struct

import numpy as np
import pytest
from clouds import read_bytes

import pumice
from command import SMALL_MODEL, succeed

laspy = pytest.importorskip("laspy")
lazrs = pytest.importorskip("lazrs")
from las_files import plain_las, read_with_pdal, to_bytes, with_descriptions  # noqa: E402


def with_records(point_format=6, count=300):
    las = plain_las(count, point_format)
    las.vlrs.append(laspy.VLR("someone", 7, "", b"before"))
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("someone", 8, "", b"after")])
    return las


def change(contents, at, layout, new):
    struct.pack_into(layout, contents, at, new(struct.unpack_from(layout, contents, at)[0]))


def assert_is_repaired(folder, contents, las, warning):
    with pytest.warns(UserWarning, match=warning):
        cloud = read_bytes(folder, contents)
    pumice.write_cloud(folder / "out.las", cloud)
    assert (folder / "out.las").read_bytes()[90:] == to_bytes(las)[90:]


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize(
    ("at", "layout", "new", "warning"),
    [
        (94, "<H", lambda _: 60_000, "its own size as 60000"),
        (94, "<H", lambda size: size + 10, "its own size as 385"),
        (96, "<I", lambda offset: offset - 3, "puts the points at byte"),
        (96, "<I", lambda _: 0, "puts the points at byte 0"),
        (100, "<I", lambda count: count + 1, r"declares \d variable-length"),
        (100, "<I", lambda _: 2**32 - 1, "declares 4294967295 variable-length"),
        (100, "<I", lambda _: 0, "declares 0 variable-length"),
        (107, "<I", lambda _: 7, "both 300 and 7 points"),
        (235, "<Q", lambda _: 0, "extended records at byte 0"),
        (235, "<Q", lambda offset: offset - 90, "extended records at byte"),
        (235, "<Q", lambda _: 2**63, "extended records at byte"),
        (243, "<I", lambda _: 2, "declares 2 extended"),
        (243, "<I", lambda _: 0, "declares 0 extended"),
        (-45, "<Q", lambda _: 2**64 - 1, "last extended record is shorter"),
    ],
)
def test_a_wrong_header(tmp_path, compress, at, layout, new, warning):
    las = with_records()
    contents = to_bytes(las, compress)
    change(contents, at, layout, new)
    assert_is_repaired(tmp_path, contents, las, warning)


def test_a_record_that_reaches_into_the_points(tmp_path):
    las = with_records()
    contents = to_bytes(las)
    change(contents, 375 + 20, "<H", lambda _: 500)
    assert_is_repaired(tmp_path, contents, las, "last variable-length record is shorter")


@pytest.mark.parametrize("compress", [False, True])
def test_extended_records_that_are_not_there(tmp_path, compress):
    contents = to_bytes(with_records(), compress)[:-65]
    assert_is_repaired(tmp_path, contents, plain_with_one_record(), "declares 1 extended")


def plain_with_one_record():
    las = with_records()
    las.evlrs.clear()
    return las


@pytest.mark.parametrize("claimed", [301, 2**63])
@pytest.mark.parametrize("make", [plain_las, with_records])
def test_too_many_points_are_declared(tmp_path, make, claimed):
    contents = to_bytes(make())
    change(contents, 247, "<Q", lambda _: claimed)
    assert_is_repaired(tmp_path, contents, make(), "points, but the file holds 300")


@pytest.mark.parametrize("cut", [1, 30, 3000])
def test_a_file_that_lost_points_is_refused(tmp_path, cut):
    with pytest.raises(OSError, match="truncated: the header declares 300 points"):
        read_bytes(tmp_path, to_bytes(plain_las())[:-cut])


def break_chunks(contents, fault):
    (start,) = struct.unpack_from("<I", contents, 96)
    (table,) = struct.unpack_from("<q", contents, start)
    size = contents.index(b"laszip encoded") + 52 + 12
    if fault == "no table":
        return contents[:table]
    at, layout, value = {
        "size 0": (size, "<I", 0),
        "small size": (size, "<I", 1000),
        "large size": (size, "<I", 10**6),
        "position 0": (start, "<q", 0),
        "position -1": (start, "<q", -1),
        "early position": (start, "<q", table - 1000),
        "version": (table, "<I", 5),
        "no chunks": (table + 4, "<I", 0),
        "few chunks": (table + 4, "<I", 1),
        "sizes": (table + 9, "<B", contents[table + 9] ^ 1),
    }[fault]
    struct.pack_into(layout, contents, at, value)
    return contents


CHUNK_FAULTS = [
    *["size 0", "small size", "large size", "position 0", "position -1", "early position"],
    *["version", "no chunks", "few chunks", "sizes", "no table"],
]


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("fault", CHUNK_FAULTS)
def test_wrong_chunks(tmp_path, point_format, fault):
    las = plain_las(50_300, point_format, "1.2" if point_format < 6 else "1.4")
    contents = break_chunks(to_bytes(las, compress=True), fault)
    assert_is_repaired(tmp_path, contents, las, "chunks")


@pytest.mark.parametrize("fault", ["fourth size", "chunk size"])
def test_chunks_that_prove_wrong_in_a_run_in_pieces(tmp_path, fault):
    las = plain_las(260_000, 1, "1.2")
    las.X, las.Y, las.Z = las.X // 32, las.Y // 32, las.Z // 32
    contents = to_bytes(las, compress=True)
    if fault == "chunk size":
        change(contents, contents.index(b"laszip encoded") + 52 + 12, "<I", lambda _: 51_900)
    else:
        (start,) = struct.unpack_from("<I", contents, 96)
        laz, stream = lazrs.LazVlr.new_for_compression(1, 0), io.BytesIO(contents)
        stream.seek(start)
        chunks = lazrs.read_chunk_table(stream, laz)
        chunks[3] = (chunks[3][0], chunks[3][1] + 1)
        stream.seek(struct.unpack_from("<q", contents, start)[0])
        lazrs.write_chunk_table(stream, chunks, laz)
        contents = stream.getvalue()
    (tmp_path / "in.laz").write_bytes(contents)
    options = ["--device", "cpu", "--max-memory", "150MB"]
    result = succeed("run", SMALL_MODEL, tmp_path / "in.laz", "-o", tmp_path / "out.las", *options)
    assert "without the table" in result.stderr
    np.testing.assert_array_equal(laspy.read(tmp_path / "out.las").xyz, las.xyz)


def test_damaged_points_are_not_taken_for_a_wrong_table(tmp_path):
    contents = to_bytes(plain_las(50_300, 1, "1.2"), compress=True)
    contents[20_000:20_010] = bytes(10)
    with pytest.raises(OSError, match="truncated or damaged"):
        read_bytes(tmp_path, contents)


EXTRAS = [("strength", "u2"), ("confidence", "u1")]


@pytest.mark.parametrize("name", ["out.las", "out.laz"])
@pytest.mark.parametrize(
    ("parts", "warning"),
    [
        ([slice(192), slice(192, None)], ""),
        ([slice(None), slice(None)], "describes 6 extra bytes, but its points have 3"),
        ([slice(192), slice(None)], "describes 5 extra bytes, but its points have 3"),
        ([slice(200), slice(192, None)], "cut short"),
    ],
)
def test_several_records_of_extra_bytes(tmp_path, parts, warning, name):
    las = plain_las(extras=EXTRAS)
    (tmp_path / "in.las").write_bytes(with_descriptions(las, *parts))
    said = succeed("convert", tmp_path / "in.las", tmp_path / name).stderr
    assert warning in said if warning else not said
    assert laspy.read(tmp_path / name).points.array.tobytes() == las.points.array.tobytes()
    for written in laspy.read(tmp_path / name), read_with_pdal(tmp_path / name):
        for field, _ in EXTRAS:
            np.testing.assert_array_equal(written[field], las[field])


def test_an_extra_field_of_an_unknown_type(tmp_path):
    las = plain_las(extras=EXTRAS)
    contents = to_bytes(las)
    contents[429 + 192 + 2] = 31
    with pytest.warns(UserWarning, match="unknown type"):
        cloud = read_bytes(tmp_path, contents)
    np.testing.assert_array_equal(cloud["strength"], las["strength"])
    np.testing.assert_array_equal(cloud["extra_byte_0"], las["confidence"])


def test_two_extra_fields_of_one_name(tmp_path):
    las = plain_las(extras=[("first", "u2"), ("other", "u1")])
    cloud = read_bytes(tmp_path, to_bytes(las).replace(b"other", b"first"))
    pumice.write_cloud(tmp_path / "out.las", cloud)
    written = laspy.read(tmp_path / "out.las")
    assert list(written.point_format.extra_dimension_names) == list(cloud)[-2:]
    np.testing.assert_array_equal(written[list(cloud)[-1]], las["other"])
