"""A run in tiles gives the whole cloud's scores."""

import warnings

import numpy as np
import pytest
from model_files import Network, small_unet, widened

import pumice
from command import SMALL_MODEL

LIMIT = "24MB"


def rough_ground(count, side, seed=0):
    """In random order around the origin, with a crowd in a few voxels, strays and NaN."""
    random = np.random.default_rng(seed)
    x, y = side * (random.random((2, count)) ** 1.3 - 0.6)
    z = np.sin(x / 3) * np.cos(y / 5) + random.normal(0, 0.15, count)
    points = np.stack([x, y, z, random.random(count)], 1)
    points[: count // 4, :3] = random.normal([-3, 2, 0], 0.2, (count // 4, 3))
    points[-20:, :3] = random.uniform(-1e6, 1e6, (20, 3))
    for column, value in [(0, np.nan), (2, np.inf), (3, np.nan)]:
        points[random.integers(0, count, 30), column] = value
    return random.permutation(points)


def run_file(model, *paths, **options):
    with warnings.catch_warnings(action="ignore"):
        return model.run_file(*paths, **options)


def check_tiles(net, folder, device="cpu", dtype="float32", limit=LIMIT):
    points = rough_ground(80_000, 50)
    np.save(folder / "in.npy", points)
    model = pumice.load(net.to_bytes(), device, dtype)
    report = run_file(model, folder / "in.npy", folder / "out.npy", max_memory=limit)
    whole = run_file(model, folder / "in.npy", folder / "whole.npy")
    expected = model(points)
    assert report.tiles > 2
    assert np.nanstd(expected) > 0.01
    np.testing.assert_allclose(np.load(folder / "out.npy"), expected, rtol=0, atol=1e-4)
    assert (report.points, report.voxels) == (len(points), whole.voxels)
    assert report.skipped_points == np.isnan(expected[:, 0]).sum() > 0
    assert sorted(path.name for path in folder.iterdir()) == ["in.npy", "out.npy", "whole.npy"]


def test_a_unet(tmp_path, device):
    net = small_unet()
    check_tiles(widened(net, net.nodes[-1]["name"], 1024), tmp_path, device, limit="100MB")


def test_half_precision(tmp_path):
    check_tiles(small_unet(96), tmp_path, dtype="float16")


def random_window(random):
    size = tuple(random.integers(1, 4, 3).tolist())
    options = {"stride": (1, 4), "padding": (0, 2), "dilation": (1, 3)}
    return {"size": size, **{key: random.integers(*options[key], 3).tolist() for key in options}}


def random_level(net, x, depth, random):
    """Down and up again in one of the ways that there are, to the voxels of `x`."""
    x = net.conv(x, 4, size=tuple(random.integers(1, 5, 3).tolist()), dilation=[2, 1, 1])
    if depth == 0:
        return x
    window = random_window(random)
    rule = str(random.choice(["reached", "cells"]))
    if random.random() < 0.3:
        down = net.node("max_pool", x, rule=rule, **window)
    else:
        down = net.layer("strided_conv", x, 4, rule=rule, **window)
    inner = random_level(net, net.node("tanh", down), depth - 1, random)
    way = random.integers(3)
    if way == 0:
        up = net.layer("inverse_conv", inner, 4, size=window["size"], of=down)
    elif way == 1:
        up = net.layer("transposed_conv", inner, 4, onto=x, **window)
    else:
        grown = net.layer("transposed_conv", inner, 4, size=(2, 1, 2), stride=window["stride"])
        kept = net.node("prune", grown, net.linear(grown, 1))
        up = net.layer("strided_conv", net.node("add", kept, x), 4, onto=x, padding=1)
    return net.node("add", up, x)


@pytest.mark.parametrize("seed", range(6))
def test_random_geometries(tmp_path, seed):
    random = np.random.default_rng(seed)
    features = [{"kind": "intensity"}, {"kind": "offset"}, {"kind": "constant"}]
    net = Network(seed, 5, features)
    net.metadata["axes"] = "".join(random.permutation(list("xyz")))
    check_tiles(widened(net, random_level(net, "input", 1 + seed % 2, random)), tmp_path)


def test_chosen_taps_and_a_transposed_pool(tmp_path):
    net = Network()
    cross = {"weight": net.random.normal(0, 0.3, (3, 4, 4))}
    x = net.node("submanifold_conv", "input", tensors=cross, size=[7, 3, 1], taps=[20, 10, 1])
    down = net.node("sum_pool", x, size=3, stride=2, rule="cells", taps=[0, 26, 13])
    up = net.node("transposed_sum_pool", down, size=4, stride=2, padding=1, onto=x)
    check_tiles(widened(net, up), tmp_path)


def test_a_model_that_sees_each_voxel_alone(tmp_path):
    check_tiles(widened(Network(), "input"), tmp_path)


@pytest.mark.parametrize("threads", [1, 5])
@pytest.mark.parametrize("order", ["strips", "shuffled"])
def test_any_order_of_points_on_any_threads(tmp_path, set_threads, order, threads):
    """Tiles read their parts of an ordered file, and get copies of a shuffled one's points."""
    set_threads(threads)
    points = rough_ground(400_000, 110)
    if order == "strips":
        points = points[np.lexsort([points[:, 0], points[:, 1] // 10])]
    np.save(tmp_path / "in.npy", points)
    model = pumice.load(widened(Network(), "input").to_bytes(), "cpu")
    report = run_file(model, tmp_path / "in.npy", tmp_path / "out.npy", max_memory="75MB")
    assert report.tiles > 4
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), model(points))


def test_memory_grows_with_a_tiles_voxels_and_not_its_points(tmp_path):
    points = np.random.default_rng(0).uniform(0, 1, (1_000_000, 4)).astype(np.float32)
    points.tofile(tmp_path / "in.bin")
    model = pumice.load(small_unet().to_bytes())
    run_file(model, tmp_path / "in.bin", tmp_path / "out.npy", max_memory=LIMIT)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), model(points), rtol=0, atol=1e-4)


