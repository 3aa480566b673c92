"""Files whose header is wrong though their points are whole, and files of other formats."""

import struct

import numpy as np
import pytest
from clouds import read_bytes

import pumice
from command import SMALL_MODEL

POINTS = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9]], "f4")
ROWS = "1 2 3\n4 5 6\n7 8 9\n"
PROPERTIES = "property float x\nproperty float y\nproperty float z\n"
PLY = f"ply\nformat ascii 1.0\nelement vertex 3\n{PROPERTIES}end_header\n"
FACES = "element face 1\nproperty list uchar int vertex_indices\nend_header"
PCD = (
    "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 3\nHEIGHT 1\n"
    "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 3\nDATA "
)


def pcd_body(encoding):
    if encoding == "binary_compressed":
        plain = POINTS.T.tobytes()
        packed = b"".join(b"\x0b" + plain[at : at + 12] for at in (0, 12, 24))
        return struct.pack("<II", len(packed), len(plain)) + packed
    return ROWS.encode() if encoding == "ascii" else POINTS.tobytes()


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("WIDTH 3", "WIDTH 0", "do not match its POINTS 3; took 3"),
        ("HEIGHT 1", "HEIGHT 480", "do not match its POINTS 3; took 3"),
        ("POINTS 3", "POINTS 0", "do not match its POINTS 0; took 3"),
        ("POINTS 3", "POINTS 9", "do not match its POINTS 9; took 3"),
        ("WIDTH 3", "WIDTH -1", "'-1' for WIDTH, which is no count"),
        ("0 0 0 1 0 0 0", "0 0 0 1 0 0", "VIEWPOINT is not 7 numbers"),
        ("COUNT 1 1 1", "COUNT 1", "1 values for COUNT"),
        ("SIZE 4 4 4", "SIZE 4 4 4 4", "4 values for SIZE"),
        ("TYPE F F F", "TYPE F F", "2 values for TYPE"),
        ("FIELDS x y z", "FIELDS x y z\nFIELDS x y z", "repeats 'FIELDS'"),
        ("VERSION 0.7", "WIDTH 1", "repeats 'WIDTH'"),
    ],
)
def test_pcd(tmp_path, encoding, old, new, warning):
    contents = f"{PCD.replace(old, new)}{encoding}\n".encode() + pcd_body(encoding)
    with pytest.warns(UserWarning, match=warning):
        cloud = read_bytes(tmp_path, contents)
    np.testing.assert_array_equal(cloud.positions(), POINTS)
    pumice.write_cloud(tmp_path / "out.pcd", cloud)
    assert b"WIDTH 3\nHEIGHT 1\n" in (tmp_path / "out.pcd").read_bytes()


def test_guessed_pcd_sizes_must_fit_the_data(tmp_path):
    header = PCD.replace("SIZE 4 4 4", "SIZE 4") + "binary\n"
    with pytest.raises(OSError, match="SIZE, TYPE and COUNT do not match"):
        read_bytes(tmp_path, header.encode() + (POINTS.astype("f8") / 7).tobytes())


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (PCD.replace(" 3\n", " 2\n") + "ascii\n" + ROWS, "declares 2 points, but holds 3"),
        (PCD + "ascii\n" + ROWS.replace("\n", " 0\n"), "left out the last 1 value"),
        (PCD + "ascii\n" + ROWS + "# end\n", "did not read the file's lines from 14 on"),
        ("made by hand\n" + PCD + "text\n" + ROWS, "'text' for DATA; read it as ascii"),
        (PLY + ROWS.replace("\n", " "), "its lines do not match its rows"),
        (PLY + ROWS.replace(" ", "\n"), "its lines do not match its rows"),
        (PLY.replace("end_header", FACES.replace("1", "-1")) + ROWS, "-1 'face' elements"),
        (PLY.replace("x 3", "x 0") + ROWS, "declares 0 points, but holds 3"),
        (
            PLY.replace("x 3", "x 2").replace("end_header", FACES) + ROWS + "3 0 1 2\n",
            "declares 2 points, but holds 3",
        ),
        (PLY + ROWS + "3 0 1 2\n", "did not read the file's lines from 11 on"),
        (PLY.replace("end_header", FACES) + ROWS, "but not the 'face' elements"),
        (PLY.replace("element", "element vertex 3\nelement") + ROWS, "repeats the element"),
    ],
)
def test_counts_in_text(tmp_path, text, warning):
    with pytest.warns(UserWarning, match=warning):
        np.testing.assert_array_equal(read_bytes(tmp_path, text).positions(), POINTS)


