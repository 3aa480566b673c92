from contextlib import nullcontext

import numpy as np
import pytest
from clouds import assert_same, read_bytes, survey
from hypothesis import given
from hypothesis import strategies as st

import pumice

CLEAN = {
    "x": np.array([289814.15, -0.5, 1234.0]),
    "y": np.array([4320978.615, 2e-7, 3.0]),
    "z": np.array([170.76, 1.0, np.nan]),
    "intensity": np.array([0, 300, 65535], "u2"),
}


@given(
    st.sampled_from([",", ";", "\t", " ", "   ", "|", ", ", " ; "]),
    st.sampled_from(".,"),
    st.sampled_from(["{}", '"{}"']),
    st.sampled_from([None, str.lower, str.upper, str.title]),
    st.sampled_from(["", "Survey of 12 May 2024", "# made by hand\n\n// twice", "Höhe über NN,,,"]),
    st.sampled_from(["", "\n", "\n# pause", "\n,,,"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
)
def test_as_people_save_it(tmp_path, delimiter, decimal, quote, case, title, gap, end, codec):
    quote = '"{}"' if decimal in delimiter else quote
    rows = [
        [str(v).replace(".", decimal) for v in row] for row in zip(*CLEAN.values(), strict=True)
    ]
    header = [[case(name) for name in CLEAN]] if case else []
    lines = [delimiter.join(quote.format(cell) for cell in row) + gap for row in header + rows]
    mark = "\ufeff" if codec == "utf-16-be" else ""
    text = mark + "\n".join([title, *lines]).replace("\n", end)
    with pytest.warns(UserWarning, match="of empty cells") if "," in gap else nullcontext():
        assert_same(read_bytes(tmp_path, text.encode(codec)), CLEAN)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("//X,Y,Z,Intensity\n1\n1,2,3,4\n", {"intensity": 4}),
        ("# z y x\n3 2 1\n", {}),
        ("Northing;Easting;Elevation;\n2;1;3;\n", {}),
        ("X [m] Y [m] Z [m]\n1 2 3 # checked\n", {}),
        ("x,y,z\nm,m,m\n1,2,3\nx,y,z\n", {}),
        ("id,x,y,z\n# 7 8 9\n#12,1,2,3\n", {}),
        ("x,y,z,bands 1 2 3\n1,2,3,4\n", {"bands 1 2 3": 4}),
        ("sep=:\n1:2:3\n", {}),
        (",x,y,z\n7,1,2,3\n", {"column_0": 7}),
        (
            "x\ty\tz\tgap\tTime\n1\t2\t3\t\t1700000000123456789\n",
            {"gap": np.nan, "Time": 1700000000123456789},
        ),
        (
            'x,y,z,"a ""b"", c",big\n1,2,+3,NA,"1,234,567.5"\n',
            {'a "b", c': np.nan, "big": 1234567.5},
        ),
        ("x;y;z;big\n1;2;3;\u22121.234,5\n", {"big": -1234.5}),
        ("1 2 3 255 128 0\n", {"red": 255, "green": 128, "blue": 0}),
        ("1 2 3 0.6 0.8 0\n", {"nx": 0.6, "ny": 0.8, "nz": 0}),
        ("1\n1 2 3 9 8 7 6\n", {"intensity": 9, "red": 8, "green": 7, "blue": 6}),
        ("1 2 3 9 8 7 6\n", {f"column_{i}": 12 - i for i in range(3, 7)}),
    ],
)
def test_forms(tmp_path, text, expected):
    cloud = {name: values.item() for name, values in read_bytes(tmp_path, text).items()}
    np.testing.assert_equal(cloud, {"x": 1, "y": 2, "z": 3} | expected)


