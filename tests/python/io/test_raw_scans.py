"""A .bin has no header: its rows are found rightly, or there is a warning or an error."""

import os
import threading

import numpy as np
import pytest
from clouds import read_bytes

import pumice


def sweep(columns, is_shuffled=False, count=3360):
    random, angle = np.random.default_rng(columns), np.linspace(0, 6, count)
    position = [30 * np.cos(angle), 30 * np.sin(angle), random.normal(-2, 0.3, count)]
    scan = np.column_stack([*position, random.random((count, columns - 3))]).astype("f4")
    return random.permutation(scan) if is_shuffled else scan


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("columns", [4, 5])
@pytest.mark.parametrize("name", ["a.bin", "a.pcd.bin"])
def test_usual_scans_are_read_without_a_word(tmp_path, name, columns, is_shuffled):
    scan = sweep(columns, is_shuffled)
    cloud = read_bytes(tmp_path, scan.tobytes(), name)
    np.testing.assert_array_equal(list(cloud.values()), scan.T)


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("count", [20, 3360])
@pytest.mark.parametrize("columns", [3, *range(6, 17), 20, 40])
def test_other_rows_need_their_names(tmp_path, columns, count, is_shuffled):
    scan = sweep(columns, is_shuffled, count)
    with pytest.raises((OSError, UserWarning), match="option 'columns'|one column after"):
        read_bytes(tmp_path, scan.tobytes(), "a.bin")
    cloud = read_bytes(tmp_path, scan.tobytes(), "a.bin", columns=[*"xyz", *"_" * (columns - 3)])
    np.testing.assert_array_equal(cloud.positions(), scan[:, :3])


@pytest.mark.parametrize(
    "contents",
    [
        sweep(4).tobytes("F"),
        sweep(4, True).tobytes("F"),
        sweep(4).astype("f8").tobytes(),
        sweep(4).round().astype("f8").tobytes(),
        sweep(4).astype(">f4").tobytes(),
        sweep(4).astype("f2").tobytes(),
        (sweep(4) * 1000).astype("i4").tobytes(),
        np.roll(sweep(4), 1, axis=1).tobytes(),
        bytes(240_000) + sweep(6).tobytes(),
    ],
    ids=range(9),
)
def test_other_layouts_are_not_taken_for_kitti(tmp_path, contents):
    with pytest.raises((OSError, UserWarning), match="float32|'columns'|one column after"):
        read_bytes(tmp_path, contents, "a.bin")


@pytest.mark.parametrize("count", [1, 2, 3360])
@pytest.mark.parametrize("is_pipe", [False, True])
def test_names_settle_it_without_an_extension(tmp_path, count, is_pipe):
    scan = np.column_stack([sweep(4, count=count), np.full(count, 1.7e18, "f4")])
    path = tmp_path / "scan"
    if is_pipe:
        os.mkfifo(path)
        threading.Thread(target=path.write_bytes, args=[scan.tobytes()]).start()
    else:
        scan.tofile(path)
    cloud = pumice.read_cloud(path, columns="x,y,z,intensity,time")
    np.testing.assert_array_equal(list(cloud.values()), scan.T)


def test_names_do_not_make_a_scan_of_text_or_of_doubles(tmp_path):
    with pytest.raises(OSError, match="byte order mark"):
        read_bytes(tmp_path, ("1 2 3\n" * 20).encode("utf-16-le"), columns="x,y,z")
    with pytest.warns(UserWarning, match="do not look like float32"):
        read_bytes(tmp_path, (sweep(3).astype("f8") / 7).tobytes(), columns="x,y,z")
