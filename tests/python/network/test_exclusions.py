"""Withheld points and noise take no part in a run, and keep their class."""

from pathlib import Path

import numpy as np
import pytest
from model_files import Network
from surveys import WAYS, laspy, run_in, terrain, write_las

import pumice
from command import report

CODES = np.array([2, 5, 6])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_marked(path, point_format=6):
    """Returns the positions, the classes, and which points take part."""
    given = np.tile(np.array([0, 1, 0, 7, 18, 9, 7, 0, 0, 0], "u1"), 150)
    withheld = np.tile(np.array([0, 0, 0, 0, 0, 1, 1, 1, 0, 0], "u1"), 150)
    takes_part = np.isin(np.arange(1500) % 10, [0, 1, 2, 8, 9])
    points = terrain() - np.outer(~takes_part, [0, 0, 1])
    fields = {"classification": given, "withheld": withheld}
    return write_las(path, points, (), point_format, **fields), given, takes_part


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_run(way, point_format):
    points, given, takes_part = write_marked("in.las", point_format)
    expected = pumice.load("aerial")(points[takes_part])

    found = run_in(way, "in.las", "out.npy")
    counts = [found[f"{reason}_points"] for reason in ("withheld", "noise", "skipped")]
    assert (counts, sum(found["class_counts"])) == ([450, 300, 0], 750)
    np.testing.assert_array_equal(np.load("out.npy")[takes_part], expected)
    assert np.isnan(np.load("out.npy")[~takes_part]).all()

    assert run_in(way, "in.las", "out.las")["warnings"] == []
    given[takes_part] = CODES[expected.argmax(1)]
    np.testing.assert_array_equal(laspy.read("out.las").classification, given)
    np.testing.assert_array_equal(laspy.read("out.las").withheld, laspy.read("in.las").withheld)


def test_a_cloud_in_memory_and_a_converted_one():
    points, given, takes_part = write_marked("in.las")
    model, cloud = pumice.load("aerial"), pumice.read_cloud("in.las")
    classes = model.classify(cloud)
    np.testing.assert_array_equal(classes[takes_part], model.classify(points[takes_part]))
    assert set(classes[~takes_part]) == {-1}
    pumice.write_cloud("out.las", cloud, classes=classes, class_names=model.class_names)
    expected = np.where(takes_part, CODES[classes], given)
    np.testing.assert_array_equal(laspy.read("out.las").classification, expected)

    fields = {f"scalar_{name.title()}": cloud[name] for name in ("classification", "withheld")}
    pumice.write_cloud("in.ply", {axis: cloud[axis] for axis in "xyz"} | fields)
    model.run_file("in.ply", "out.ply")
    np.testing.assert_array_equal(pumice.read_cloud("out.ply")["predicted_class"], classes)


@pytest.mark.parametrize("name", ["label", "class", "predicted_class"])
def test_other_labels_are_not_noise(name):
    columns = dict(zip("xyz", terrain(4).T, strict=True)) | {name: np.array([7, 18, 7, 18])}
    assert pumice.load("aerial").classify(columns).min() >= 0


def test_they_are_no_part_of_a_margin():
    points, _, takes_part = write_marked("in/a.las")
    other = write_las("in/b.las", terrain(500, seed=1))
    options = ["--margins", "--format", "npy", "--device", "cpu"]
    found = report("run", "aerial", "in", "-o", "out", *options)
    assert (found["withheld_points"], found["noise_points"]) == (450, 300)
    expected = pumice.load("aerial")(np.vstack([other, points[takes_part]]))[:500]
    np.testing.assert_array_equal(np.load("out/b.npy"), expected)


@pytest.mark.parametrize("way", WAYS)
def test_a_file_of_nothing_else(way):
    write_las("in.las", terrain(5), classification=np.full(5, 18))
    assert run_in(way, "in.las", "out.las")["voxels"] == 0
    assert list(laspy.read("out.las").classification) == [18] * 5


def test_a_run_on_an_earlier_output():
    write_marked("in.las")
    run_in("command", "in.las", "first.las")
    run_in("command", "first.las", "second.las")
    assert laspy.read("second.las").points == laspy.read("first.las").points

    net = Network(channels=3, features=[{"kind": "offset"}])
    net.linear("input", 2)
    net.metadata["classes"] = ["ground", "noise"]
    Path("net.safetensors").write_bytes(net.to_bytes())
    write_las("in.las", terrain())
    first = run_in("command", "in.las", "first.las", "net.safetensors")
    second = run_in("command", "first.las", "second.las", "net.safetensors")
    assert second["noise_points"] == first["class_counts"][1] > 0
    assert any("if an earlier run marked them" in line for line in second["warnings"])
