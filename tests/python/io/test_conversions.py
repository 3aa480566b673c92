"""What a cloud means survives being changed and written, or there is a warning."""

import pickle
import warnings

import numpy as np
import pytest
from clouds import read_bytes

import pumice
from command import SMALL_MODEL

VERTICES = np.random.default_rng(0).random((9, 3)).astype("f4")


def mesh(folder, count=9):
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz")
    header += "element face 1\nproperty list uchar uchar vertex_indices\nend_header\n"
    return read_bytes(folder, header.encode() + VERTICES[:count].tobytes() + b"\3\0\1\2")


def place(cloud, positions):
    cloud.update(zip("xyz", positions.T, strict=True))
    return cloud


@pytest.mark.parametrize("count", [3, 4, 9])
@pytest.mark.parametrize(
    "change",
    [
        lambda p: p[::-1],
        lambda p: p[[1, 0, *range(2, len(p))]],
        lambda p: p[[1, 0, *range(2, len(p))]] + 100,
        lambda p: p[[1, *range(1, len(p))]],
        lambda p: p[1:],
        lambda p: np.random.default_rng(1).random(p.shape),
        np.zeros_like,
    ],
)
def test_faces_go_when_the_vertices_are_others(tmp_path, count, change):
    cloud = place(mesh(tmp_path, count), change(VERTICES[:count]))
    for copy in [cloud, pickle.loads(pickle.dumps(cloud))]:
        with pytest.warns(UserWarning, match="1 'face' element.*reordered"):
            pumice.write_cloud(tmp_path / "out.ply", copy)
        assert b"element face" not in (tmp_path / "out.ply").read_bytes()


def test_faces_go_when_the_vertices_are_reordered_in_place(tmp_path):
    cloud = mesh(tmp_path)
    for values in cloud.values():
        values[[7, 8]] = values[[8, 7]]
    with pytest.warns(UserWarning, match="'face' element"):
        pumice.write_cloud(tmp_path / "out.ply", cloud)


@pytest.mark.parametrize(
    "change",
    [
        lambda p: p.astype("f8"),
        lambda p: p + np.float32(1000),
        lambda p: p * [0.3048, 0.3048, 2] + 4.5e6,
        lambda p: p @ np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]], "f4"),
        lambda p: np.c_[p[:, :2], np.sin(9 * p[:, 2])],
    ],
)
def test_faces_stay_when_the_mesh_moves(tmp_path, change):
    pumice.write_cloud(tmp_path / "out.ply", place(mesh(tmp_path), change(VERTICES)))
    assert (tmp_path / "out.ply").read_bytes().endswith(b"\3\0\1\2")


def test_a_grid_goes_when_its_points_are_reordered(tmp_path):
    points = np.where(np.arange(9)[:, None] == 2, np.float32("nan"), VERTICES)
    header = b"FIELDS x y z\nWIDTH 3\nHEIGHT 3\nDATA binary\n"
    cloud = read_bytes(tmp_path, header + points.tobytes())
    pumice.write_cloud(tmp_path / "out.pcd", place(cloud, points * 2))
    assert b"HEIGHT 3" in (tmp_path / "out.pcd").read_bytes()
    with pytest.warns(UserWarning, match="grid of 3 x 3"):
        pumice.write_cloud(tmp_path / "out.pcd", place(cloud, points[::-1]))
    assert b"HEIGHT 1" in (tmp_path / "out.pcd").read_bytes()


def as_a_model_sees(values):
    return values / {"uint8": 255, "uint16": 65535}.get(values.dtype.name, 1)


@pytest.mark.parametrize("extension", ["ply", "pcd", "npy", "csv", "xyz", "pts", "bin"])
@pytest.mark.parametrize(
    "names", ["intensity", "Intensity", "reflectance", "red green blue", "R G B", "diffuse_red"]
)
def test_there_is_a_warning_just_if_a_model_would_see_other_values(tmp_path, extension, names):
    path = tmp_path / f"out.{extension}"
    for dtype in ["?", "u1", "i2", "u2", "i8", "f4"]:
        for top in [1, 200, 3000, 70_000]:
            cloud = dict(zip("xyz", VERTICES[:3].T, strict=True))
            cloud |= zip(names.split(), (np.eye(3, dtype=int) * top).astype(dtype), strict=False)
            with warnings.catch_warnings(record=True, action="always") as caught:
                pumice.write_cloud(path, cloud)
            said = "".join(str(warning.message) for warning in caught)
            with warnings.catch_warnings(action="ignore"):
                written = list(pumice.read_cloud(path).values())
            for index, name in enumerate(names.split(), 3):
                if "left out '" in said:
                    continue
                is_same = np.allclose(as_a_model_sees(written[index]), as_a_model_sees(cloud[name]))
                assert is_same != (f"that '{name}' is" in said), (dtype, top, said)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("first", "is_warned"), [(255, True), (256, False)])
def test_the_warning_goes_by_every_piece(tmp_path, first, is_warned):
    cloud = pumice.PointCloud(np.random.default_rng(0).uniform(0, 4, (12_000, 4)))
    cloud["red"] = np.r_[first, np.ones(11_999)].astype("u2")
    pumice.write_cloud(tmp_path / "in.ply", cloud)
    model = pumice.load(SMALL_MODEL)
    report = model.run_file(tmp_path / "in.ply", tmp_path / "out.csv", max_memory="18MB")
    assert any("'red' is uint16" in warning for warning in report.warnings) == is_warned
