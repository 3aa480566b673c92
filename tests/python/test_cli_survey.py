"""`run` on LAS files and on folders, and the options for reading and writing."""

import ctypes
import json
import os
import subprocess

import numpy as np
import pytest

import pumice
from command import SMALL_MODEL, call, refuse, report, scan, succeed

CPU = ["--device", "cpu"]
FORMATS = "choose ply, pcd, las, laz, csv or xyz, or npy for scores"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_tile(path, wkt='PROJCS["Somewhere",UNIT["metre",1]]'):
    laspy = pytest.importorskip("laspy")
    pytest.importorskip("lazrs")
    las = laspy.create(point_format=1)
    las.header.offsets = [4500000, 0, 0]
    las.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    points = scan().astype(float)
    las.x, las.y, las.z = points[:, 0] + 4500000, points[:, 1], points[:, 2]
    las.intensity = points[:, 3] * 65535
    las.classification[:] = 9
    las.withheld[::50] = 1
    las.write(path)
    return laspy, las


def test_asprs_classes_replace_only_the_classification(folder):
    contents = SMALL_MODEL.read_bytes()
    end = 8 + int.from_bytes(contents[:8], "little")
    header = contents[8:end].replace(b"tree", b"High_vegetation").replace(b"roof", b"building")
    model = len(header).to_bytes(8, "little") + header + contents[end:]
    (folder / "net.safetensors").write_bytes(model)
    laspy, las = write_tile("tile.laz")
    indices = pumice.load(model).classify(pumice.read_cloud("tile.laz"))

    result = succeed("run", "net.safetensors", "tile.laz", "-o", "tile.laz", *CPU)
    assert "replace the input's 'classification'" in result.stderr
    written = laspy.read("tile.laz")
    las.classification = np.where(las.withheld, 9, np.array([2, 5, 6])[indices])
    assert len(set(indices) - {-1}) > 1
    assert written.points.array.tobytes() == las.points.array.tobytes()
    assert written.vlrs[0].string == las.vlrs[0].string

    names = ["ground", "water", "rail"]
    pumice.write_cloud("few.las", np.eye(3), classes=[2, -1, 0], class_names=names)
    assert list(laspy.read("few.las").classification) == [10, 0, 2]


def test_other_classes_become_an_extra_field_and_feet_get_a_warning():
    laspy, las = write_tile("tile.las", 'PROJCS["Elsewhere",UNIT["foot",0.3048]]')
    assert "in feet" in succeed("run", SMALL_MODEL, "tile.las", "-o", "out.laz", *CPU).stderr
    written = laspy.read("out.laz")
    assert list(written.classification) == list(las.classification)
    with pytest.warns(UserWarning, match="in feet"):
        expected = pumice.load(SMALL_MODEL).classify(pumice.read_cloud("tile.las"))
    np.testing.assert_array_equal(written.predicted_class, expected)
    assert report("info", "out.laz")["horizontal_unit"] == "foot"
    assert "Elsewhere" in succeed("info", "out.laz").stdout


def test_options_for_reading_and_writing(folder):
    (folder / "in.txt").write_text("P1\t1,500\t2\t3\n")
    assert "option 'decimal'" in refuse("info", "in.txt")
    options = ["--columns", "_,y,x,z", "--decimal", ",", "--delimiter", "tab"]
    succeed("convert", "in.txt", "out.pcd", "--encoding", "ascii", *options)
    assert (folder / "out.pcd").read_text().endswith("DATA ascii\n1.5 2.0 3.0\n")
    assert report("info", "out.pcd")["min"] == [2, 1.5, 3]
    assert "unknown encoding" in refuse("convert", "out.pcd", "out.ply", "--encoding", "zip")
    assert "names its own fields" in refuse("info", "out.pcd", "--columns", "x,y,z")