@pytest.mark.parametrize("count", [0, 3])
def test_a_cloud_without_usable_points(tmp_path, count):
    np.save(tmp_path / "in.npy", np.full((count, 4), np.nan))
    model = pumice.load(small_unet().to_bytes())
    for name in ["out.ply", "out.laz", "out.csv"]:
        options = {"max_memory": "64MB", "png": tmp_path / "out.png"}
        run_file(model, tmp_path / "in.npy", tmp_path / name, **options)
        assert list(pumice.read_cloud(tmp_path / name)["predicted_class"]) == [-1] * count


def test_what_cannot_run_in_tiles_says_why(tmp_path):
    np.save(tmp_path / "in.npy", rough_ground(60_000, 40))
    paths = tmp_path / "in.npy", tmp_path / "out.npy"
    net = Network()
    outputs = net.conv("input", 3), net.node("global_max_pool", "input")
    with pytest.raises(ValueError, match="in tiles, since its layer 'global_max_pool1' is global"):
        pumice.load(net.to_bytes(*outputs)).run_file(*paths, max_memory=LIMIT)
    net = Network()
    net.layer("strided_conv", "input", 3, stride=2, onto="input")
    with pytest.raises(ValueError, match="different strides.*without a memory limit or margins"):
        pumice.load(net.to_bytes()).run_file(*paths, max_memory=LIMIT)

    net = Network()
    model = pumice.load(widened(net, net.conv("input", 4, dilation=100)).to_bytes())
    with pytest.raises(MemoryError, match="too small for one tile.*; raise it by") as caught:
        model.run_file(*paths, max_memory=24_000_000)
    with pytest.raises(MemoryError, match="too small for one tile"):
        model.run_file(*paths, max_memory=1000)
    for size in ["", "lots", "-1GB", "2 GBs", "nan", "1e30", "1bb", "2iB"]:
        with pytest.raises(ValueError, match="takes a size such as 2GB"):
            model.run_file(*paths, max_memory=size)
    assert not paths[1].exists()
    advised = 24 + int(str(caught.value).split(" by ")[1].split()[0])
    run_file(model, *paths, max_memory=f"{advised} MB")


def test_progress_is_told_and_can_end_the_run(tmp_path):
    np.save(tmp_path / "in.npy", rough_ground(80_000, 50))
    model, told = pumice.load(small_unet(48).to_bytes()), []
    arguments = model, tmp_path / "in.npy", tmp_path / "out.ply"

    def interrupt(stage, done):
        if stage == "write" and done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_file(*arguments, max_memory=LIMIT, progress=interrupt)
    assert [path.name for path in tmp_path.iterdir()] == ["in.npy"]
    run_file(*arguments, max_memory=LIMIT, progress=lambda *news: told.append(news))
    for stage in ["read", "compute", "write"]:
        shares = [done for name, done in told if name == stage]
        assert (sorted(shares), shares[-1], len(shares) > 2) == (shares, 1, True)


@pytest.mark.parametrize("extension", ["ply", "pcd", "csv", "npy"])
def test_a_thousand_fields_pass_through_a_small_limit(tmp_path, extension):
    random = np.random.default_rng(0)
    columns = {axis: random.random(400) for axis in ("x", "y", "z", "intensity")}
    columns |= {f"f{index}": random.integers(0, 99, 400, "i4") for index in range(1000)}
    columns["f500"] = np.where(np.arange(400) == 300, 0.5, 1)
    source, model = tmp_path / f"in.{extension}", pumice.load(SMALL_MODEL)
    pumice.write_cloud(source, columns)
    model.run_file(source, tmp_path / "tiled.ply", max_memory="24MB")
    found = pumice.read_cloud(tmp_path / "tiled.ply")
    for name, values in (columns | {"predicted_class": model.classify(columns)}).items():
        np.testing.assert_array_equal(found[name], values, strict=True)
