"""Files whose headers ask for far more than they hold, and others that fuzzing found."""

import io
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest
from clouds import assert_same, read_bytes

import pumice

PLY = "ply\nformat binary_little_endian 1.0\n"


def npy(description, shape=(0,), version=2):
    header = b"{'descr': %s, 'fortran_order': False, 'shape': %a}" % (description, shape)
    return b"\x93NUMPY" + struct.pack("<HI", version, len(header)) + header


def overstated_npz():
    np.savez_compressed(stream := io.BytesIO(), points=np.random.default_rng(0).random((99999, 3)))
    archive = bytearray(stream.getvalue())
    struct.pack_into("<I", archive, archive.rfind(b"PK\1\2") + 24, 2 * 10**9)
    return archive


def overstated_pcd():
    header = b"FIELDS x y z\nPOINTS 50000000\nDATA binary_compressed\n"
    return header + struct.pack("<II", 7 * 10**6, 600 * 10**6) + b"\xff" * 7 * 10**6


OVERSTATED = {
    "the header declares 4000000000": lambda: (
        f"{PLY}element vertex 4000000000\nproperty float x\nend_header\n1234"
    ),
    "its header has more than 100000 lines": lambda: PLY + "element a 0\n" * 200_000,
    "header has more than 100000 lines": lambda: "# .PCD\n" * 200_000,
    "4096 fields at most, not 4097": lambda: "FIELDS" + " a" * 10**6,
    "cannot be decompressed": overstated_pcd,
    "damaged ZIP archive": overstated_npz,
    "no valid 'descr'": lambda: npy(b"[('a', '<f4%s', (4000,))]" % (b"x" * 200_000)),
    "4096 values at most": lambda: npy(b"[('a', [], (99999999999999,))]"),
    "nests deeper than 32": lambda: npy(b"[" * 9999),
}

READ_AND_MEASURE = """
import re, sys, pumice
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
for path in sys.argv[1:]:
    try:
        pumice.read_cloud(path)
    except OSError as error:
        print(error)
print((peak() - before) // 1024)
"""


def test_false_claims_are_refused_in_little_memory(tmp_path):
    paths = [tmp_path / str(number) for number in range(len(OVERSTATED))]
    for path, make in zip(paths, OVERSTATED.values(), strict=True):
        contents = make()
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    output = subprocess.check_output([sys.executable, "-c", READ_AND_MEASURE, *paths], text=True)
    *errors, megabytes = output.splitlines()
    for reason, error in zip(OVERSTATED, errors, strict=True):
        assert reason in error
    assert int(megabytes) < 200


def test_an_archive_may_be_far_smaller_than_its_arrays(tmp_path):
    points = np.repeat(np.eye(3), 100_000, 0)
    np.savez_compressed(tmp_path / "cloud.npz", points=points)
    np.testing.assert_array_equal(pumice.read_cloud(tmp_path / "cloud.npz").positions(), points)


def test_an_archives_other_arrays_are_not_unpacked(tmp_path):
    path = tmp_path / "cloud.npz"
    np.savez_compressed(path, points=np.eye(3), images=np.zeros((10, 1000, 10_000), "u1"))
    assert pumice.read_cloud(path).omitted == ["array 'images'"]
    assert int(subprocess.check_output([sys.executable, "-c", READ_AND_MEASURE, path])) < 50


def test_a_very_long_name_of_quotes(tmp_path):
    cloud = read_bytes(tmp_path, "x,y,z,a" + '""b' * 10**6 + "\n1,2,3,4\n")
    assert list(cloud)[3] == "a" + '"b' * 10**6


def test_many_names_that_a_header_spells_alike(tmp_path):
    names = [f"{number:012b}".replace("0", " ").replace("1", "_") for number in range(4000)]
    cloud = {name: [number] for number, name in enumerate([*"xyz", *names])}
    with pytest.warns(UserWarning, match="renamed"):
        pumice.write_cloud(tmp_path / "out.ply", cloud)
    values = [column.item() for column in pumice.read_cloud(tmp_path / "out.ply").values()]
    assert values == list(range(len(cloud)))


@pytest.mark.parametrize("name", [b"\xff", rb"\ud800"])
def test_a_name_that_is_not_unicode(tmp_path, name):
    description = b"[('x', 'i1'), ('y', 'i1'), ('z', 'i1'), ('%s', 'i1')]" % name
    with pytest.warns(UserWarning, match="not UTF-8"):
        assert list(read_bytes(tmp_path, npy(description, version=3))) == [*"xyz", "\ufffd"]


@pytest.mark.parametrize(("count", "length"), [(1, 1025), (2000, 1000)])
def test_names_too_long_to_read_back_are_not_written(tmp_path, count, length):
    cloud = {name: [1] for name in [*"xyz", *(str(n).zfill(length) for n in range(count))]}
    with pytest.raises((OSError, ValueError), match="more than 1024 bytes|the limit is 1048576"):
        pumice.write_cloud(tmp_path / "out.npy", cloud)
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize("output", ["out.csv", "out.xyz"])
@pytest.mark.parametrize(("name", "written"), [("\xa0[a", "_[a"), ("x\xa0", "x_")])
def test_a_name_with_a_no_break_space_at_its_edge(tmp_path, output, name, written):
    with pytest.warns(UserWarning, match="renamed"):
        pumice.write_cloud(tmp_path / output, {field: [1] for field in [*"xyz", name]})
    assert list(pumice.read_cloud(tmp_path / output)) == [*"xyz", written]


def test_a_name_in_brackets_is_a_unit_only_after_a_space(tmp_path):
    assert list(read_bytes(tmp_path, "x,y,z,[id]\n1,2,3,4\n")) == [*"xyz", "[id]"]


def test_text_whose_every_x_is_nan_reads_back(tmp_path):
    cloud = {"x": [np.nan], "y": [2.0], "z": [3.0], "intensity": [0.5]}
    pumice.write_cloud(tmp_path / "out.pts", cloud)
    assert_same(pumice.read_cloud(tmp_path / "out.pts"), cloud)


def test_an_empty_xyz_file_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="the file is empty"):
        assert read_bytes(tmp_path, "", "cloud.xyz").size == 0


def test_points_past_a_pcd_headers_count_are_reported(tmp_path):
    contents = b"FIELDS x y z\nPOINTS 1\nDATA binary\n" + np.ones(6, "f4").tobytes()
    with pytest.warns(UserWarning, match="did not read the file's last 12 bytes"):
        omitted = read_bytes(tmp_path, contents).omitted
    assert omitted == ["last 12 bytes, which the header does not describe"]


KILLED_WHILE_WRITING = """
import resource, signal, sys, pumice
cloud = pumice.read_cloud(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
pumice.write_cloud(sys.argv[1], cloud)
"""


def test_a_kill_while_replacing_the_input_leaves_it_whole(tmp_path):
    pumice.write_cloud(path := tmp_path / "cloud.ply", np.ones((9999, 3)))
    before = path.read_bytes()
    assert subprocess.call([sys.executable, "-c", KILLED_WHILE_WRITING, path]) == -signal.SIGXFSZ
    assert path.read_bytes() == before
