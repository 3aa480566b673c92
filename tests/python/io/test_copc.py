import io
import pickle
import struct

import numpy as np
import pytest

import pumice
from command import SMALL_MODEL, refuse, succeed

laspy = pytest.importorskip("laspy")
lazrs = pytest.importorskip("lazrs")
from las_files import copc, pdal, plain_las, read_with_pdal  # noqa: E402


def write_copc(path, count=3000, depth=2, **options):
    contents, las = copc(plain_las(count, **options), depth)
    path.write_bytes(contents)
    return las


def assert_is_copc_of(path, las):
    """Reads it in order, by its chunk table, and by its octree with laspy and with PDAL."""
    np.testing.assert_array_equal(laspy.read(path, laspy.LazBackend.LazrsParallel).xyz, las.xyz)
    inside = np.all((las.xyz > [10.0005, 20.0005, -1]) & (las.xyz < [30.0005, 50.0005, 64]), axis=1)
    expected = np.sort(las.gps_time[inside])
    with laspy.CopcReader.open(path) as reader:
        info = reader.copc_info
        assert (info.gps_min, info.gps_max) == (las.gps_time.min(), las.gps_time.max())
        assert len(reader.query()) == len(las.points)
        box = laspy.Bounds(np.array([10.001, 20.001]), np.array([30.0, 50.0]))
        np.testing.assert_array_equal(np.sort(reader.query(box).gps_time), expected)
    found = read_with_pdal(path, bounds="([10.0005, 30.0005], [20.0005, 50.0005])")
    np.testing.assert_array_equal(np.sort(found["GpsTime"]), expected)


@pytest.mark.parametrize("point_format", [6, 7, 8])
def test_copc_stays_copc_with_a_new_field(tmp_path, point_format):
    las = write_copc(tmp_path / "in.copc.laz", point_format=point_format, extras=[("old", "u2")])
    cloud = pickle.loads(pickle.dumps(pumice.read_cloud(tmp_path / "in.copc.laz")))
    assert cloud.format == f"COPC 1.4, point format {point_format}"
    cloud["new"] = cloud["z"] * 2
    pumice.write_cloud(tmp_path / "out.copc.laz", cloud)
    written = laspy.read(tmp_path / "out.copc.laz")
    np.testing.assert_array_equal(written["new"], las.z * 2)
    np.testing.assert_array_equal(written["old"], las["old"])
    assert_is_copc_of(tmp_path / "out.copc.laz", las)


def test_a_folder_run_names_copc_once(tmp_path):
    (tmp_path / "in").mkdir()
    las = write_copc(tmp_path / "in/tile.copc.laz")
    options = ["--format", "copc.laz", "--device", "cpu"]
    succeed("run", SMALL_MODEL, tmp_path / "in", "-o", tmp_path / "out", *options)
    assert [path.name for path in (tmp_path / "out").glob("*.laz")] == ["tile.copc.laz"]
    assert_is_copc_of(tmp_path / "out/tile.copc.laz", las)


def test_the_chunk_table_of_many_nodes_is_that_of_lazrs(tmp_path):
    write_copc(tmp_path / "in.copc.laz", 12_000, depth=4)
    succeed("convert", tmp_path / "in.copc.laz", tmp_path / "out.COPC.LAZ")
    contents = (tmp_path / "out.COPC.LAZ").read_bytes()
    with laspy.CopcReader.open(tmp_path / "out.COPC.LAZ") as reader:
        header, nodes = reader.header, reader.root_page.entries.values()
    chunks = [(n.point_count, n.byte_size) for n in sorted(nodes, key=lambda n: n.offset)][1:]
    assert len(chunks) > 2000
    expected = io.BytesIO()
    lazrs.write_chunk_table(expected, chunks, lazrs.LazVlr.new_for_compression(6, 0, True))
    (table,) = struct.unpack_from("<q", contents, header.offset_to_point_data)
    assert contents[table : header.start_of_first_evlr] == expected.getvalue()


