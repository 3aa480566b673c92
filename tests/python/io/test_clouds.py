"""What holds for every format."""

import csv
import pickle
import warnings

import numpy as np
import pytest
from clouds import as_records, assert_same, read_bytes, survey

import pumice

EXACT = [
    ("ply", "binary"),
    ("ply", "ascii"),
    ("ply", "big_endian"),
    ("pcd", "binary"),
    ("pcd", "ascii"),
    ("pcd", "compressed"),
    ("npy", "binary"),
]
TEXT = [("csv", "binary"), ("xyz", "binary")]
LAS = [("las", "binary"), ("laz", "binary")]


@pytest.mark.parametrize(("extension", "encoding"), EXACT + TEXT)
@pytest.mark.parametrize("count", [0, 1, 9000])
def test_values_return_exactly_whatever_the_name(tmp_path, extension, encoding, count):
    cloud = survey(count)
    cloud["y"][::7] = np.nan
    cloud["as_f4"][::5] = -np.inf
    path = tmp_path / f"cloud.{extension.upper()}"
    pumice.write_cloud(path, cloud, encoding=encoding)
    misnamed = read_bytes(tmp_path, path.read_bytes(), "cloud.bin")
    assert_same(misnamed, cloud, strict=(extension, encoding) in EXACT)


@pytest.mark.parametrize(("extension", "encoding"), EXACT + LAS)
def test_a_truncated_file_is_refused(tmp_path, extension, encoding):
    pumice.write_cloud(tmp_path / f"whole.{extension}", survey(5), encoding=encoding)
    whole = (tmp_path / f"whole.{extension}").read_bytes()
    # The last number of a text file may be cut without a trace.
    spare = 26 if encoding == "ascii" else 0
    if extension == "laz":
        # The points are whole without the chunk table, whose position precedes them.
        start = int.from_bytes(whole[96:100], "little")
        spare = len(whole) - int.from_bytes(whole[start : start + 8], "little")
    for size in range(0, len(whole) - spare, 3):
        with pytest.raises(OSError, match=rf"^cannot read '.*cut\.{extension}': [^\n]+$"):
            read_bytes(tmp_path, whole[:size], f"cut.{extension}")


@pytest.mark.parametrize(("extension", "encoding"), EXACT + TEXT + LAS + [("npz", None)])
def test_a_damaged_file_is_refused_or_can_be_written_again(tmp_path, extension, encoding):
    path = tmp_path / f"whole.{extension}"
    if encoding:
        pumice.write_cloud(path, survey(8), encoding=encoding)
    else:
        np.savez_compressed(path, **survey(8))
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    warnings.simplefilter("ignore")
    for _ in range(300):
        damaged = bytearray(whole)
        for position in random.integers(len(whole), size=3):
            damaged[position] = random.choice(list(b'019- ,"\n\x00\x7f\xff'))
        try:
            cloud = read_bytes(tmp_path, damaged)
        except OSError as error:
            assert "\n" not in str(error)
            refused += 1
        else:
            pumice.write_cloud("/dev/null", cloud)
    assert refused > 5


@pytest.mark.parametrize("extension", ["ply", "pcd", "csv", "xyz", "las", "npy"])
def test_names_and_comments_stay_text(tmp_path, extension):
    names = ["a b", "a_b", "end_header", "x\nDATA ascii", "=1+1", 'q",=A1', "_", "7", "é" * 40]
    cloud = pumice.PointCloud(np.eye(3))
    cloud.update({name: np.arange(3.0) + index for index, name in enumerate(names)})
    cloud.comments.append("one\nend_header\nelement vertex 9")
    with pytest.warns(UserWarning):
        pumice.write_cloud(tmp_path / f"cloud.{extension}", cloud)
    back = pumice.read_cloud(tmp_path / f"cloud.{extension}")
    np.testing.assert_array_equal(back.positions(), np.eye(3))
    np.testing.assert_array_equal(list(back.values())[-len(names) :], [cloud[n] for n in names])
    if extension == "csv":
        header = next(csv.reader((tmp_path / "cloud.csv").read_text("utf-8").splitlines()))
        assert len(header) == len(cloud)
        assert not any(cell[0] in "=+-@" for cell in header)