def test_a_folder_carries_on_past_a_bad_file_and_resumes(folder):
    (folder / "in/north").mkdir(parents=True)
    scan(seed=1).tofile("in/a.bin")
    (folder / "in/b.ply").write_text("ply\n")
    pumice.write_cloud("in/north/c.pcd", scan(seed=2))
    (folder / "in/notes.md").write_text("Not a cloud")
    arguments = ["run", SMALL_MODEL, "in", "-o", "in/out", "--resume", *CPU]

    result = call(*arguments, "--json")
    assert (result.returncode, json.loads(result.stdout)["failures"]) == (1, ["in/b.ply"])
    assert "in/b.ply': it is truncated" in result.stderr
    for name, seed in [("a.ply", 1), ("north/c.pcd", 2)]:
        classes = pumice.read_cloud(f"in/out/{name}")["predicted_class"]
        np.testing.assert_array_equal(classes, pumice.load(SMALL_MODEL).classify(scan(seed=seed)))

    pumice.write_cloud("in/b.ply", scan())
    found = report(*arguments)
    assert (found["files_written"], found["files_skipped"], found["points"]) == (1, 2, 500)
    os.utime("in/out/a.ply", (0, 0))
    assert report(*arguments)["files_written"] == 1
    assert report(*arguments, "--format", "npy")["files_written"] == 3
    assert np.load("in/out/north/c.npy").shape == (500, 3)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["-o", "in"], "another folder"),
        (["-o", "out.ply"], "must name a folder"),
        (["-o", "out", "--png", "a.png"], "PNG, which shows one cloud"),
        (["-o", "out", "--format", "ply"], "clashes with"),
        (["-o", "out", "--format", "e57"], f"'e57' is not one that Pumice writes; {FORMATS}"),
        (["-o", "out", "--format", ".pts"], f"'.pts' has no place for a class; {FORMATS}"),
    ],
)
def test_folder_mistakes_write_nothing(folder, arguments, reason):
    (folder / "in").mkdir()
    for name in ["in/a.ply", "in/a.pcd"]:
        pumice.write_cloud(name, scan())
    assert reason in refuse("run", SMALL_MODEL, "in", *arguments, *CPU)
    assert len(list(folder.rglob("*"))) == 3


def test_a_surveys_notices_are_not_clouds(folder):
    (folder / "in").mkdir()
    for name in ["README.txt", "readme_first.TXT", "LICENSE.txt"]:
        (folder / "in" / name).write_text("Flown in spring.\n")
    np.savetxt("in/a.txt", scan())
    found = report("run", "aerial", "in", "-o", "out", *CPU)
    assert (found["files_written"], os.listdir("out")) == (1, ["a.txt"])
    (folder / "in/b.txt").write_text("Not a notice, so perhaps a damaged cloud.\n")
    assert call("run", "aerial", "in", "-o", "out", *CPU).returncode == 1


@pytest.mark.parametrize("output", ["in/north", "linked"])
@pytest.mark.parametrize("name", ["b.ply", "a.ply"])
def test_an_output_folder_may_not_hide_or_replace_inputs(folder, output, name):
    for made in ("in", output):
        (folder / made).mkdir()
    if output == "linked":
        (folder / "in/north").symlink_to("../linked")
    pumice.write_cloud("in/a.ply", scan())
    pumice.write_cloud(f"in/north/{name}", scan(7))
    if name == "a.ply":
        try:
            os.setxattr("in/a.ply", "user.test", b"")
        except OSError:
            pytest.skip("this file system has no extended attributes")
    assert f"holds 'in/north/{name}'" in refuse("run", SMALL_MODEL, "in", "-o", output, *CPU)
    assert os.listdir(output) == [name]
    assert pumice.read_cloud(f"in/north/{name}").size == 7


def test_resuming_leaves_no_recipe_on_a_file_that_it_did_not_write(folder):
    for made in ("in", "out"):
        (folder / made).mkdir()
    (folder / "in/a.ply").write_text("damaged")
    pumice.write_cloud("out/a.ply", scan(7))
    try:
        os.setxattr("out/a.ply", "user.test", b"")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    assert call("run", SMALL_MODEL, "in", "-o", "out", "--resume", *CPU).returncode == 1
    assert "user.pumice.recipe" not in os.listxattr("out/a.ply")


