"""A folder's inputs may be replaced, broken, in several systems, or hold stray points."""

import json
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from model_files import Network
from surveys import geo_keys, terrain, wkt, write_las

import pumice
import pumice.dask
from command import call, compile_library, report, succeed

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MODES = [{}, {"max_memory": "60MB"}, {"margins": True}]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = Network(channels=6, features=[{"kind": "offset"}, {"kind": "position"}])
    net.conv(net.conv("input", 4), 2)
    Path("net.safetensors").write_bytes(net.to_bytes())
    Path("in").mkdir()
    return pumice.load("net.safetensors")


def resumed(model, source="in", **options):
    outcomes = model.run_folder(source, "out", format="npy", resume=True, **options)
    return "".join(outcome.input.stem for outcome in outcomes if outcome.report)


@pytest.mark.parametrize("mode", MODES)
def test_resume_goes_by_the_input_that_was_read(model, mode):
    Path("other").mkdir()
    for folder, seed in ("in", 0), ("other", 1):
        np.save(f"{folder}/a.npy", terrain(50, seed))
        os.utime(f"{folder}/a.npy", (1e9, 1e9))
    assert resumed(model, **mode) == "a"
    assert resumed(model, "other", **mode) == "a"
    np.testing.assert_array_equal(np.load("out/a.npy"), model(terrain(50, 1)))
    Path("other").rename("moved")
    assert resumed(model, "moved", **mode) == ""
    np.save("out/a.npy", np.zeros(3))
    assert resumed(model, "moved", **mode) == "a"
    assert resumed(model, "moved", units="ft", **mode) == "a"


@pytest.mark.parametrize("mode", MODES)
def test_an_input_that_is_replaced_during_the_run(model, mode):
    for name in "ab":
        np.save(f"in/{name}.npy", terrain(50))

    def replace(stage, _done):
        if stage == "files" and not Path("replaced").exists():
            Path("replaced").touch()
            np.save("new.npy", terrain(50, seed=1))
            Path("new.npy").replace("in/b.npy")

    with warnings.catch_warnings(record=True, action="always") as said:
        resumed(model, progress=replace, **mode)
    is_stale = any("changed during the run" in str(warning.message) for warning in said)
    # Without margins, a run in tiles had not yet looked at the second file.
    assert is_stale == ("max_memory" not in mode)
    assert resumed(model, **mode) == "a" * ("margins" in mode) + "b" * is_stale
    merged = [terrain(50, seed=1)] + [terrain(50)] * ("margins" in mode)
    np.testing.assert_array_equal(np.load("out/b.npy"), model(np.vstack(merged))[:50])


def test_resume_without_extended_attributes(model):
    library = compile_library("no_attributes.so", "int setxattr() { return -1; }")
    environment = os.environ | {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}"}
    environment["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    np.save("in/a.npy", terrain(5))
    shutil.copytree("in", "other")
    for folder, written in ("in", 1), ("in", 0), ("other", 1), ("other", 0):
        words = ["run", "aerial", folder, "-o", "out", "--resume", "--json", "--device", "cpu"]
        assert json.loads(succeed(*words, env=environment).stdout)["files_written"] == written
    assert sorted(os.listdir("out")) == [".a.ply.pumice", "a.ply"]


def projected(name, meridian, code=None):
    authority = f',AUTHORITY["EPSG","{code}"]' if code else ""
    return f'PROJCS["{name}",PARAMETER["central_meridian",{meridian}],UNIT["metre",1]{authority}]'


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (geo_keys((3072, 32631)), geo_keys((3072, 32632)), False),
        (geo_keys((3072, 32631)), wkt(projected("UTM", 3, 32631)), True),
        (wkt(projected("Grid", 3)), wkt(projected("Grid", 9)), False),
        (wkt(projected("Grid", 3)), wkt(projected("GRID", " 3.000")), True),
        (geo_keys((3072, 26910), (4096, 5703)), geo_keys((3072, 26910), (4096, 5702)), False),
        (geo_keys((3072, 26910), (4096, 5703)), geo_keys((3072, 26910)), True),
        (geo_keys(numbers=[(3080, 3.0)]), geo_keys(numbers=[(3080, 9.0)]), False),
    ],
)
def test_margins_stay_within_a_coordinate_system(model, first, second, is_same):
    own = write_las("in/a.las", terrain(), first)
    other = write_las("in/b.las", terrain(seed=1), second)
    options = ["--margins", "--format", "npy", "--units", "m", "--device", "cpu"]
    said = report("run", "net.safetensors", "in", "-o", "out", *options)["warnings"]
    assert sum("not state the same coordinate system" in line for line in said) == 2 - 2 * is_same
    expected = model(np.vstack([own, other]) if is_same else own)[: len(own)]
    np.testing.assert_array_equal(np.load("out/a.npy"), expected)