def headers(*names):
    properties = "".join(f"property float {name}\n" for name in names)
    return [
        f"ply\nformat ascii 1.0\nelement vertex 1\n{properties}end_header\n",
        f"FIELDS {' '.join(names)}\nPOINTS 1\nDATA ascii\n",
        " ".join(names) + "\n",
    ]


@pytest.mark.parametrize("header", headers(*"xyz", "tag", "tag"))
def test_a_repeated_name(tmp_path, header):
    with pytest.warns(UserWarning, match="repeats the name 'tag'; read the repeat as 'tag_4'"):
        cloud = read_bytes(tmp_path, header + "1 2 3 4 5\n")
    assert {n: v.item() for n, v in cloud.items()} == {"x": 1, "y": 2, "z": 3, "tag": 4, "tag_4": 5}


@pytest.mark.parametrize("header", [*headers(*"xyz"), ""])
@pytest.mark.parametrize(
    ("word", "value"),
    [
        *[(w, np.nan) for w in ["-1.#IND", "1.#QNAN0", "1.#SNAN", "-1.#IND00e+000", "NaNQ"]],
        *[("1.#INF", np.inf), ("-1.#INF00", -np.inf), ("1.#J", np.inf)],
    ],
)
def test_old_spellings(tmp_path, header, word, value):
    with pytest.warns(UserWarning, match="as NaN or infinity"):
        cloud = read_bytes(tmp_path, f"{header}{word} 2 {word}\n")
    np.testing.assert_array_equal(cloud.positions(), [[value, 2, value]])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("header", headers(*"xyz", "intensity")[:2])
def test_a_low_count_in_pieces(tmp_path, header):
    points = np.random.default_rng(0).integers(0, 64, (9000, 4)) / 16
    np.savetxt(tmp_path / "in.dat", points, header=header.strip(), comments="")
    model = pumice.load(SMALL_MODEL)
    model.run_file(tmp_path / "in.dat", tmp_path / "out.npy", max_memory="18MB")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), model(points.astype("f4")))


PTX = "2\n1\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n1 2 3 .5\n4 5 6 .5\n"


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("PTX", PTX),
        ("OFF", "OFF\n3 1 0\n" + ROWS),
        ("OFF", "# a note\nCOFF\r\n3 0 0\r\n" + ROWS),
        ("OFF", "OFF3 0 0\n" + ROWS),
        ("OBJ", "# a note\no mesh\nv 1 2 3\nv 4 5 6\n"),
        ("STL", "solid a\n facet normal 0 0 1\n"),
        ("STL", bytes(80) + struct.pack("<I", 2) + bytes(100)),
        ("VTK", "# vtk DataFile Version 3.0\n" + ROWS),
        ("E57", b"ASTM-E57" + bytes(40)),
    ],
)
def test_other_formats_are_named(tmp_path, name, contents):
    for file in ["a.txt", "a.bin", "a.ply", "a"]:
        with pytest.raises(OSError, match=f"it is an? {name} "):
            read_bytes(tmp_path, contents, file)
    with pytest.raises(OSError, match=f"it is an? {name} "):
        read_bytes(tmp_path, b"\1\2\3", f"a.{name}")


def test_the_vertices_of_an_obj_file_can_be_named(tmp_path):
    cloud = read_bytes(tmp_path, "v 1 2 3\nv 4 5 6\n", "a.obj", columns="_,x,y,z")
    np.testing.assert_array_equal(cloud.positions(), POINTS[:2])
