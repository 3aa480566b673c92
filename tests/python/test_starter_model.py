"""The committed model, through the command, with laspy as the reader."""

import shutil

import numpy as np
import pytest

import make_scene
import pumice
from command import ROOT, SMALL_MODEL, refuse, report, scan

laspy = pytest.importorskip("laspy")

MODEL = ROOT / "models/aerial.safetensors"
TEST_TILE = "labelled/aerial/test/ign_77055_627760.laz"


def accuracy(tile, output, device):
    report("run", MODEL, tile, "-o", output, "--device", device)
    truth, predicted = (np.array(laspy.read(path).classification) for path in (tile, output))
    assert set(predicted) == {2, 5, 6}
    truth[np.isin(truth, [3, 4])] = 5
    return np.mean((predicted == truth)[np.isin(truth, [2, 5, 6])])


def test_it_is_small_and_needs_only_positions():
    assert MODEL.stat().st_size < 10_000_000
    found = report("info", MODEL)
    assert found["classes"] == ["ground", "vegetation", "building"]
    assert found["required_fields"] == []


def test_it_is_found_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "aerial").mkdir()
    np.save("scan.npy", scan())
    report("run", "aerial", "scan.npy", "-o", "out.npy", "--device", "cpu")
    expected = pumice.load(MODEL)(scan())
    np.testing.assert_array_equal(np.load("out.npy"), expected)
    np.testing.assert_array_equal(pumice.load("aerial")(scan()), expected)
    assert report("info", "aerial")["parameters"] == pumice.load(MODEL).parameter_count


def test_a_path_or_a_file_comes_before_the_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "./aerial" in refuse("run", "./aerial", "scan.npy", "-o", "out.npy")
    shutil.copy(SMALL_MODEL, "aerial")
    assert pumice.load("aerial").class_names == pumice.load(SMALL_MODEL).class_names


def test_the_test_tile(test_data, tmp_path, device):
    assert accuracy(test_data / TEST_TILE, tmp_path / "out.laz", device) >= 0.95


def test_it_finds_the_ground_better_than_smrf(test_data):
    """PDAL's SMRF errs on 5.0% of these points."""
    found = report("evaluate", MODEL, test_data / "labelled/aerial/isprs", "--device", "cpu")
    assert len(found["files"]) == 7
    assert found["mean_ground_error"] < 0.05


def test_it_finds_the_buildings_of_other_surveys(test_data):
    found = report("evaluate", MODEL, test_data / "labelled/aerial/other", "--device", "cpu")
    assert [file["iou"][2] >= 0.8 for file in found["files"]] == [True] * 3


@pytest.mark.parametrize(
    "shift", [(-770_571.37, -6_277_583.11, -431.53), (19_000_003.29, -25_000_001.73, 8_000.07)]
)
def test_the_test_tile_elsewhere_on_earth(test_data, tmp_path, shift):
    tile = laspy.read(test_data / TEST_TILE)
    tile.header.offsets = tile.points.offsets = tile.header.offsets + shift
    tile.write(tmp_path / "moved.las")
    assert laspy.read(tmp_path / "moved.las").x[0] == pytest.approx(770_575 + shift[0], abs=50)
    assert accuracy(tmp_path / "moved.las", tmp_path / "out.laz", "cpu") >= 0.94


def test_the_demo_scene(tmp_path):
    points, classes = make_scene.scene()
    np.save(tmp_path / "scene.npy", points)
    report("run", MODEL, tmp_path / "scene.npy", "-o", tmp_path / "scores.npy", "--device", "cpu")
    predicted = np.load(tmp_path / "scores.npy").argmax(axis=1)
    for index in range(3):
        assert np.mean(predicted[classes == index] == index) > 0.9


def plane(x, _y):
    return x


def hills(x, y):
    return 10 * np.sin(x / 10) * np.cos(y / 10)


def mound(x, y):
    return 14 * np.exp(-(x**2 + y**2) / 144)


@pytest.mark.parametrize("density", [1, 7, 50])
@pytest.mark.parametrize("shape", [plane, hills, mound])
def test_bare_land_is_ground(shape, density):
    """Each shape's steepest gradient is 1."""
    model, random = pumice.load("aerial"), np.random.default_rng(0)
    half = max(np.sqrt(8000 / density), 20) / 2
    for degrees in 0, 10, 20, 30, 45:
        x, y = random.uniform(-half, half, (2, int(4 * half**2 * density)))
        z = np.tan(np.radians(degrees)) * shape(x, y) + random.normal(0, 0.02, len(x))
        assert np.mean(model.classify(np.column_stack([x, y, z])) == 0) >= 0.99, degrees


def scattered(length, width, density):
    """x and y, and the noise in z."""
    random, count = np.random.default_rng(0), int(length * width * density)
    x, y = (random.uniform(-side / 2, side / 2, count) for side in (length, width))
    return x, y, random.normal(0, 0.03, count)


@pytest.mark.parametrize(
    ("length", "width", "height", "density"), [(110, 80, 5, 0.3), (150, 120, 7, 1), (100, 40, 4, 8)]
)
def test_a_plain_hall_is_a_building(length, width, height, density):
    x, y, noise = scattered(length + 50, width + 50, density)
    is_roof = (abs(x) < length / 2) & (abs(y) < width / 2)
    found = pumice.load("aerial").classify(np.column_stack([x, y, height * is_roof + noise]))
    assert np.mean(found[is_roof] == 2) > 0.98
    assert np.mean(found[~is_roof] == 0) > 0.98


@pytest.mark.parametrize("density", [0.5, 8])
def test_terraces_with_sheer_walls_are_ground(density):
    x, y, noise = scattered(100, 60, density)
    found = pumice.load("aerial").classify(np.column_stack([x, y, 3 * (x // 20) + noise]))
    assert np.mean(found == 0) > 0.98


def test_laspy_objects():
    laspy = pytest.importorskip("laspy")
    points = np.round(np.random.default_rng(0).random((2000, 3)) * [30, 30, 8], 2)
    las = laspy.create(point_format=6)
    las.x, las.y, las.z = points.T
    model = pumice.load("aerial")
    for given in (las, las.points):
        np.testing.assert_allclose(model(given), model(las.xyz), atol=1e-4)
