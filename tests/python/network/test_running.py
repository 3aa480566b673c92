import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import reference
from model_files import Network, scene, small_unet

import pumice

UNET = small_unet().to_bytes()


@pytest.fixture(scope="module")
def model(device):
    return pumice.load(UNET, device)


def expected_scores(contents, points):
    file = reference.ModelFile(contents)
    voxels = reference.voxelize(points, file.voxel_size)
    return reference.run_plain(file, voxels.indices, voxels.features)[voxels.point_rows]


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [("float32", 1e-5), ("tf32", 3e-3), ("float16", 3e-3), ("bfloat16", 3e-2)],
)
def test_matches_float64(device, dtype, tolerance):
    scores = pumice.load(UNET, device, dtype)(scene())
    assert scores.dtype == np.float32
    assert reference.relative_error(scores, expected_scores(UNET, scene())) < tolerance


def random_network(seed):
    """Values are read any number of times, so every fusion is tried where it is wrong too."""
    net, random = Network(seed), np.random.default_rng(seed)
    values = ["input"]
    for _ in range(14):
        x = values[-min(random.geometric(0.6), len(values))]
        width = int(random.choice([3, 4, 8]))
        match random.integers(11):
            case 0:
                size, dilation = random.integers(1, 4, (2, 3)).tolist()
                x = net.conv(x, width, size=size, dilation=dilation, bias=random.random() < 0.5)
            case 1:
                x = net.linear(x, width)
            case 2:
                x = net.batch_norm(x)
            case 3:
                x = net.node("relu", x)
            case 4 | 5:
                alike = [value for value in values if net.channels[value] == net.channels[x]]
                x = net.node("add", *random.permutation([x, random.choice(alike)]).tolist())
            case 6:
                x = net.concatenate(x, *random.choice(values, random.integers(3)).tolist())
            case 7:
                size, stride = random.integers(1, 4, (2, 3)).tolist()
                window = {"size": size, "stride": stride, "padding": int(random.integers(2))}
                rule = str(random.choice(["reached", "cells"]))
                down = net.layer("strided_conv", x, width, **window, rule=rule)
                x = net.layer("inverse_conv", net.conv(down, 5), width, size=size, of=down)
            case 8:
                x = net.node(str(random.choice(["tanh", "softmax", "layer_norm"])), x)
            case 9:
                alike = [value for value in values if net.channels[value] in (1, net.channels[x])]
                x = net.node("multiply", x, str(random.choice(alike)))
            case 10:
                start = int(random.integers(net.channels[x]))
                stop = int(random.integers(start, net.channels[x])) + 1
                x = net.node("columns", x, channels=stop - start, start=start, stop=stop)
        values.append(x)
    return net


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_match_float64(device, seed):
    contents, points = random_network(seed).to_bytes(), scene(600)
    scores = pumice.load(contents, device)(points)
    np.testing.assert_allclose(scores, expected_scores(contents, points), atol=1e-4, rtol=1e-4)


def test_layers_with_the_same_cells_can_be_added(device):
    net = Network()
    wide = net.layer("strided_conv", "input", 5, stride=2, padding=1, rule="cells")
    narrow = net.layer("strided_conv", "input", 5, size=(1, 1, 1), stride=2, rule="cells")
    net.layer("inverse_conv", net.node("add", wide, narrow), 2, of=wide)
    scores = pumice.load(net.to_bytes(), device)(scene())
    assert reference.relative_error(scores, expected_scores(net.to_bytes(), scene())) < 1e-5


def test_twenty_runs_give_the_same_bits(model):
    points = scene(20_000)
    assert len({model(points).tobytes() for _ in range(20)}) == 1


def test_shuffling_changes_only_rounding(model):
    points = scene()
    order = np.random.default_rng(1).permutation(len(points))
    np.testing.assert_allclose(model(points[order]), model(points)[order], atol=1e-5)


def test_survey_coordinates_give_the_same_scores(model):
    points = scene().astype(np.float64)
    moved = points + np.array([4_500_000, -600_000, 1024, 0])
    np.testing.assert_allclose(model(moved), model(points), atol=1e-5)


def test_empty_cloud(model):
    assert model(np.empty((0, 4), np.float32)).shape == (0, 3)
    assert model.classify(np.empty((0, 4))).shape == (0,)


