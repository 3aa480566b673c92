import os
import resource

import numpy as np
import pytest

import pumice
from command import SMALL_MODEL, refuse, report, scan, succeed

CPU = ["--device", "cpu"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan().tofile("scan.bin")
    return tmp_path


def test_scores_are_the_models_in_input_order(device):
    found = report("run", SMALL_MODEL, "scan.bin", "-o", "out.npy", "--device", device.upper())
    expected = pumice.load(SMALL_MODEL, device)(scan())
    np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)
    assert (found["device"], found["points"]) == (device, 500)
    assert found["class_counts"] == np.bincount(expected.argmax(1), minlength=3).tolist()
    assert {"read", "voxelize", "maps", "layers", "write"} < set(found["stages_ms"])


def test_a_cloud_keeps_its_rows_and_gains_a_class():
    plyfile = pytest.importorskip("plyfile")
    points = scan().astype(np.float64) + np.array([4500000.123, 0, 0, 0])
    points[7, 1] = np.nan
    np.save("cloud.npy", points)
    result = succeed("run", SMALL_MODEL, "cloud.npy", "-o", "out.ply", *CPU)
    assert "not finite" in result.stderr
    assert all(word in result.stdout for word in ["cpu", "points", "voxels", "layers", " ms"])
    # A second run, in place, replaces the class.
    succeed("run", SMALL_MODEL, "out.ply", "-o", "out.ply", *CPU)
    vertices = plyfile.PlyData.read("out.ply")["vertex"].data
    assert vertices.dtype.names == ("x", "y", "z", "intensity", "predicted_class")
    np.testing.assert_array_equal(np.array(vertices.tolist())[:, :4], points)
    expected = pumice.load(SMALL_MODEL)(points).argmax(1)
    expected[7] = -1
    np.testing.assert_array_equal(vertices["predicted_class"], expected)


def test_an_untrained_model_is_named_so(folder):
    succeed("init", "minkunet", "-o", "net.safetensors")
    assert "untrained" in succeed("run", "net.safetensors", "scan.bin", "-o", "o.ply", *CPU).stderr
    (folder / "net.safetensors").unlink()


def test_an_empty_cloud_gives_an_empty_result(folder, device):
    (folder / "empty.bin").touch()
    for output in ["out.npy", "out.ply"]:
        succeed("run", SMALL_MODEL, "empty.bin", "-o", output, "--png", "o.png", "--device", device)
    assert np.load("out.npy").shape == (0, 3)
    assert report("info", "out.ply")["points"] == 0


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([SMALL_MODEL, "absent.bin"], "'absent.bin': no such file"),
        (["absent.safetensors", "scan.bin"], "'absent.safetensors': no such file"),
        ([SMALL_MODEL, "cut.bin"], "truncated"),
        ([SMALL_MODEL, "cut.ply"], "truncated"),
        (["cut.safetensors", "scan.bin"], "truncated"),
        ([SMALL_MODEL, SMALL_MODEL], "it is a model file"),
        ([SMALL_MODEL, "bare.npy"], "needs the field 'intensity', but the cloud has only 'x', 'y'"),
        ([SMALL_MODEL, "scan.bin", "--device", "tpu"], "tpu"),
        ([SMALL_MODEL, "scan.bin", "--device", "cuda:99"], "cuda:99"),
        ([SMALL_MODEL, "scan.bin", "--dtype", "int8"], "int8"),
        ([SMALL_MODEL, "scan.bin", "--png", "absent/out.png"], "'absent' does not exist"),
        ([SMALL_MODEL, "scan.bin", "--png", "./out.ply"], "both name"),
        ([SMALL_MODEL, "scan.bin", "--png", "scan.bin"], "will not replace the input"),
    ],
)
def test_a_failure_is_one_line_and_harms_nothing(folder, arguments, reason):
    succeed("convert", "scan.bin", "out.ply")
    for name, source in [("bin", "scan.bin"), ("ply", "out.ply"), ("safetensors", SMALL_MODEL)]:
        (folder / f"cut.{name}").write_bytes((folder / source).read_bytes()[:-5])
    np.save("bare.npy", scan()[:, :3])
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert reason in refuse("run", *arguments, "-o", "out.ply")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("output", "reason"),
    [("out.bin", "no place for a class"), ("out.obj", "'.obj'"), ("in.npy", "will not replace")],
)
def test_unfit_outputs(output, reason):
    np.save("in.npy", scan())
    assert reason in refuse("run", SMALL_MODEL, "in.npy", "-o", output, *CPU)


def test_no_room_to_write_leaves_the_earlier_output(folder):
    (folder / "out.ply").write_text("earlier")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    line = refuse("run", SMALL_MODEL, "scan.bin", "-o", "out.ply", *CPU, preexec_fn=limit_file_size)
    assert "cannot write 'out.ply'" in line
    assert (folder / "out.ply").read_text() == "earlier"
    assert sorted(os.listdir()) == ["out.ply", "scan.bin"]