def test_a_file_that_states_no_system(model):
    own = write_las("in/a.las", terrain())
    other = write_las("in/b.las", terrain(seed=1), geo_keys((3072, 32631)))
    with pytest.warns(UserWarning, match="a.las: it states no coordinate system"):
        assert resumed(model, margins=True) == "ab"
    np.testing.assert_array_equal(np.load("out/a.npy"), model(np.vstack([own, other]))[:1500])
    write_las("in/c.las", terrain(seed=2), geo_keys((3072, 32632)))
    with pytest.warns(UserWarning, match="took no margin"):
        assert resumed(model, margins=True) == "abc"
    np.testing.assert_array_equal(np.load("out/a.npy"), model(own))


def write_tiles_with_strays(count):
    """Each has strays near the origin, and others of its own. The first has one in the last."""
    random = np.random.default_rng(0)
    tiles = [
        np.vstack(
            [
                terrain(25_000, seed) + np.array([200 * seed, 100 * (seed % 3), 0]),
                random.uniform(0, 1, (40, 3)),
                random.uniform(0, [2000, 2000, 10], (20, 3)),
            ]
        )
        for seed in range(count)
    ]
    tiles[0][-1] = tiles[-1][0] + 0.1
    for index, tile in enumerate(tiles):
        np.save(f"in/{index}.npy", random.permutation(tile))


def assert_merged_result(model, count):
    merged = model(np.vstack([np.load(f"in/{index}.npy") for index in range(count)]))
    found = np.vstack([np.load(f"out/{index}.npy") for index in range(count)])
    np.testing.assert_allclose(found, merged, rtol=0, atol=1e-3)


def test_stray_points_are_shared_without_reading_their_files_again(model):
    write_tiles_with_strays(6)
    files = []

    def remove_earlier_inputs(stage, done):
        if stage == "files" and done < 1:
            files.append(Path(f"in/{len(files)}.npy"))
            files[-1].rename(files[-1].name)

    model.run_folder("in", "out", format="npy", margins=True, progress=remove_earlier_inputs)
    for file in files:
        Path(file.name).rename(file)
    assert_merged_result(model, 6)


def test_a_dask_client_that_is_not_the_default(model):
    distributed = pytest.importorskip("distributed")
    write_tiles_with_strays(3)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": "scratch"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        for ran in 3, 0:
            outcomes = pumice.dask.run_folder(client, model, "in", "out", format="npy", resume=True)
            assert sum(outcome.report is not None for outcome in outcomes) == ran
    assert_merged_result(model, 3)


@pytest.mark.parametrize("output", ["out", "in/out"])
@pytest.mark.parametrize("options", [[], ["--margins"], ["--format", "ply"]])
def test_bad_links_fail_alone(model, options, output):
    for name in "in/a.ply", "in/z.ply":
        pumice.write_cloud(name, terrain(5))
    links = {"0.ply": "0.ply", "b.ply": "c.ply", "c.ply": "b.ply", "z.pcd": "gone"}
    links |= {"e.ply": "a.ply/inside", "f.ply": "x" * 300}
    for name, target in (links | {"loop": "loop"}).items():
        Path("in", name).symlink_to(target)
    Path(output).mkdir()
    Path(output, "old.ply").symlink_to("old.ply")
    result = call("run", "aerial", "in", "-o", output, "--json", "--device", "cpu", *options)
    assert result.returncode == 1
    assert json.loads(result.stdout)["failures"] == [f"in/{name}" for name in sorted(links)]
    assert [pumice.read_cloud(f"{output}/{name}.ply").size for name in "az"] == [5, 5]