def test_points_that_are_not_finite_are_left_out(model):
    points = scene()
    points[[0, 5, 9, 11], [0, 1, 2, 3]] = [np.nan, np.inf, -np.inf, np.nan]
    good = np.isfinite(points).all(1)
    scores = model(points)
    assert np.isnan(scores[~good]).all()
    np.testing.assert_array_equal(scores[good], model(points[good]))
    np.testing.assert_array_equal(model.classify(points), np.where(good, scores.argmax(1), -1))
    assert np.isnan(model(np.full((3, 4), np.nan))).all()


def test_eight_threads_share_a_model(device):
    clouds = [scene(1000 + 200 * seed, seed) for seed in range(8)] * 3
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(pumice.load(UNET, device), clouds))
    for scores, alone in zip(together, map(pumice.load(UNET, device), clouds), strict=True):
        np.testing.assert_array_equal(scores, alone)


def test_ready_voxels(model):
    voxels = reference.voxelize(scene(), model.voxel_size)
    scores = model.run_voxels(voxels.indices, voxels.features)["linear10"].values
    assert scores.device == model.device
    np.testing.assert_allclose(scores.numpy()[voxels.point_rows], model(scene()), atol=1e-5)
    with pytest.raises(ValueError, match=r"features of shape \[\d+, 3\]"):
        model.run_voxels(voxels.indices, voxels.offsets)


def test_fields_are_found_by_name(model):
    points = scene()
    columns = dict(zip(["intensity", "z", "y", "x"], points.T[::-1], strict=True))
    np.testing.assert_array_equal(model(columns), model(points))
    records = np.rec.fromarrays(list(columns.values()), names=list(columns))
    np.testing.assert_array_equal(model(records), model(points))


def test_every_kind_of_feature(device):
    kinds = ["constant", "color", "offset", "position", "intensity"]
    net = Network(features=[*({"kind": k} for k in kinds), {"kind": "field", "name": "ring"}])
    point = {"x": [1.0625], "y": [-0.125], "z": [0.0], "ring": np.uint8([7])}
    point |= {"red": np.uint8([255]), "green": np.uint8([51]), "blue": np.uint8([0])}
    point |= {"intensity": np.uint16([13107])}
    expected = [1, 1, 0.2, 0, -0.25, 0, -0.5, 1.0625, -0.125, 0, 0.2, 7]
    np.testing.assert_allclose(pumice.load(net.to_bytes("input"), device)(point), [expected])


def test_a_cloud_that_does_not_fit(model):
    with pytest.raises(ValueError, match=r"shape \[3000, 3\].*intensity"):
        model(scene()[:, :3])
    with pytest.raises(ValueError, match="needs the field 'intensity'"):
        model({"x": [0.0], "y": [0.0], "z": [0.0]})
    with pytest.raises(ValueError, match="float16 cannot hold"):
        pumice.load(UNET, model.device, "float16")([[0, 0, 0, 1e6]])


def test_pickling(model):
    copy = pickle.loads(pickle.dumps(model))
    assert copy.device == model.device
    np.testing.assert_array_equal(copy(scene()), model(scene()))


def test_points_that_would_give_nonsense_get_a_warning(model, tmp_path):
    degrees = np.random.default_rng(0).uniform([2, 48, 0, 0], [2.01, 48.01, 30, 1], (99, 4))
    raw = dict(zip(["X", "Y", "Z", "intensity"], np.ones((4, 5), "i4"), strict=True))
    (tmp_path / "a.csv").write_text("x [ft],y [ft],z,intensity\n1,2,3,0.5\n")
    for points, reason in [
        (degrees, "look like degrees"),
        (degrees.T, "transpose the array"),
        (raw, "apply the scale and offset"),
        (pumice.read_cloud(tmp_path / "a.csv"), "in feet"),
    ]:
        with pytest.warns(UserWarning, match=reason) as caught:
            model.classify(points)
        assert caught[0].filename == __file__
    with pytest.raises(TypeError, match="field 'name'"):
        model(raw | {"name": ["a"] * 5})


@pytest.mark.parametrize("points", ["tile.laz", Path("tile.laz"), None, {1, 2, 3}])
def test_what_is_no_cloud_is_named(model, points):
    reason = f"this {type(points).__name__}; expected .*dict of columns.*read_cloud"
    for take in (model, model.classify, model.outputs, pumice.PointCloud):
        with pytest.raises(TypeError, match=reason):
            take(points)


def test_an_array_of_another_dtype_is_named_by_that(model):
    with pytest.raises(TypeError, match="complex128"):
        model.classify(np.zeros((5, 4), complex))
