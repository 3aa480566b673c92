"""Voxel recipes, against NumPy and spconv's voxelizer."""

import pickle

import numpy as np
import pytest
from model_files import Network, scene, small_unet

import pumice
from pumice.recipe import Center, Clip, Crop, Feature, Recipe, Scale

POSITION_AND_INTENSITY = ["position", "intensity"]


def moved(positions, steps):
    """The positions after the steps, and which points are kept."""
    kept = np.ones(len(positions), bool)
    for step in steps:
        if isinstance(step, Scale):
            positions = (positions.astype(np.float64) * step.factor).astype(positions.dtype)
        elif isinstance(step, Clip):
            positions = np.clip(positions, np.array(step.low), np.array(step.high))
        elif isinstance(step, Crop):
            low, high = np.array([step.low, step.high], positions.dtype)
            kept &= ((positions >= low) & (positions <= high)).all(1)
        else:
            least, most = positions[kept].min(0), positions[kept].max(0)
            anchors = {None: 0 * least, "least": least, "middle": (least + most) / 2}
            chosen = [anchors[anchor][i] for i, anchor in enumerate([step.x, step.y, step.z])]
            positions = positions - np.array(chosen, positions.dtype)
    return positions, kept


def reference(recipe, points):
    """A point at a time, for a recipe whose features are the position and the intensity."""
    positions, kept = moved(points[:, :3], recipe.before)
    real = np.dtype(recipe.arithmetic)
    origin = np.array(recipe.range[:3] if recipe.range else recipe.origin or 0, real)
    steps = (positions.astype(real) - origin) / np.array(recipe.voxel_size, real)
    cells = (np.floor if recipe.rounding == "floor" else np.rint)(steps).astype(np.int64)
    extent = None
    if recipe.range:
        extent = np.rint(np.subtract(recipe.range[3:], recipe.range[:3]) / recipe.voxel_size)
        kept &= ((cells >= 0) & (cells < extent)).all(1)
    if recipe.shift:
        cells -= cells[kept].min(0)
        extent = cells[kept].max(0) if recipe.margin else None
    members = {}
    for point in np.flatnonzero(kept):
        members.setdefault(tuple(cells[point]), []).append(point)
    members = sorted(list(members.items())[: recipe.max_voxels])

    values = np.column_stack([positions, points[:, 3]]).astype(np.float32)
    means = [values[own[: recipe.max_points]].mean(0, np.float64) for _, own in members]
    features = np.array(means, np.float32)
    features[:, :3] = moved(features[:, :3], recipe.after)[0]
    rows = np.full(len(points), -1)
    for row, (_, own) in enumerate(members):
        rows[own] = row
    axes = ["xyz".index(axis) for axis in recipe.axes]
    if extent is not None:
        extent = tuple((extent + np.array(recipe.margin or 0))[axes].astype(int))
    return np.array([cell for cell, _ in members])[:, axes], features, rows, extent


