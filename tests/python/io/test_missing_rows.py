"""A text row that lacks its position keeps its place, wherever it comes."""

import numpy as np
import pytest
from clouds import read_bytes

import pumice
from command import SMALL_MODEL

NAN = np.nan
WHOLE = [[1.5, 2.5, 3.5, 0.25], [4.5, 5.5, 6.5, 0.75]]
PARTIAL = [
    (["1.5", "", "", ""], [1.5, NAN, NAN, NAN]),
    (["7", "", "", ""], [7, NAN, NAN, NAN]),
    (["1", "", "", ""], [1, NAN, NAN, NAN]),
    (["", "2.5", "", ""], [NAN, 2.5, NAN, NAN]),
    (["1.5", "2.5", "", ""], [1.5, 2.5, NAN, NAN]),
    (["", "", "", "0.5"], [NAN, NAN, NAN, 0.5]),
    (["1.5", "2.5", "3.5", ""], [1.5, 2.5, 3.5, NAN]),
    (["NA"] * 4, [NAN] * 4),
    (["#N/A"] * 4, [NAN] * 4),
    (["null", "null", "null", "0.5"], [NAN, NAN, NAN, 0.5]),
]


@pytest.mark.parametrize(("delimiter", "decimal"), [",.", ";,", "\t.", "\t,", "|.", " .", " ,"])
@pytest.mark.parametrize("header", ["", "x y z intensity", "#x y z intensity", "Survey"])
def test_in_every_place(tmp_path, delimiter, decimal, header):
    for cells, values in PARTIAL:
        for place, copies in [(0, 1), (0, 3), (1, 1), (2, 2)]:
            rows = [list(map(str, row)) for row in WHOLE]
            rows[place:place] = [[c or "?" if delimiter == " " else c for c in cells]] * copies
            lines = [header.replace(" ", delimiter), *map(delimiter.join, rows), ""]
            text = "\n".join(lines).replace(".", decimal)
            cloud = read_bytes(tmp_path, text)
            expected = WHOLE[:place] + [values] * copies + WHOLE[place:]
            np.testing.assert_array_equal(np.transpose(list(cloud.values())), expected, text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,x,y,z\nP1,,,\nP2,1,2,3\n", [[NAN] * 3, [1, 2, 3]]),
        ("x,y,z,note\n,,,lost\n# later\n1,2,3,\n", [[NAN] * 3, [1, 2, 3]]),
        ("x,y,z\nm,m,m\nNA,NA,NA\n1,2,3\n", [[NAN] * 3, [1, 2, 3]]),
        ("x,y,z\n1,,\n1,2,3\n", [[1, NAN, NAN], [1, 2, 3]]),
        ("x,y,z\nNA,NA,NA\n5,,\n", [[NAN] * 3, [5, NAN, NAN]]),
        ("3\n1,,\n1,2,3\n4,,\n", [[1, NAN, NAN], [1, 2, 3], [4, NAN, NAN]]),
        ("1,2,3,,\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_beside_labels_units_and_counts(tmp_path, text, expected):
    cloud = read_bytes(tmp_path, text)
    assert list(cloud) == [*"xyz"]
    np.testing.assert_array_equal(cloud.positions(), expected)


@pytest.mark.parametrize(
    ("text", "options", "warning", "size"),
    [
        ("x,y,z\n,,\n1,2,3\n,,\n4,5,6\n", {}, "left out 2 row", 2),
        (",,\n1,2,3\n", {}, "left out 1 row", 1),
        ("x\ty\tz\n\t\t\n1\t2\t3\n\t\t\n", {}, "left out 2 row", 1),
        ("2,,\n1,2,3\n4,5,6\n", {}, "line 1: took '2,,' for the count", 2),
        ("x,y,z\n-,-,-\n1,2,3\n", {}, "line 2: .* may be a row of units", 2),
        ("x,y,z\n#DIV/0!,,\n1,2,3\n", {}, "line 2: .* for a title", 1),
        ("1.5,,\nReport,,\n1,2,3\n", {}, "line 1: .* for a title", 1),
        ("1.5\n1 2 3\n", {}, "line 1: took '1.5' for a title", 1),
        ("P1,,,\nP2,1,2,3\n", {"columns": "_,x,y,z"}, "line 1: .* may be a title", 2),
    ],
)
def test_a_line_that_may_be_a_point_is_reported(tmp_path, text, options, warning, size):
    with pytest.warns(UserWarning, match=warning):
        assert read_bytes(tmp_path, text, **options).size == size


def test_a_short_first_row_is_a_fault_as_it_is_further_down(tmp_path):
    with pytest.raises(OSError, match="line 1: found 2 values, but a point needs 3"):
        read_bytes(tmp_path, "1.5,\n1,2,3\n")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("max_memory", [None, "18MB"])
def test_scores_stay_in_their_rows(tmp_path, max_memory):
    points = np.random.default_rng(0).uniform(0, 4, (9000, 4)).round(3)
    points[[0, 1, 5000, -1], 1:] = NAN
    text = "".join(",".join(map(str, row)).replace("nan", "") + "\n" for row in points)
    (tmp_path / "in.csv").write_text(text + ",,,\n")
    model = pumice.load(SMALL_MODEL)
    report = model.run_file(tmp_path / "in.csv", tmp_path / "out.npy", max_memory=max_memory)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), model(points))
    assert sum("left out 1 row" in warning for warning in report.warnings) == 1
