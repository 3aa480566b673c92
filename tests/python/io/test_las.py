import datetime
import re
import struct
import warnings

import numpy as np
import pytest
from clouds import read_bytes, survey

import pumice
from command import SMALL_MODEL, succeed

laspy = pytest.importorskip("laspy")
lazrs = pytest.importorskip("lazrs")


def random_las(point_format, count=300, version=None, extras=True):
    """Every bit of every point is random, but for the scanner channel."""
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.scales, header.offsets = [0.01, 0.001, 0.25], [4500000, -20, 0.5]
    header.vlrs.append(laspy.VLR("someone", 7, "a note", b"payload"))
    if extras:
        header.add_extra_dim(laspy.ExtraBytesParams("pair", "2i2"))
        header.add_extra_dim(laspy.ExtraBytesParams("depth", "u2", scales=[0.1], offsets=[5]))
        header.add_extra_dim(laspy.ExtraBytesParams("stamp", "u8", description="in ns"))
    contents = np.random.default_rng(point_format).bytes(count * header.point_format.size)
    array = np.frombuffer(contents, header.point_format.dtype()).copy()
    las = laspy.LasData(header, laspy.PackedPointRecord(array, header.point_format))
    if header.version.minor >= 4:
        las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("someone", 8, "later", bytes(70000))])
    if point_format >= 6:
        las.scanner_channel[:] = 2
    if "wavepacket_offset" in array.dtype.names:
        las.wavepacket_offset = np.arange(count) * 256
    return las


def assert_fields_match(cloud, las):
    names = []
    for name in las.point_format.dimension_names:
        name = name.lower() if name in ("X", "Y", "Z") else name
        values = np.asarray(las[name])
        parts = [(name, values)] if values.ndim == 1 else enumerate(values.T)
        for part, column in parts:
            names.append(name if values.ndim == 1 else f"{name}_{part}")
            np.testing.assert_array_equal(cloud[names[-1]], column, err_msg=name)
    assert list(cloud) == names


def records(las):
    every = [*las.vlrs, *(las.evlrs or [])]
    kept = [record for record in every if record.user_id not in ("copc", "laszip encoded")]
    return [(r.user_id, r.record_id, r.description, r.record_data_bytes()) for r in kept]


def assert_same_file(written, las):
    assert written.points.array.tobytes() == las.points.array.tobytes()
    assert records(written) == records(las)
    for name in ["version", "uuid", "creation_date", "file_source_id", "extra_vlr_bytes"]:
        assert getattr(written.header, name) == getattr(las.header, name)
    assert written.header.global_encoding.value == las.header.global_encoding.value
    np.testing.assert_array_equal(written.xyz, las.xyz)
    if len(las.points):
        np.testing.assert_array_equal(written.header.mins, las.xyz.min(0))
        np.testing.assert_array_equal(written.header.maxs, las.xyz.max(0))
    returns = 15 if las.header.version.minor >= 4 else 5
    counts = np.bincount(np.asarray(las.return_number), minlength=16)[1:]
    assert list(written.header.number_of_points_by_return[:returns]) == list(counts[:returns])


@pytest.mark.parametrize("point_format", range(11))
@pytest.mark.parametrize(("source", "target"), [("las", "laz"), ("laz", "las")])
def test_every_point_format_keeps_every_bit(tmp_path, point_format, source, target):
    random_las(point_format).write(tmp_path / f"in.{source}")
    las = laspy.read(tmp_path / f"in.{source}")
    cloud = pumice.read_cloud(tmp_path / f"in.{source}")
    assert_fields_match(cloud, las)
    pumice.write_cloud(tmp_path / f"out.{target}", cloud)
    written = laspy.read(tmp_path / f"out.{target}")
    assert written.header.are_points_compressed == (target == "laz")
    assert_same_file(written, las)