def random_recipe(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    grid = pick(
        {},
        {"origin": random.normal(size=3)},
        {"range": [-3, -2.4, -1.2, 3, 3.6, 0.6], "margin": pick(None, [0, 0, 1])},
        {"shift": True, "margin": pick(None, 96)},
    )
    steps = [
        Scale(pick(0.7, [1, -1, 2.5])),
        Clip([-3, -np.inf, -0.4], [2.5, 3, np.inf]),
        Crop([-3.5, -3, -np.inf], [np.inf, 3.3, 0.9]),
        Center(z=pick("least", "middle", None)),
    ]
    return Recipe(
        pick(0.3, [0.15, 0.2, 0.6]),
        POSITION_AND_INTENSITY,
        axes="".join(random.permutation(list("xyz"))),
        rounding=pick("floor", "nearest"),
        arithmetic=pick("float32", "float64"),
        max_points=pick(None, 1, 3),
        max_voxels=pick(None, 150, 10**6),
        before=[steps[i] for i in random.permutation(4)[: random.integers(4)]],
        after=pick([], [Center(z=None)], [Scale(0.5), Center()]),
        **grid,
    )


def file_with(recipe, net=None):
    net = net or small_unet()
    net.metadata |= recipe._metadata()
    return net.to_bytes()


@pytest.mark.parametrize("seed", range(40))
def test_any_recipe_matches_numpy(device, seed):
    recipe = random_recipe(seed)
    points = scene(2000, seed).astype(np.float64 if seed % 3 == 0 else np.float32)
    # On the cells' faces and centres, where the rounding and the arithmetic show.
    points[::4, :3] = np.round(points[::4, :3] / 0.15) * 0.15
    cells, features, rows, extent = reference(recipe, points)
    given = points.copy()
    columns = dict(zip(["x", "y", "z", "intensity"], points.T, strict=True))
    for cloud in [points, columns, pumice.asarray(points, device=device)]:
        voxels = recipe.voxelize(cloud, device)
        assert voxels.features.device == device
        np.testing.assert_array_equal(voxels.coordinates.numpy(), np.pad(cells, [(0, 0), (1, 0)]))
        np.testing.assert_array_equal(voxels.rows.numpy(), rows)
        np.testing.assert_allclose(voxels.features.numpy(), features, rtol=1e-6, atol=1e-6)
        assert voxels.extent == extent
    np.testing.assert_array_equal(points, given)


def test_a_detectors_recipe_matches_spconv_on_a_whole_scan(device, test_data):
    torch = pytest.importorskip("torch")
    utils = pytest.importorskip("spconv.pytorch.utils")
    points = np.fromfile(test_data / "scans/kitti_000000.bin", np.float32).reshape(-1, 4)
    size, bounds = [0.05, 0.05, 0.1], [0, -40, -3, 70.4, 40, 1]
    lists, cells, counts = utils.PointToVoxel(size, bounds, 4, 40_000, 5)(torch.from_numpy(points))
    order = np.lexsort(cells.numpy().T)
    recipe = Recipe(
        size,
        POSITION_AND_INTENSITY,
        axes="zyx",
        range=bounds,
        margin=[0, 0, 1],
        arithmetic="float32",
        max_points=5,
        max_voxels=40_000,
    )
    voxels = recipe.voxelize(points, device)
    assert len(cells) == 40_000
    assert voxels.extent == recipe.extent == (41, 1600, 1408)
    np.testing.assert_array_equal(voxels.coordinates.numpy()[:, 1:], cells.numpy()[order])
    means = (lists.sum(1) / counts[:, None]).numpy()
    np.testing.assert_allclose(voxels.features.numpy(), means[order], rtol=1e-6, atol=1e-6)


def test_features_are_scaled_and_filled(device):
    features = [
        Feature("intensity", full_scale=255, divisor=100, tanh=True),
        Feature("color", divisor=0.5, bias=-1),
        Feature("elongation", fill=7),
        Feature("constant", fill=2),
        "time",
    ]
    recipe = Recipe(1, features)
    assert recipe.channels == 7
    assert recipe.fields == ["intensity", "red", "green", "blue", "elongation", "time"]
    cloud = {axis: np.array([0.5]) for axis in "xyz"} | {"intensity": np.uint16([13107])}
    cloud |= {"red": np.uint8([255]), "green": np.uint8([0]), "blue": np.uint8([51])}
    with pytest.warns(UserWarning, match="the cloud lacks.*elongation"):
        voxels = recipe.voxelize(cloud, device)
    expected = [[np.tanh(0.51), 1, -1, -0.6, 7, 2, 0]]
    np.testing.assert_allclose(voxels.features.numpy(), expected, atol=1e-6)


@pytest.mark.parametrize(("stated", "factor"), [(1, 255), (255, 1)])
def test_a_field_on_another_scale_is_doubted(stated, factor):
    recipe = Recipe(1, [Feature("intensity", full_scale=stated)])
    with pytest.warns(UserWarning, match=f"expects float32 values from 0 to {stated}"):
        recipe.voxelize(scene() * np.float32([1, 1, 1, factor]))


def test_a_ring_is_not_taken_for_the_time_of_a_sweep(device):
    recipe = Recipe(100, ["intensity", "time"], origin=-50)
    times = np.tile(np.float32([0, 0.5]), 50)
    sweeps = recipe.voxelize(np.column_stack([scene(100), times]), device)
    assert sweeps.features.numpy()[0, 1] == 0.25
    with pytest.warns(UserWarning, match="taken as a single sweep"):
        beams = recipe.voxelize(np.column_stack([scene(100), times * 62]), device)
    assert beams.features.numpy()[0, 1] == 0


@pytest.mark.parametrize("seed", range(8))
def test_a_file_runs_its_recipe(device, seed):
    recipe, points = random_recipe(seed), scene(1500, seed)
    model = pumice.load(file_with(recipe), device)
    assert model.recipe == recipe == pickle.loads(pickle.dumps(recipe))
    cells, features, rows, extent = reference(recipe, points)
    (output,) = model.run_voxels(
        np.pad(cells, [(0, 0), (1, 0)]), features, extent=extent or ()
    ).values()
    expected = np.where(rows[:, None] < 0, np.nan, output.values.numpy()[rows])
    if recipe.max_voxels == len(cells):
        with pytest.warns(UserWarning, match="more voxels than the model takes"):
            scores, classes = model(points), model.classify(points)
    else:
        scores, classes = model(points), model.classify(points)
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    np.testing.assert_array_equal(classes, np.where(rows < 0, -1, scores.argmax(1)))


@pytest.mark.parametrize("seed", range(8))
def test_points_that_are_not_finite_take_no_part(device, seed):
    recipe, points = random_recipe(seed), scene(500, seed)
    bad = np.float32([[np.nan, 0, 0, 0], [90, -np.inf, 9, 0], [-70, 70, -7, np.nan]])
    clean = recipe.voxelize(points, device)
    voxels = recipe.voxelize(np.concatenate([bad, points]), device)
    np.testing.assert_array_equal(voxels.features.numpy(), clean.features.numpy())
    np.testing.assert_array_equal(voxels.rows.numpy(), [-1, -1, -1, *clean.rows.numpy()])


@pytest.mark.parametrize("seed", range(8))
def test_no_points_give_no_scores(device, seed):
    model = pumice.load(file_with(random_recipe(seed)), device)
    assert model(np.empty((0, 4), np.float32)).shape == (0, 3)
    assert model.classify(np.full((2, 4), np.nan, np.float32)).tolist() == [-1, -1]


def test_a_cloud_outside_the_range_is_explained(device):
    recipe = Recipe(0.5, POSITION_AND_INTENSITY, range=[-4, -4, -2, 4, 4, 2])
    model = pumice.load(file_with(recipe), device, "float16")
    with pytest.warns(UserWarning, match="no point is within the model's range"):
        assert np.isnan(model(scene(50) + np.array([770_000, 6_277_000, 0, 0]))).all()


def test_an_output_on_other_voxels_runs_from_points(device):
    net = Network()
    net.layer("strided_conv", "input", 5, size=(2, 2, 2), stride=2)
    recipe = Recipe(0.5, POSITION_AND_INTENSITY, range=[-4, -4, -2, 4, 4, 2], axes="zyx")
    model = pumice.load(file_with(recipe, net), device)
    assert model.output_kinds == ["voxels"]
    (output,) = model.outputs(scene()).values()
    cells = np.unique(reference(recipe, scene())[0] // 2, axis=0)
    np.testing.assert_array_equal(output.coordinates.numpy()[:, 1:], cells)
    assert output.values.shape == (len(cells), 5)
    with pytest.raises(ValueError, match="no value for each point; use `outputs`"):
        model(scene())
    with pytest.raises(ValueError, match="no output of boxes"):
        model.detect(scene())


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"shift": True}, "least cell"),
        ({"before": [Center()]}, "centres the points"),
        ({"max_voxels": 9}, "first 9 voxels"),
        ({"range": [0, 0, 0, 4, 4, 4]}, "fixed range"),
        ({"before": [Scale(2)]}, "moves the points"),
        ({"arithmetic": "float32"}, "float32"),
    ],
)
def test_a_recipe_of_the_whole_cloud_rules_out_tiles(tmp_path, options, reason):
    model = pumice.load(file_with(Recipe(0.25, ["offset", "intensity"], **options)))
    np.save(tmp_path / "in.npy", scene())
    with pytest.raises(ValueError, match=f"cannot run in tiles, since .*{reason}"):
        model.run_file(tmp_path / "in.npy", tmp_path / "out.npy", max_memory="1GB")
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    "options",
    [
        {"origin": [0.1, -7.33, 2], "axes": "zxy"},
        {"rounding": "nearest"},
        {"max_points": 1},
        {"max_points": 2, "origin": 1000.3},
    ],
)
def test_any_other_recipe_gives_the_same_bits_in_tiles(tmp_path, device, options):
    recipe = Recipe([0.1, 0.25, 0.05], ["offset", "intensity"], **options)
    model = pumice.load(file_with(recipe, small_unet(64)), device)
    points = scene(30_000) * np.float32([4, 4, 1, 1])
    np.save(tmp_path / "in.npy", points)
    report = model.run_file(tmp_path / "in.npy", tmp_path / "out.npy", max_memory="24MB")
    assert report.tiles > 1
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), model(points))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"voxel_size": [1, 2]}, "has 2 values; expected 3"),
        ({"voxel_size": [1, 0, 1]}, "voxel size"),
        ({"voxel_size": np.nan}, "Recipe"),
        ({"voxel_size": 1e-50, "arithmetic": "float32"}, "float32 cannot hold"),
        ({"features": []}, "0 features"),
        ({"features": ["position", "x"]}, "'x' twice"),
        ({"features": [Feature("intensity", divisor=0)]}, "'divisor' is 0"),
        ({"features": [Feature("offset", bias=1)]}, "bias"),
        ({"axes": "xy"}, "x, y and z in any order"),
        ({"range": [0, 0, 0, 1, -1, 1]}, "along y has -1 cells"),
        ({"range": [0, 0, 0, 1, 1, 1], "shift": True}, "neither"),
        ({"margin": 1}, "needs a 'range' or a 'shift'"),
        ({"rounding": "up"}, "nearest"),
        ({"max_points": 0}, "max_points"),
        ({"max_voxels": -1}, "max_voxels"),
        ({"before": [Clip([0, 0, 1], [1, 1, 0])]}, "lower bound first"),
        ({"before": [Center("top")]}, "middle"),
        ({"before": [Scale(1)] * 17}, "the limit is 16"),
        ({"after": [Crop([0, 0, 0], [1, 1, 1])]}, "'after' cannot crop"),
    ],
)
def test_a_bad_recipe_names_its_fault(options, message):
    with pytest.raises(ValueError, match=message):
        Recipe(**{"voxel_size": 1, "features": ["position"], **options})


def test_a_file_with_an_unknown_part_of_a_recipe_is_refused():
    net = small_unet()
    net.metadata["recipe"] = {"jitter": 0.1}
    with pytest.raises(OSError, match="jitter"):
        pumice.load(net.to_bytes())
