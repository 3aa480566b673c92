"""Character encodings. Python's codecs write the files."""

import numpy as np
import pytest
from clouds import read_bytes

import pumice


def text_file(kind, names):
    """One point, whose values count from 1."""
    names = [*"xyz", *names]
    row = " ".join(str(i + 1) for i in range(len(names))) + "\n"
    properties = "".join(f"property float {name}\n" for name in names)
    return {
        "table": " ".join(names) + "\n",
        "ply": f"ply\nformat ascii 1.0\nelement vertex 1\n{properties}end_header\n",
        "pcd": f"FIELDS {' '.join(names)}\nPOINTS 1\nDATA ascii\n",
    }[kind] + row


def values(cloud):
    return [column.item() for column in cloud.values()]


@pytest.mark.parametrize("kind", ["table", "ply", "pcd"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_unicode_names_are_kept(tmp_path, kind, codec):
    names = ["Intensität", "高" * 300, "\U0001f332"]
    cloud = read_bytes(tmp_path, ("\ufeff" + text_file(kind, names)).encode(codec))
    assert list(cloud) == [*"xyz", *names]
    assert values(cloud) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("kind", ["table", "ply", "pcd"])
@pytest.mark.parametrize(
    ("codec", "names", "first"),
    [("cp1252", ["Höhe", "Hähe"], "H\ufffdhe"), ("cp1251", ["цвет", "угол"], "\ufffd" * 4)],
)
def test_a_code_page_keeps_every_column(tmp_path, kind, codec, names, first):
    with pytest.warns(UserWarning, match="save the file as UTF-8"):
        cloud = read_bytes(tmp_path, text_file(kind, [*names, "time"]).encode(codec))
    assert list(cloud) == [*"xyz", first, first + "_4", "time"]
    assert values(cloud) == [1, 2, 3, 4, 5, 6]


def test_the_option_restores_a_name(tmp_path):
    contents = text_file("table", ["Höhe"]).encode("cp1252")
    assert read_bytes(tmp_path, contents, columns="x,y,z,Höhe")["Höhe"].item() == 4


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_utf16_needs_its_mark(tmp_path, codec):
    with pytest.raises(OSError, match="UTF-16 needs a byte order mark"):
        read_bytes(tmp_path, text_file("table", []).encode(codec), "cloud.csv")


@pytest.mark.parametrize("mark", [b"\xff\xfe", b"\xfe\xff"])
@pytest.mark.parametrize("points", [2, 2000])
def test_a_scan_may_start_like_utf16(tmp_path, mark, points):
    scan = np.random.default_rng(0).normal([9, -5, 1, 0.5], 0.1, (points, 4)).astype("f4")
    contents = mark + scan.tobytes()[2:]
    cloud = read_bytes(tmp_path, contents, "scan.bin")
    assert np.stack(list(cloud.values()), axis=1).tobytes() == contents


def test_numpy_names_in_both_directions(tmp_path):
    path = tmp_path / "cloud.npy"
    latin = np.ones(1, [(name, "f4") for name in [*"xyz", "Höhe"]])
    np.save(path, latin)
    assert list(pumice.read_cloud(path)) == [*"xyz", "Höhe"]
    names = (*"xyz", "Höhe", "高", "\U0001f332")
    pumice.write_cloud(path, {name: [1.0] for name in names})
    assert np.load(path).dtype.names == names