@pytest.mark.parametrize("point_format", [1, 7])
@pytest.mark.parametrize("count", [0, 50_000, 120_001])
def test_chunks_are_read_in_parallel(tmp_path, point_format, count):
    las = random_las(point_format, count, extras=False)
    if point_format >= 6:
        las.scanner_channel = np.arange(count) // 3 % 4
    las.write(tmp_path / "in.laz")
    cloud = pumice.read_cloud(tmp_path / "in.laz")
    assert_fields_match(cloud, las)
    pumice.write_cloud(tmp_path / "out.laz", cloud)
    assert laspy.read(tmp_path / "out.laz").points.array.tobytes() == las.points.array.tobytes()


@pytest.mark.parametrize("point_format", [1, 6])
def test_chunks_of_varying_size_with_their_table_named_last(tmp_path, point_format):
    las = random_las(point_format, 40_000, extras=False)
    las.evlrs = None
    las.write(tmp_path / "fixed.laz")
    fixed = (tmp_path / "fixed.laz").read_bytes()
    start, record = (
        int.from_bytes(fixed[96:100], "little"),
        lazrs.LazVlr.new_for_compression(point_format, 0, True),
    )
    with (tmp_path / "in.laz").open("w+b") as file:
        file.write(fixed[: start - len(record.record_data())] + record.record_data())
        compressor = lazrs.LasZipCompressor(file, record)
        compressor.compress_chunks(
            [a.tobytes() for a in np.split(las.points.array, [7, 15_000, 33_333])]
        )
        compressor.done()
    whole = (tmp_path / "in.laz").read_bytes()
    streamed = whole[:start] + b"\xff" * 8 + whole[start + 8 :] + whole[start : start + 8]
    for contents in [whole, streamed]:
        assert_fields_match(read_bytes(tmp_path, contents), las)


def test_real_files_keep_every_bit(test_data, tmp_path):
    warnings.filterwarnings("ignore", ".*COPC index")
    paths = sorted((test_data / "formats/las").glob("*.la?"))
    assert paths
    for path in paths:
        cloud, las = pumice.read_cloud(path), laspy.read(path)
        assert_fields_match(cloud, las)
        for name in ["out.las", "out.laz"]:
            pumice.write_cloud(tmp_path / name, cloud)
            assert_same_file(laspy.read(tmp_path / name), las)


@pytest.mark.parametrize("name", ["out.las", "out.laz"])
def test_another_cloud_keeps_its_fields(tmp_path, name):
    cloud = survey() | {"GpsTime": np.arange(40) / 3, "Classification": np.arange(40) * 6}
    pumice.write_cloud(tmp_path / name, cloud)
    las = laspy.read(tmp_path / name)
    assert (str(las.header.version), list(las.header.scales)) == ("1.4", [0.001] * 3)
    renamed = {"GpsTime": "gps_time", "Classification": "classification"}
    for field, values in cloud.items():
        tolerance = 1e-9 if field in ("x", "y", "z") else 0
        np.testing.assert_allclose(las[renamed.get(field, field)], values, 0, tolerance)


def test_what_las_cannot_hold_is_said(tmp_path):
    cloud = {"x": [1 / 3, np.nan, 9000], "y": [1e-7, 0, 0], "z": np.float32([0.1, 0, 7.25])}
    cloud |= {name: np.uint8([255, 0, 1]) for name in ["red", "green", "blue"]}
    cloud |= {"intensity": np.float32([0.3, 0, 1]), "classification": [-1, 0, 2]}
    with pytest.warns(UserWarning) as caught:
        pumice.write_cloud(tmp_path / "out.las", cloud)
    said = "\n".join(str(warning.message) for warning in caught)
    assert "marked 1 point(s) as withheld" in said
    assert ("rounded 'x' to steps of 1e-05" in said, said.count("rounded")) == (True, 1)
    assert "scaled 'intensity', 'red', 'green', 'blue'" in said
    las = laspy.read(tmp_path / "out.las")
    expected = [[0.33333, 1e-7, 0.1], [0.33333, 0, 0], [9000, 0, 7.25]]
    np.testing.assert_allclose(las.xyz, expected, 1e-9, 1e-15)
    assert list(las.withheld) == [0, 1, 0]
    assert (list(las.red), list(las.intensity)) == ([65535, 0, 257], [19661, 0, 65535])
    assert list(las.original_intensity) == [np.float32(0.3), 0, 1]
    assert list(las.original_classification) == [-1, 0, 2]