def test_an_encoding_that_the_format_lacks_is_refused_once(folder):
    (folder / "in").mkdir()
    for name in ["in/a.ply", "in/b.ply"]:
        pumice.write_cloud(name, scan())
    options = ["--format", "laz", "--encoding", "ascii", *CPU]
    assert "only for .ply and .pcd" in refuse("run", SMALL_MODEL, "in", "-o", "out", *options)
    assert not (folder / "out").exists()


def obey_permissions():
    """Takes from root, for the programs that this process starts, the right to read any folder."""
    drop_capability, override_permissions, read_and_search = 24, 1, 2
    for capability in (override_permissions, read_and_search):
        ctypes.CDLL(None).prctl(drop_capability, capability, 0, 0, 0)


@pytest.mark.parametrize("options", [[], ["--margins"]])
def test_a_folder_carries_on_past_a_closed_subfolder(folder, options):
    (folder / "in").mkdir()
    (folder / "in/lost+found").mkdir(mode=0)
    pumice.write_cloud("in/a.ply", scan())
    if subprocess.call(["ls", "in/lost+found"], preexec_fn=obey_permissions) == 0:
        pytest.skip("this user can read any folder")
    arguments = ["run", SMALL_MODEL, "in", "-o", "out", "--json", *options, *CPU]
    result = call(*arguments, preexec_fn=obey_permissions)
    assert (result.returncode, json.loads(result.stdout)["failures"]) == (1, ["in/lost+found"])
    assert "lost+found': permission denied" in result.stderr
    assert pumice.read_cloud("out/a.ply").size == 500


def test_resume_redoes_an_input_that_was_replaced_by_an_older_file(folder):
    (folder / "in").mkdir()
    run = ["run", SMALL_MODEL, "in", "-o", "out", "--format", "npy", "--resume", *CPU]
    for points in (scan(), scan()[:7]):
        points.tofile(folder / "in/a.bin")
        os.utime(folder / "in/a.bin", (1e9, 1e9))
        succeed(*run)
        assert len(np.load(folder / "out/a.npy")) == len(points)
    (folder / "out/a.npy").unlink()
    (folder / "out/a.npy").mkdir()
    assert call(*run).returncode == 1


def test_links_to_folders_are_followed_once(folder):
    for name in ("in", "elsewhere"):
        (folder / name).mkdir()
        scan().tofile(folder / name / "a.bin")
    (folder / "in/linked").symlink_to("../elsewhere")
    (folder / "in/loop").symlink_to(".")
    succeed("run", SMALL_MODEL, "in", "-o", "out", *CPU)
    assert sorted(map(str, (folder / "out").rglob("*.ply"))) == [
        f"{folder}/out/a.ply",
        f"{folder}/out/linked/a.ply",
    ]


def test_an_empty_memory_limit_is_refused():
    scan().tofile("a.bin")
    result = call("run", SMALL_MODEL, "a.bin", "-o", "a.ply", "--max-memory", "", *CPU)
    assert result.returncode != 0 and "--max-memory: is empty" in result.stderr


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ("7,1.5,2,3\n", ["--columns", "_,x,y,z"], "column 1, which the option 'columns' skips"),
        ("1,2,3\n# north wall\n4,5,6\n", [], "comments among the rows"),
        ("Easting (ft),Northing (ft),Z\n1,2,3\n", [], "units, which are not metres"),
    ],
)
def test_text_is_not_replaced_by_less(folder, text, options, reason):
    (folder / "a.csv").write_text(text)
    for command in (["convert", "a.csv", "a.csv"], ["run", "aerial", "a.csv", "-o", "a.csv", *CPU]):
        assert reason in refuse(*command, *options)
        assert (folder / "a.csv").read_text() == text


def test_an_array_is_not_replaced_by_fewer_columns():
    np.save("a.npy", scan())
    assert "column 4" in refuse("convert", "a.npy", "a.npy", "--columns", "x,y,z,_")
