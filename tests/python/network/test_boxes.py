"""The table of boxes, and its files as Python's own readers see them."""

import csv
import json

import numpy as np
import pytest

import pumice

COLUMNS = ["x", "y", "z", "length", "width", "height", "yaw", "score", "class"]


def random_boxes(names, columns=10):
    table = np.random.default_rng(0).normal(size=(len(names), columns)).astype(np.float32)
    table[:, 0], table[:, 9] = 0, np.arange(len(names))
    return pumice.Boxes(table, names)


def read_back(boxes, path):
    boxes.write(path)
    with open(path, newline="", encoding="utf-8") as file:
        return json.load(file) if path.suffix == ".json" else list(csv.DictReader(file))


def test_columns_and_rows():
    boxes = pumice.Boxes(np.arange(24).reshape(2, 12) % 21, ["car"])
    assert boxes.centers.tolist() == [[1, 2, 3], [13, 14, 15]]
    assert boxes.sizes.tolist() == [[4, 5, 6], [16, 17, 18]]
    assert (boxes.yaws.tolist(), boxes.scores.tolist()) == ([7, 19], [8, 20])
    assert boxes.velocities.tolist() == [[10, 11], [1, 2]]
    assert boxes.names == ["class_9", "car"]
    assert boxes[boxes.scores > 10].names == boxes[-1].names == boxes[1:].names == ["car"]
    assert len(boxes[boxes.scores > 99]) == 0
    assert random_boxes(["car"]).velocities is None


@pytest.mark.parametrize("name", ["boxes.csv", "BOXES.CSV", "boxes.json"])
@pytest.mark.parametrize("extra", [[], ["vx", "vy"]])
def test_a_file_holds_every_bit(tmp_path, name, extra):
    names = ["Car", 'a "van", long', "Fußgänger", " two\nlines", "semi;colon"]
    boxes = random_boxes(names, 10 + len(extra))
    rows = read_back(boxes, tmp_path / name)
    assert [list(row) for row in rows] == [COLUMNS + extra] * len(names)
    assert [row.pop("class") for row in rows] == names
    numbers = np.float32([list(row.values()) for row in rows])
    np.testing.assert_array_equal(numbers, np.delete(boxes.table, [0, 9], 1))


def test_no_boxes_give_a_header_or_an_empty_list(tmp_path):
    assert read_back(random_boxes([]), tmp_path / "none.json") == []
    assert read_back(random_boxes([]), tmp_path / "none.csv") == []
    assert (tmp_path / "none.csv").read_text() == ",".join(COLUMNS) + "\n"


def test_a_batch_and_a_nan_are_kept(tmp_path):
    boxes = random_boxes(["a", "b"])
    boxes.table[1, 0], boxes.table[1, 4] = 3, np.nan
    rows = read_back(boxes, tmp_path / "boxes.json")
    assert [row["batch"] for row in rows] == [0, 3]
    assert rows[1]["length"] is None
    assert np.isnan(float(read_back(boxes, tmp_path / "boxes.csv")[1]["length"]))


def test_a_name_stays_text_in_a_spreadsheet(tmp_path):
    boxes = random_boxes(["=1+1", "@SUM(A1)", "-car", "a;+b"])
    written = [row["class"] for row in read_back(boxes, tmp_path / "boxes.csv")]
    assert written == ["'=1+1", "'@SUM(A1)", "'-car", "a;'+b"]
    assert [row["class"] for row in read_back(boxes, tmp_path / "boxes.json")] == boxes.names


def test_bad_arguments(tmp_path):
    with pytest.raises(ValueError, match=r"shape \[3, 7\]; expected \[boxes, 10 or 12\]"):
        pumice.Boxes(np.zeros((3, 7)))
    with pytest.raises(ValueError, match=r"expected a \.csv or a \.json"):
        random_boxes(["car"]).write(tmp_path / "boxes.ply")
    with pytest.raises(ValueError, match="box 0 has the class nan"):
        pumice.Boxes([[0] * 9 + [np.nan]]).write(tmp_path / "boxes.csv")
    assert not list(tmp_path.iterdir())