def test_kinds_of_input(tmp_path):
    cloud = survey()
    for points in [as_records(cloud), pumice.PointCloud(cloud), cloud]:
        pumice.write_cloud(tmp_path / "cloud.npy", points)
        np.testing.assert_array_equal(np.load(tmp_path / "cloud.npy"), as_records(cloud))
    assert list(pumice.PointCloud(np.zeros((2, 5)))) == ["x", "y", "z", "intensity", "column_4"]
    assert_same(pickle.loads(pickle.dumps(dict(pumice.read_cloud(tmp_path / "cloud.npy")))), cloud)
    with pytest.raises(ValueError, match="no field 'z'; its fields are 'x', 'y'"):
        pumice.write_cloud(tmp_path / "out.ply", {"x": [1], "y": [2]})
    with pytest.raises(ValueError, match="one value for each point"):
        pumice.write_cloud(tmp_path / "out.ply", {"x": [1], "y": [2], "z": [3, 4]})
    with pytest.raises(OSError, match=r"only for \.pcd"):
        pumice.write_cloud(tmp_path / "out.ply", cloud, encoding="compressed")
    assert not (tmp_path / "out.ply").exists()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    path, random = tmp_path / "cloud.npz", np.random.default_rng(0)
    colors, points, labels = random.random((9, 3)), random.random((9, 3)), np.arange(9)
    save(path, colors=colors, points=points, labels=labels, pose=np.eye(4), settings={"a": 1})
    cloud = pumice.read_cloud(path)
    names = ["x", "y", "z", "red", "green", "blue", "labels"]
    assert_same(cloud, dict(zip(names, [*points.T, *colors.T, labels], strict=True)))
    assert cloud.omitted == ["array 'pose'", "array 'settings'"]
    save(path, **survey())
    assert_same(pumice.read_cloud(path), survey())
    save(path, points, colors)
    with pytest.raises(OSError, match="cannot tell which of its arrays.*'arr_0', 'arr_1'"):
        pumice.read_cloud(path)


def test_raw_scans_are_told_apart_by_content(tmp_path):
    random = np.random.default_rng(0)
    scan = np.column_stack([random.normal(0, 9, (64, 4)), np.arange(64) % 32]).astype("f4")
    assert list(read_bytes(tmp_path, scan.tobytes(), "a.bin"))[3:] == ["intensity", "ring"]
    cloud = read_bytes(tmp_path, scan.tobytes(), "a.bin", columns=["_", "_", "z", "y", "x"])
    np.testing.assert_array_equal(cloud.positions(), scan[:, :1:-1])
    with pytest.raises(OSError, match="does not hold float32"):
        read_bytes(tmp_path, random.bytes(1600), "a.bin")


def test_degrees_are_noticed_without_a_coordinate_system():
    unit = np.random.default_rng(0).random((100, 3))
    degrees = pumice.PointCloud(unit * [0.01, 0.01, 30] + [-94.6, 31.0, 40])
    assert "look like degrees" in degrees.unit_warnings()[0]
    assert pumice.PointCloud(unit * [0.3, 0.3, 20] + [12, 31, 0]).unit_warnings() == []


@pytest.mark.parametrize("folder", ["formats", "scans", "labelled"])
def test_real_files(test_data, tmp_path, folder):
    warnings.simplefilter("ignore")
    with (test_data / folder / "expected.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows
    for row in rows:
        if not row["finite_points"]:
            with pytest.raises(OSError, match="no field 'x'"):
                pumice.read_cloud(test_data / folder / row["file"])
            continue
        cloud = pumice.read_cloud(test_data / folder / row["file"])
        finite = cloud.positions()[np.isfinite(cloud.positions()).all(1)]
        assert (cloud.size, len(finite)) == (int(row["points"]), int(row["finite_points"])), row
        for end, find in [("min", np.min), ("max", np.max)] if len(finite) else []:
            expected = [float(row[f"{end}_{axis}"]) for axis in "xyz"]
            np.testing.assert_allclose(find(finite, 0), expected, 1e-11, err_msg=row["file"])
        pumice.write_cloud(tmp_path / "copy.npy", cloud)
        assert_same(pumice.read_cloud(tmp_path / "copy.npy"), cloud)


@pytest.mark.parametrize("name", ["in.las", "in.ply", "in.pcd"])
def test_a_pickled_cloud_writes_the_same_file(tmp_path, name):
    path = tmp_path / name
    pumice.write_cloud(tmp_path / "in.las", {"x": [1e6, 1e6 + 0.1234], "y": [2, 3], "z": [4, 5]})
    (tmp_path / "in.ply").write_text(
        "ply\nformat ascii 1.0\ncomment a note\nelement vertex 1\nproperty int x\nproperty int y\n"
        "property int z\nelement face 1\nproperty list uchar int corners\nend_header\n"
        "1 2 3\n2 0 0\n"
    )
    (tmp_path / "in.pcd").write_text(
        "FIELDS x y z n\nCOUNT 1 1 1 2\nWIDTH 1\nHEIGHT 2\nDATA ascii\n1 2 3 4 5\n6 7 8 9 0\n"
    )
    cloud = pumice.read_cloud(path)
    pumice.write_cloud(path, cloud)
    pickled = pickle.dumps(cloud)
    restored = pickle.loads(pickled)
    pumice.write_cloud(path.with_stem("out"), restored)
    assert path.with_stem("out").read_bytes() == path.read_bytes()
    assert (restored.format, b"pumice._" in pickled) == (cloud.format, False)