@pytest.mark.parametrize(
    ("text", "reason", "options", "first_point"),
    [
        (
            "x;y;z\n1,234;2,000;3\n",
            "line 2: the comma in '1,234'.*option 'decimal'",
            {"decimal": ","},
            [1.234, 2, 3],
        ),
        ("x;y;z\n1,234;2,000;3\n", "option 'decimal'", {"decimal": "."}, [1234, 2000, 3]),
        (
            "a,b,c\n1,2,3\n",
            "line 1: .*does not name x.*option 'columns'",
            {"columns": "z,y,x"},
            [3, 2, 1],
        ),
        (
            "P1,1,2,3\nP2,4,5,6\n",
            "line 1: .*'P1'.*option 'columns'",
            {"columns": "_,x,y,z"},
            [1, 2, 3],
        ),
        (
            "1 .1 .2 .3\n2 0 0 0\n3 0 0 0\n",
            "counts the rows.*option 'columns'",
            {"columns": "id,x,y,z"},
            [0.1, 0.2, 0.3],
        ),
        (
            "1001,5.5,2.5,1.5\n1005,6.5,2.5,1.5\n12,7.5,2.5,1\n",
            "may hold point numbers.*option 'columns'",
            {"columns": "_,y,x,z"},
            [2.5, 5.5, 1.5],
        ),
        ("1/2/3\n", "option 'delimiter'", {"delimiter": "/"}, [1, 2, 3]),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(
    tmp_path, text, reason, options, first_point
):
    with pytest.raises(OSError, match=reason):
        read_bytes(tmp_path, text)
    assert read_bytes(tmp_path, text, **options).positions()[0].tolist() == first_point


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("x,y,z\n1,2,3\n4,5", "line 3: found 2 values, but the header has 3; .*truncated"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2: found 6 values.*commas mark decimals"),
        ("x,y,z\n1,2,3\nTotal,2,3\n", "line 3: expected a number in column 'x'"),
        ("x,y,z\n1,b,c\n1,2,3\n", "line 2: expected a number in column 'y'"),
        ("x,y,z\n#DIV/0!,2,3\n", "line 2: expected a number in column 'x', but found '#DIV/0!'"),
        ("1,2,3\n#####,2,3\n", "line 2: expected a number in column 1"),
        ("1.5 oops 3\n1 2 3\n", "line 1: expected a number in column 2"),
        ("1.5;2;3\n0,5;2;3\n", "line 2: .*one decimal mark"),
        ("0,1,2\n0.5,0.5,0.5\n", "line 1: .*numbers of the columns"),
        ("3\n1 2 3\n", "declares 3 points, but holds 1"),
        ("1 2\n3 4\n", "line 1: found 2 values, but a point needs 3"),
        ("Dear reader,\nhello.\n", "no line holds three numbers"),
    ],
)
def test_faults_are_named(tmp_path, text, reason):
    with pytest.raises(OSError, match=reason):
        read_bytes(tmp_path, text)


def test_doubts_and_omissions_are_said(tmp_path):
    with pytest.warns(UserWarning, match="declares 1 points, but holds 2"):
        assert read_bytes(tmp_path, "1\n1 2 3\n4 5 6\n").size == 2
    cloud = read_bytes(tmp_path, "name,X (ft),Y (ft),Z (ft)\nold oak,1,2,3\n")
    assert "in feet" in cloud.unit_warnings()[0]
    with pytest.warns(UserWarning, match="left out the input's (text column 'name'|units)") as said:
        pumice.write_cloud(tmp_path / "out.ply", cloud)
    assert len(said) == 2


def test_numpy_reads_what_is_written(tmp_path):
    cloud = survey()
    table = np.column_stack(list(cloud.values()))
    for name in ["out.csv", "out.xyz"]:
        pumice.write_cloud(tmp_path / name, cloud)
    records = np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True)
    assert (records.dtype.names, records.tolist()) == (tuple(cloud), list(map(tuple, table)))
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "out.xyz"), table)
    with pytest.warns(UserWarning, match="left out 'as_i1'"):
        pumice.write_cloud(tmp_path / "out.pts", cloud)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "out.pts", skiprows=1), table[:, :3])
    assert pumice.read_cloud(tmp_path / "out.pts").size == len(table)


@pytest.mark.parametrize(
    "text", ["1,2,3 # doubtful\n4,5,6\n", "1 2 3\n4 5 6 # a\n", "x,y,z\n1,2,3\n# b\n4,5,6  # c\n"]
)
def test_comments_among_the_rows_are_reported(tmp_path, text):
    cloud = read_bytes(tmp_path, text)
    assert cloud.positions().tolist() == [[1, 2, 3], [4, 5, 6]]
    assert cloud.omitted == ["comments among the rows"]


def test_a_grid_of_heights_is_no_cloud(tmp_path):
    with pytest.raises(OSError, match="an ESRI grid"):
        read_bytes(tmp_path, "NCOLS 3\nNROWS 1\nCELLSIZE 1\n1.5 2.5 3.5\n", "terrain.asc")


@pytest.mark.parametrize(
    ("name", "dtype"), [("a.csv", "uint8"), ("a.pts", "uint8"), ("a.bin", "uint16")]
)
def test_an_intensity_that_loses_its_scale_is_reported(tmp_path, name, dtype):
    with pytest.warns(UserWarning, match=f"'intensity' is {dtype}, so models will scale it"):
        pumice.write_cloud(tmp_path / name, np.ones((2, 4), dtype))


@pytest.mark.parametrize("option", ["delimiter", "decimal"])
def test_a_separator_is_one_ascii_character(tmp_path, option):
    with pytest.raises(ValueError, match="got '·', but delimiter and decimal each take one"):
        pumice.read_cloud(tmp_path / "cloud.csv", **{option: "·"})
