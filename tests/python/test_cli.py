"""The commands other than `run`."""

import json
import sys
from subprocess import check_call

import numpy as np
import pytest

import pumice
from command import ROOT, SMALL_MODEL, call, refuse, report, scan, succeed


@pytest.mark.parametrize("command", ["devices", "info", "convert", "init", "run", "bench"])
def test_help_has_an_example(command):
    assert f"Example:\n  pumice {command} " in succeed(command, "--help").stdout
    assert command in succeed("--help").stdout


def test_misuse():
    assert call().returncode == 2
    assert "frobnicate" in refuse("frobnicate")
    assert "see 'pumice run --help'" in refuse("run", "model")
    assert "--threads" in refuse("bench", "--threads", "0")
    assert "expected minkunet" in refuse("init", "resnet", "-o", "unused")


def test_devices_accounts_for_every_back_end():
    found = report("devices")
    names = [entry["name"] for entry in found["devices"]]
    assert names == pumice.devices()
    assert found["default"] == pumice.best_device()
    text = succeed("devices").stdout
    for backend in ["cuda", "sycl"]:
        assert f"{backend}:0" in names or found["problems"][backend] in text


def test_info_bounds_only_the_finite_points(tmp_path):
    points = np.array([[4500000.123, -1, 0.1], [np.nan, 99, 0], [2, 1 / 3, -7], [0, 0, np.inf]])
    np.save(tmp_path / "cloud.npy", points)
    found = report("info", tmp_path / "cloud.npy")
    assert (found["points"], found["finite_points"], found["fields"]) == (4, 2, ["x", "y", "z"])
    assert (found["min"], found["max"]) == ([2, -1, -7], [4500000.123, 1 / 3, 0.1])
    assert "4500000.123" in succeed("info", tmp_path / "cloud.npy").stdout


def test_info_on_an_empty_cloud(tmp_path):
    (tmp_path / "empty.bin").touch()
    found = report("info", tmp_path / "empty.bin")
    assert (found["points"], found["min"], found["max"]) == (0, None, None)


def test_init_is_seeded_and_says_untrained(tmp_path):
    path = tmp_path / "net.safetensors"
    assert "untrained" in succeed("init", "minkunet", "-o", path).stderr
    first = path.read_bytes()
    found = report("info", path)
    assert (found["parameters"], found["trained"]) == (21_723_315, False)
    succeed("init", "minkunet", "-o", path, "--seed", "1")
    assert path.read_bytes() != first
    succeed("init", "minkunet", "-o", path, "--seed", "0")
    assert path.read_bytes() == first
    path.unlink()


def test_convert_goes_round_without_loss(tmp_path):
    plyfile = pytest.importorskip("plyfile")
    points = scan()
    points.tofile(tmp_path / "a.bin")
    for source, target in [("a.bin", "b.ply"), ("b.ply", "c.npy"), ("c.npy", "d.bin")]:
        assert succeed("convert", tmp_path / source, tmp_path / target).stderr == ""
    vertices = plyfile.PlyData.read(tmp_path / "b.ply")["vertex"].data
    assert vertices.dtype.names == ("x", "y", "z", "intensity")
    assert vertices.tobytes() == (tmp_path / "d.bin").read_bytes() == points.tobytes()
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), points, strict=True)


def test_convert_says_what_is_lost_and_spares_the_input(tmp_path):
    path = tmp_path / "cloud.bin"
    with path.open("wb") as file:
        np.save(file, np.array([[4500000.123, 0, 0, 1, 7]]))
    warnings = succeed("convert", path, tmp_path / "out.bin").stderr
    assert "rounded 'x'" in warnings
    assert "left out 'column_4'" in warnings
    before = path.read_bytes()
    assert "will not replace the input" in refuse("convert", path, path)
    assert path.read_bytes() == before


def test_bench(tmp_path, device):
    points = scan()
    np.save(tmp_path / "cloud.npy", points)
    found = report("bench", SMALL_MODEL, tmp_path / "cloud.npy", "--device", device, "--runs", "3")
    assert (found["device"], found["runs"], found["points"]) == (device, 3, len(points))
    assert found["voxels"] == len(np.unique(np.floor(points[:, :3] / 0.25), axis=0))
    assert 0 < found["min_ms"] <= found["median_ms"] <= found["max_ms"]
    assert found["p99_ms"] == found["max_ms"]
    assert found["peak_host_bytes"] > 1e6


def test_bench_live_frames(tmp_path, device):
    np.save(tmp_path / "cloud.npy", scan(20))
    options = "--device", device, "--live", "--runs", "101"
    found = report("bench", SMALL_MODEL, tmp_path / "cloud.npy", *options)
    assert 0 < found["live_median_ms"] <= found["live_p99_ms"] < found["live_max_ms"]
    assert 0 < found["live_peak_bytes"] < found["live_reserved_bytes"]


def test_a_model_that_takes_only_ready_voxels(tmp_path):
    graph = {"nodes": [{"name": "out", "op": "relu", "inputs": ["input"]}], "outputs": ["out"]}
    entries = {"version": 1, "graph": graph, "voxel_input": {"dims": 2, "channels": 1}}
    metadata = {f"pumice.{key}": json.dumps(value) for key, value in entries.items()}
    header = json.dumps({"__metadata__": metadata}).encode()
    model = tmp_path / "net.safetensors"
    model.write_bytes(len(header).to_bytes(8, "little") + header)
    assert report("info", model)["voxel_size"] is None
    assert "only voxelized input" in succeed("info", model).stdout
    assert "only voxelized input" in refuse("bench", model, "--device", "cpu")


def test_bench_defaults(tmp_path):
    quick = ["--device", "cpu", "--runs", "1", "--warmup", "0", "--threads", "1"]
    np.save(tmp_path / "cloud.npy", scan(50))
    found = report("bench", tmp_path / "cloud.npy", *quick)
    assert (found["model"], found["threads"]) == ("MinkUNet", 1)
    assert report("bench", SMALL_MODEL, *quick)["points"] > 100_000


def test_the_demo_scene_runs(tmp_path):
    check_call([sys.executable, ROOT / "examples/make_scene.py", tmp_path / "scene.ply"])
    found = report("run", SMALL_MODEL, tmp_path / "scene.ply", "-o", tmp_path / "out.ply")
    assert found["device"] == pumice.best_device()
    assert sum(found["class_counts"]) == found["points"] > 10_000
