"""`pumice evaluate`, against scores that NumPy works out from a run's classes."""

import json
from pathlib import Path

import numpy as np
import pytest
from model_files import banded, bands

import pumice
from command import call, refuse, report, succeed

CPU = ["--device", "cpu"]
NAMES = ["ground", "vegetation", "building"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net").write_bytes(banded(NAMES).to_bytes())


def survey(name, codes, seed=0, count=3000, field="classification"):
    """Writes points with random true codes, and returns those and the model's classes."""
    cloud, predicted = bands(count, seed)
    truth = np.random.default_rng(seed + 1).choice(codes, count).astype(np.uint8)
    Path(name).parent.mkdir(exist_ok=True)
    pumice.write_cloud(name, {**cloud, field: truth})
    return truth, predicted


def check(found, truth, predicted, codes=([2], [3, 4, 5], [6])):
    is_run = ~np.isin(truth, [7, 18])
    truth, predicted = truth[is_run], predicted[is_run]
    index = np.select([np.isin(truth, own) for own in codes], range(3), -1)
    true, got = index[index >= 0], predicted[index >= 0]
    assert (found["scored_points"], found["left_out_points"]) == (len(true), sum(~is_run))
    assert found["accuracy"] == pytest.approx(np.mean(true == got))
    for i in range(3):
        right = np.sum((true == i) & (got == i))
        assert found["confusion"][i] == np.bincount(got[true == i], minlength=3).tolist()
        assert found["iou"][i] == pytest.approx(right / np.sum((true == i) | (got == i)))
        assert found["precision"][i] == pytest.approx(right / np.sum(got == i))
        recall = pytest.approx(right / np.sum(true == i)) if i in true else None
        assert found["recall"][i] == recall
    assert found["mean_iou"] == pytest.approx(np.mean([found["iou"][i] for i in set(true)]))
    unknown = zip(*np.unique(truth[index < 0], return_counts=True), strict=True)
    assert found["unknown_points"] == {str(code): count for code, count in unknown}
    is_ground, said_ground = index == 0, predicted == 0
    assert found["ground_errors"] == pytest.approx(
        {
            "type_1": np.mean(~said_ground[is_ground]),
            "type_2": np.mean(said_ground[~is_ground]),
            "total": np.mean(is_ground != said_ground),
        }
    )


@pytest.mark.parametrize("codes", [[1, 2, 3, 4, 5, 6, 7, 9, 17], [0, 2]])
def test_scores(codes, device):
    truth, predicted = survey("a.las", codes)
    found = report("evaluate", "net", "a.las", "--device", device)
    check(found, truth, predicted)
    assert (found["classes"], found["warnings"]) == (NAMES, [])
    text = succeed("evaluate", "net", "a.las", *CPU).stdout
    assert f"{found['accuracy']:.2%}" in text
    assert f"type II {found['ground_errors']['type_2']:.2%}" in text


def test_pieces_give_the_same_scores_and_picture():
    truth, predicted = survey("a.las", [1, 2, 5, 6], count=100_000)
    whole = report("evaluate", "net", "a.las", "--png", "whole.png", *CPU)
    tiled = report("evaluate", "net", "a.las", "--png", "out.png", "--max-memory", "90MB", *CPU)
    check(tiled, truth, predicted)
    assert tiled["confusion"] == whole["confusion"]
    assert (Path("out.png").read_bytes() == Path("whole.png").read_bytes()) is True


@pytest.mark.parametrize("options", [[], ["--margins"]])
def test_a_folder_is_pooled_and_carries_on_past_a_bad_file(options):
    parts = [survey("in/a.las", [2, 5, 6, 9], 1), survey("in/b.ply", [0, 2], 2, 500)]
    survey("in/raw.las", [0, 1], 3)
    result = call("evaluate", "net", "in", "--json", *options, *CPU)
    assert result.returncode == 1
    assert "raw.las' has no classes to compare with" in result.stderr
    found = json.loads(result.stdout)
    assert found["failures"] == ["in/raw.las"]
    for file, part in zip(found["files"], parts, strict=True):
        check(file, *part)
    check(found, *map(np.concatenate, zip(*parts, strict=True)))
    totals = [file["ground_errors"]["total"] for file in found["files"]]
    assert found["mean_ground_error"] == pytest.approx(np.mean(totals))


def test_labels_are_indices_and_other_codes_can_be_given():
    truth, predicted = survey("a.ply", [0, 1, 2, 255], field="label")
    check(report("evaluate", "net", "a.ply", *CPU), truth, predicted, [[0], [1], [2]])
    truth, predicted = survey("a.csv", [2, 3, 5, 6, 8, 17], field="surveyed")
    options = ["--truth", "surveyed", "--classes", "ground=2,3,8", "building=6,bridge"]
    found = report("evaluate", "net", "a.csv", *options, *CPU)
    check(found, truth, predicted, [[2, 3, 8], [4, 5], [6, 17]])


def test_classes_without_codes_are_pointed_out():
    truth, predicted = survey("a.las", [0, 1, 2])
    Path("net").write_bytes(banded(["a", "b", "c"]).to_bytes())
    found = report("evaluate", "net", "a.las", *CPU)
    assert found["accuracy"] == pytest.approx(np.mean(truth == predicted))
    assert found["ground_errors"] is None
    assert "taken to hold their indices" in found["warnings"][0]
    Path("net").write_bytes(banded(["ground", "tree", "roof"]).to_bytes())
    found = report("evaluate", "net", "a.las", *CPU)
    assert found["accuracy"] == pytest.approx(np.mean(predicted[truth == 2] == 0))
    assert "first 'tree', have no code" in found["warnings"][0]


def test_the_picture_shows_where_the_mistakes_are():
    image = pytest.importorskip("PIL.Image")
    cloud, predicted = bands(20_000)
    truth = np.array([2, 5, 6], np.uint8)[predicted]
    truth[(predicted == 2) & (cloud["y"] > 10)] = 2
    pumice.write_cloud("a.las", {**cloud, "classification": truth})
    succeed("evaluate", "net", "a.las", "--png", "a.png", *CPU)
    pixels = np.asarray(image.open("a.png")).astype(int)[:820]
    rows, columns = np.nonzero(np.ptp(pixels, axis=2) > 60)
    assert (pixels[rows, columns].argmax(1) == 0).all()
    assert len(rows) == pytest.approx(400 * 400, rel=0.05)
    assert (rows.mean(), columns.mean()) == pytest.approx((216, 1016), abs=10)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["bare.ply"], "has no field 'classification' with true classes, but only 'x', 'y'"),
        (["a.las", "--truth", "x"], "expected classes, which are whole numbers"),
        (["a.las", "--classes", "tree=5"], "no class 'tree'; its classes are 'ground, veg"),
        (["a.las", "--classes", "building=2"], "'ground' and 'building' both have the code 2"),
        (["a.las", "--classes", "building"], "NAME=CODES"),
        (["a.las", "--png", "a.las"], "will not replace the input"),
        (["a.las", "--margins"], "for a folder"),
        ([".", "--png", "a.png"], "PNG, which shows one cloud"),
    ],
)
def test_refusals(arguments, reason):
    survey("a.las", [2, 6], count=50)
    pumice.write_cloud("bare.ply", bands(50)[0])
    assert reason in refuse("evaluate", "net", *arguments, *CPU)
