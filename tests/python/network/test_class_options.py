"""The options that say how a run writes its classes."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from model_files import banded, bands
from surveys import laspy, write_las

import pumice
from command import refuse, report, succeed

CPU = ["--device", "cpu"]
CODES = np.array([2, 5, 6])
CLOUD, CLASSES = bands(60_000)
GIVEN = np.random.default_rng(1).choice([1, 2, 9, 17], len(CLASSES)).astype(np.uint8)
LOGITS = CLOUD["band"][:, None].astype(float) * [0, 2, 4] + [0, -1, -4]
CONFIDENCE = np.exp(LOGITS).max(1) / np.exp(LOGITS).sum(1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net").write_bytes(banded(["ground", "vegetation", "building"]).to_bytes())
    Path("in").mkdir()
    pumice.write_cloud("in/a.las", {**CLOUD, "classification": GIVEN})


def run(output, *options, source="in/a.las"):
    return report("run", "net", source, "-o", output, *options, *CPU)


@pytest.mark.parametrize("way", ["whole", "tiled", "folder"])
def test_all_options_together(way, device):
    options = ["--keep", "water,17", "--confidence", "--min-confidence", "0.55"]
    paths = ["in", "-o", "out"] if way == "folder" else ["in/a.las", "-o", "a.las"]
    if way == "tiled":
        options += ["--max-memory", "70MB" if device == "cpu" else "4GB"]
    found = report("run", "net", *paths, *options, "--device", device)
    las = laspy.read("out/a.las" if way == "folder" else "a.las")
    is_kept = np.isin(GIVEN, [9, 17])
    expected = np.where(is_kept, GIVEN, np.where(CONFIDENCE < 0.55, 1, CODES[CLASSES]))
    np.testing.assert_array_equal(las.classification, expected)
    np.testing.assert_allclose(las.confidence, CONFIDENCE, rtol=1e-5)
    assert found["class_codes"] == [2, 5, 6]
    assert found["class_counts"] == [np.sum(expected == code) for code in CODES]
    assert found["kept_points"] == is_kept.sum()
    assert found["uncertain_points"] == np.sum(expected == 1) > 0


def test_the_report_shows_what_the_file_gets():
    assert "class 6 " in succeed("run", "net", "in/a.las", "-o", "a.las", *CPU).stdout
    assert run("a.ply")["class_codes"] == [0, 1, 2]


@pytest.mark.parametrize("output", ["a.las", "a.ply"])
def test_another_field_leaves_the_classification(output):
    found = run(output, "--field", "guess", "--keep", "9", "--classes", "vegetation=4,3")
    cloud = pumice.read_cloud(output)
    np.testing.assert_array_equal(cloud["classification"], GIVEN)
    expected = np.where(GIVEN == 9, 9, np.array([2, 4, 6])[CLASSES])
    np.testing.assert_array_equal(cloud["guess"], expected)
    assert found["class_field"] == "guess"
    assert not any("replace" in warning for warning in found["warnings"])


def test_with_indices_a_kept_or_uncertain_point_has_none():
    run("a.ply", "--keep", "9", "--min-confidence", "0.55")
    expected = np.where((GIVEN == 9) | (CONFIDENCE < 0.55), -1, CLASSES)
    np.testing.assert_array_equal(pumice.read_cloud("a.ply")["predicted_class"], expected)


def test_only_classes_that_are_lost_give_a_warning():
    assert "replace the input's 'classification'" in run("a.las", "--keep", "9,17")["warnings"][0]
    assert run("a.las", "--keep", "2,9", "--keep", "17")["warnings"] == []
    pumice.write_cloud("bare.ply", CLOUD)
    assert "kept no class" in run("a.ply", "--keep", "9", source="bare.ply")["warnings"][0]


def test_resuming_notices_each_option():
    shutil.rmtree("in")
    Path("in").mkdir()
    pumice.write_cloud("in/a.las", bands(50)[0])
    options = []
    for more in ["--keep=9", "--keep=17", "--field=a", "--confidence", "--min-confidence=0.1"]:
        options.append(more)
        assert run("out", "--resume", *options, source="in")["files_written"] == 1
    for written in (1, 0):
        found = run("out", "--resume", *options, "--classes", "ground=8", source="in")
        assert found["files_written"] == written


def test_a_code_that_the_point_format_cannot_hold_is_refused():
    write_las("old.las", np.eye(3), point_format=1)
    line = refuse("run", "aerial", "old.las", "-o", "a.las", "--classes", "building=64", *CPU)
    assert "point format 1 holds none above 31" in line


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("-o a.las --keep lake", "ASPRS names such as water, but got 'lake'"),
        ("-o a.las --keep 256", "expected one from 0 to 255"),
        ("-o a.las --classes ground=300", "expected one from 0 to 255"),
        ("-o a.las --min-confidence 50", "a probability from 0 to 1"),
        ("-o a.las --min-confidence nan", "a probability from 0 to 1"),
        ("-o a.las --field Z", "holds something else"),
        ("-o a.las --field confidence --confidence", "holds something else"),
        ("-o a.ply --classes ground=8", "name a field for the codes"),
        ("-o a.npy --confidence", "need an output that holds points"),
    ],
)
def test_refusals(options, reason):
    assert reason in refuse("run", "net", "in/a.las", *options.split(), *CPU)