def test_an_edited_cloud(tmp_path):
    random_las(3).write(tmp_path / "in.las")
    cloud = pumice.read_cloud(tmp_path / "in.las")
    cloud.update({name: values[:5] for name, values in cloud.items()})
    cloud["x"], cloud["depth"], cloud["new"] = np.arange(5) + 1e9, np.full(5, 0.123), np.arange(5)
    del cloud["stamp"]
    with pytest.warns(UserWarning, match="changed the scale and offset of 'x'"):
        pumice.write_cloud(tmp_path / "out.laz", cloud)
    las = laspy.read(tmp_path / "out.laz")
    assert_fields_match(cloud, las)
    assert (las.point_format.id, las.vlrs[0].record_data) == (3, b"payload")


def test_no_byte_before_the_compressed_points_causes_a_crash(tmp_path):
    warnings.simplefilter("ignore", UserWarning)
    random_las(7, count=3, extras=False).write(tmp_path / "in.laz")
    whole, messages = (tmp_path / "in.laz").read_bytes(), set()
    for position in range(94, int.from_bytes(whole[96:100], "little") + 8):
        try:
            read_bytes(tmp_path, whole[:position] + b"\x09" + whole[position + 1 :])
        except OSError as error:
            messages.add(str(error).split(": ", 1)[1])
    assert "it is damaged: its LASzip record does not match its point format" in messages
    assert "its LASzip record asks for the unknown version 9" in messages


def geo_keys(*pairs):
    keys = b"".join(struct.pack("<4H", key, 0, 1, value) for key, value in pairs)
    return 34735, struct.pack("<4H", 1, 1, 0, len(pairs)) + keys


GEOGRAPHIC = 'GEOGCS["WGS 84",DATUM["a]b"],UNIT["degree",0.017]]'
PROJECTED = f'PROJCS["P",{GEOGRAPHIC},UNIT["metre",1]]'


@pytest.mark.parametrize(
    ("record", "units", "warning"),
    [
        ((2112, PROJECTED), ("metre", None), None),
        ((2112, GEOGRAPHIC), ("degree", None), "are in degrees"),
        ((2112, PROJECTED.replace("metre", "US survey foot")), ("foot", None), "are in feet"),
        (
            (2112, f'COMPD_CS["C",{PROJECTED},VERT_CS["V",UNIT["foot",0.3048]]]'),
            ("metre", "foot"),
            "z is in feet",
        ),
        (
            (
                2112,
                'PROJCRS["P",CONVERSION["C",LENGTHUNIT["metre",1]],AXIS["E",LENGTHUNIT["foot"]]]',
            ),
            ("foot", None),
            "are in feet",
        ),
        (geo_keys((1024, 1), (3076, 9003), (4099, 9001)), ("foot", "metre"), "are in feet"),
        (geo_keys((1024, 2), (2048, 4326)), ("degree", None), "are in degrees"),
    ],
)
def test_units(tmp_path, record, units, warning):
    las, (number, payload) = random_las(0, extras=False), record
    payload = payload.encode() + b"\0" if number == 2112 else payload
    las.vlrs[:] = [laspy.VLR("LASF_Projection", number, "", payload)]
    las.write(tmp_path / "in.las")
    cloud = pumice.read_cloud(tmp_path / "in.las")
    assert (cloud.horizontal_unit, cloud.vertical_unit) == units
    assert [warning in line for line in cloud.unit_warnings()] == [True] * bool(warning)
    with pytest.warns(UserWarning, match="left out the input's coordinate system"):
        pumice.write_cloud(tmp_path / "out.ply", cloud)


@pytest.mark.parametrize(("name", "cut"), [("in.las", 1), ("in.laz", 0)])
@pytest.mark.parametrize("claimed", [400, 60_000, 2**32 - 1])
def test_a_header_that_claims_too_many_points(tmp_path, name, cut, claimed):
    random_las(1).write(tmp_path / name)
    contents = bytearray((tmp_path / name).read_bytes()[: -cut or None])
    contents[107:111] = struct.pack("<I", claimed)
    with pytest.raises(OSError, match="truncated"):
        read_bytes(tmp_path, contents)