def test_runs_keep_the_copc_that_pdal_wrote(tmp_path):
    (tmp_path / "in").mkdir()
    source = tmp_path / "in/tile.copc.laz"
    flat = plain_las(110_000)
    flat.Z //= 64
    flat.write(tmp_path / "plain.las")
    scales = [f"--writers.copc.scale_{axis}=0.001" for axis in "xyz"]
    pdal("translate", tmp_path / "plain.las", source, *scales)
    run = ["run", SMALL_MODEL, "--device", "cpu"]
    succeed(*run, source, "-o", tmp_path / "whole.copc.laz")
    succeed(*run, source.parent, "-o", tmp_path / "out", "--max-memory", "100MB")
    whole = (tmp_path / "whole.copc.laz").read_bytes()
    assert (tmp_path / "out/tile.copc.laz").read_bytes() == whole
    assert len(np.unique(laspy.read(io.BytesIO(whole))["predicted_class"])) > 1
    assert_is_copc_of(tmp_path / "whole.copc.laz", laspy.read(source))


@pytest.mark.parametrize("limit", [None, [], ["--max-memory", "200MB"]])
def test_the_name_is_refused_for_another_input(tmp_path, limit):
    source, output = tmp_path / "in.laz", tmp_path / "out.copc.laz"
    plain_las().write(source)
    run = ["run", SMALL_MODEL, source, "-o", output, "--device", "cpu", *(limit or [])]
    message = refuse(*(["convert", source, output] if limit is None else run))
    assert "only with the index of a COPC input" in message
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("rows", "shift", "reason"),
    [
        (slice(1, None), 0, "is for 3000 points, not 2999"),
        (slice(None, None, -1), 0, "moved or reordered"),
        (slice(None), 40, "moved or reordered"),
    ],
)
def test_the_name_is_refused_for_other_points(tmp_path, rows, shift, reason):
    write_copc(tmp_path / "in.copc.laz")
    cloud = pumice.read_cloud(tmp_path / "in.copc.laz")
    cloud.update({name: values[rows] for name, values in cloud.items()})
    cloud["z"][5] += shift
    with pytest.raises(OSError, match=reason):
        pumice.write_cloud(tmp_path / "out.copc.laz", cloud)
    assert not (tmp_path / "out.copc.laz").exists()


@pytest.mark.parametrize("name", ["out.laz", "out.ply"])
def test_another_name_leaves_the_index_out(tmp_path, name):
    write_copc(tmp_path / "in.copc.laz")
    with pytest.warns(UserWarning, match="left out the input's COPC index"):
        pumice.write_cloud(tmp_path / name, pumice.read_cloud(tmp_path / "in.copc.laz"))
    assert b"copc" not in (tmp_path / name).read_bytes()


@pytest.mark.parametrize("fault", ["root beyond the end", "page that names itself", "count"])
def test_a_wrong_index_is_left_out(tmp_path, fault):
    contents, las = copc(plain_las())
    root, size = struct.unpack_from("<QQ", contents, 469)
    first_page = struct.unpack_from("<Q", contents, 235)[0] + 60
    at, layout, *values = {
        "root beyond the end": (469, "<Q", 2**63),
        "page that names itself": (root + 48, "<Qi", root, size),
        "count": (first_page + 28, "<i", 1000),
    }[fault]
    struct.pack_into(layout, contents, at, *values)
    (tmp_path / "in.copc.laz").write_bytes(contents)
    with pytest.warns(UserWarning, match="COPC index, which does not match the points"):
        cloud = pumice.read_cloud(tmp_path / "in.copc.laz")
    np.testing.assert_array_equal(cloud.positions(), las.xyz)
    with pytest.raises(OSError, match="no such index"):
        pumice.write_cloud(tmp_path / "out.copc.laz", cloud)


def test_a_chunk_size_of_zero(tmp_path):
    contents, las = copc(plain_las())
    struct.pack_into("<I", contents, contents.index(b"laszip encoded") + 52 + 12, 0)
    (tmp_path / "in.copc.laz").write_bytes(contents)
    result = succeed("convert", tmp_path / "in.copc.laz", tmp_path / "out.copc.laz")
    assert "declares chunks of 0 points" in result.stderr
    assert_is_copc_of(tmp_path / "out.copc.laz", las)