@pytest.mark.parametrize("name", ["in.las", "in.laz"])
@pytest.mark.parametrize(
    ("point_format", "claimed"), [(1, 0), (1, 7), (1, 50_000), (6, 0), (6, 50_000), (6, 50_299)]
)
def test_a_header_that_claims_too_few_points(tmp_path, name, point_format, claimed):
    las = random_las(point_format, 50_300, extras=False)
    las.write(tmp_path / name)
    contents = bytearray((tmp_path / name).read_bytes())
    struct.pack_into("<I", contents, 107 if point_format < 6 else 247, claimed)
    with pytest.warns(UserWarning, match="did not read the file's .* after the declared"):
        cloud = read_bytes(tmp_path, contents)
    np.testing.assert_array_equal(cloud["x"], las.x[:claimed])


@pytest.mark.parametrize("point_format", range(11))
def test_an_empty_laz_file_omits_nothing(tmp_path, point_format):
    random_las(point_format, 0).write(tmp_path / "in.laz")
    pumice.write_cloud(tmp_path / "out.laz", pumice.read_cloud(tmp_path / "in.laz"))
    for name in ["in.laz", "out.laz"]:
        assert pumice.read_cloud(tmp_path / name).omitted == []


@pytest.mark.parametrize("point_format", [6, 7, 10])
def test_a_chunk_that_claims_too_much(tmp_path, point_format):
    las = random_las(point_format, count=3)
    las.write(tmp_path / "in.laz")
    whole = (tmp_path / "in.laz").read_bytes()
    count = int.from_bytes(whole[96:100], "little") + 8 + las.point_format.size
    layers = {6: 9, 7: 10, 10: 12}[point_format] + las.point_format.num_extra_bytes
    for at in range(count, count + 4 * (1 + layers), 4):
        with pytest.raises(OSError, match="truncated or damaged at point 0"):
            read_bytes(tmp_path, whole[:at] + b"\xff" * 4 + whole[at + 4 :])


def test_another_format_cannot_mark_standard_gps_time(tmp_path):
    las = laspy.create(point_format=1)
    las.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    las.write(tmp_path / "in.las")
    with pytest.warns(UserWarning, match="GPS times are standard time"):
        pumice.write_cloud(tmp_path / "out.ply", pumice.read_cloud(tmp_path / "in.las"))


@pytest.mark.parametrize("point_format", [6, 8])
@pytest.mark.parametrize(("source", "target"), [("las", "laz"), ("laz", "las")])
def test_las_1_5(tmp_path, point_format, source, target):
    las = random_las(point_format, version="1.5")
    las.gps_time = np.arange(300.0) + 17
    las.header.gps_time_offset = 1400
    las.write(tmp_path / f"in.{source}")
    las, cloud = laspy.read(tmp_path / f"in.{source}"), pumice.read_cloud(tmp_path / f"in.{source}")
    assert_fields_match(cloud, las)
    assert cloud.format == f"{source.upper()} 1.5, point format {point_format}"
    pumice.write_cloud(tmp_path / f"out.{target}", cloud)
    assert_same_file(laspy.read(tmp_path / f"out.{target}"), las)
    cloud.update({name: values[10:20] for name, values in cloud.items()})
    pumice.write_cloud(tmp_path / f"out.{target}", cloud)
    header = laspy.read(tmp_path / f"out.{target}").header
    assert (header.min_gps_time, header.max_gps_time, header.gps_time_offset) == (27, 36, 1400)


def write_scaled_field(path, dtype, scale, offset):
    """Returns its stored values, which are random bits."""
    header, width = laspy.LasHeader(point_format=6), 3 if dtype[0] == "3" else 1
    scaling = {"scales": [scale] * width, "offsets": [offset] * width}
    header.add_extra_dim(laspy.ExtraBytesParams("value", dtype, **scaling))
    contents = np.random.default_rng(0).bytes(2000 * header.point_format.size)
    array = np.frombuffer(contents, header.point_format.dtype()).copy()
    with np.errstate(all="ignore"):
        laspy.LasData(header, laspy.PackedPointRecord(array, header.point_format)).write(path)
    return array["value"]


@pytest.mark.parametrize("dtype", ["i2", "u4", "u8", "i8", "3i8", "f4", "f8"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (0.3, -7.1), (1e-9, 1.7e9), (1, 2)])
def test_scaled_extra_bytes_keep_every_bit(tmp_path, dtype, scale, offset):
    stored = write_scaled_field(tmp_path / "in.las", dtype, scale, offset)
    cloud = pumice.read_cloud(tmp_path / "in.las")
    cloud.update({name: values[::-2] for name, values in cloud.items()})
    pumice.write_cloud(tmp_path / "out.las", cloud)
    written = laspy.read(tmp_path / "out.las")
    assert list(written.point_format.extra_dimension_names) == ["value"]
    assert written.points.array["value"].tobytes() == stored[::-2].tobytes()


def test_scaled_extra_bytes_keep_every_bit_in_a_run_in_pieces(tmp_path):
    stored = write_scaled_field(tmp_path / "in.las", "u8", 1e-9, 0)
    options = ["--device", "cpu", "--max-memory", "200MB"]
    succeed("run", SMALL_MODEL, tmp_path / "in.las", "-o", tmp_path / "out.las", *options)
    np.testing.assert_array_equal(laspy.read(tmp_path / "out.las").points.array["value"], stored)


def test_an_edit_to_a_scaled_field_outranks_its_stored_value(tmp_path):
    stored = write_scaled_field(tmp_path / "in.las", "u8", 0.5, 10)
    cloud = pumice.read_cloud(tmp_path / "in.las")
    np.testing.assert_array_equal(cloud["value_stored"], stored, strict=True)
    cloud["value"][3], stored[3] = 14, 8
    pumice.write_cloud(tmp_path / "out.las", cloud)
    np.testing.assert_array_equal(laspy.read(tmp_path / "out.las").points.array["value"], stored)


@pytest.mark.parametrize("name", ["intensity", "reflectance", "green"])
@pytest.mark.parametrize(
    ("values", "stored", "warning"),
    [
        (np.uint16([0, 1, 200]), [0, 1, 200], None),
        (np.float32([0, 0, 0]), [0, 0, 0], None),
        (np.int32([0, 0, 0]), [0, 0, 0], None),
        (np.uint8([0, 1, 200]), [0, 257, 51400], "scaled '{}'"),
        (np.float32([0, 1, 1]), [0, 65535, 65535], "scaled '{}'"),
        (np.float32([0, 1, 200]), [0, 1, 200], "'{}', which is float32.*divide it by 65535"),
        (np.int32([0, 1, 200]), [0, 1, 200], "'{}', which is int32.*divide it by 65535"),
        (np.float64([0, -1.5, 200]), [0, 0, 0], "'{}', which is float64.*will see zeros"),
    ],
)
def test_a_model_sees_the_same_brightness_or_it_is_said(tmp_path, name, values, stored, warning):
    cloud = dict.fromkeys(["x", "y", "z", "red", "blue"], np.uint16([1, 2, 3])) | {name: values}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pumice.write_cloud(tmp_path / "out.las", cloud)
    said = "\n".join(str(warning.message) for warning in caught)
    assert re.search(warning.format(name), said) if warning else not said
    assert (
        list(laspy.read(tmp_path / "out.las")[name.replace("reflectance", "intensity")]) == stored
    )


def test_a_new_file_has_its_creation_date(tmp_path, monkeypatch):
    def created(cloud):
        pumice.write_cloud(tmp_path / "out.las", cloud)
        return laspy.read(tmp_path / "out.las").header.creation_date

    monkeypatch.delenv("SOURCE_DATE_EPOCH", raising=False)
    before = datetime.datetime.now(datetime.timezone.utc).date()
    assert before <= created(survey()) <= datetime.datetime.now(datetime.timezone.utc).date()
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1735689599")
    assert created(survey()) == datetime.date(2024, 12, 31)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "yesterday")
    assert created(pumice.read_cloud(tmp_path / "out.las")) == datetime.date(2024, 12, 31)
    with pytest.raises(ValueError, match="SOURCE_DATE_EPOCH is 'yesterday'"):
        created(survey())
