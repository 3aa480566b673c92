"""A survey's files get the merged cloud's result, in one process and on a Dask cluster."""

import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from model_files import small_unet, widened

import pumice
import pumice.dask
from command import report

NAMES = [f"{name}.npy" for name in "abcdefghij"]


@pytest.fixture
def merged(tmp_path, monkeypatch):
    """The scores of a cloud, for each of its files: a grid, and a strip that overlaps it."""
    monkeypatch.chdir(tmp_path)
    net = small_unet()
    Path("net.safetensors").write_bytes(widened(net, net.nodes[-1]["name"], 1024).to_bytes())
    Path("in").mkdir()
    points = np.random.default_rng(0).uniform([-9, -9, 0, 0], [9, 9, 0.6, 1], (30_000, 4))
    owners = np.digitize(points[:, 0], [-3.1, 2.9]) * 3 + np.digitize(points[:, 1], [-2.9, 3.1])
    owners[(abs(points[:, 0] + 7) < 1) & (points[:, 3] < 0.3)] = 9
    scores = pumice.load("net.safetensors")(points)
    for index, name in enumerate(NAMES):
        np.save(f"in/{name}", points[owners == index])
    return {name: scores[owners == index] for index, name in enumerate(NAMES)}


def largest_error(folder, merged):
    return max(abs(np.load(f"{folder}/{name}") - merged[name]).max() for name in NAMES)


def written(outcomes):
    return "".join(outcome.input.stem for outcome in outcomes if outcome.report)


def test_margins_give_the_merged_clouds_result(merged, device):
    model = pumice.load("net.safetensors", device)
    model.run_folder("in", "alone", format="npy")
    model.run_folder("in", "out", format="npy", margins=True)
    assert largest_error("out", merged) < 1e-4 < 0.01 < largest_error("alone", merged)


def test_margins_within_a_memory_limit(merged):
    options = {"format": "npy", "margins": True, "max_memory": "20MB"}
    outcomes = pumice.load("net.safetensors").run_folder("in", "out", **options)
    assert outcomes[4].report.tiles > 1
    assert largest_error("out", merged) < 1e-4


def test_the_command_takes_margins(merged):
    options = ["--format", "npy", "--margins", "--device", "cpu"]
    assert report("run", "net.safetensors", "in", "-o", "out", *options)["files_written"] == 10
    assert largest_error("out", merged) < 1e-4


def test_a_mended_file_is_run_again_with_its_neighbours(merged):
    model, options = pumice.load("net.safetensors"), {"margins": True, "resume": True}
    contents = Path("in/i.npy").read_bytes()
    Path("in/i.npy").write_bytes(contents[:-1])
    with pytest.warns(UserWarning, match="in/i.npy: failed: .*truncated"):
        assert written(model.run_folder("in", "out", format="npy", **options)) == "abcdefghj"
    time.sleep(0.02)
    Path("in/i.npy").write_bytes(contents)
    assert written(model.run_folder("in", "out", format="npy", **options)) == "efhi"
    assert largest_error("out", merged) < 1e-4
    assert written(model.run_folder("in", "out", format="npy", **options)) == ""
    os.utime("net.safetensors", (time.time() + 9,) * 2)
    assert written(model.run_folder("in", "out", format="npy", **options)) == "abcdefghij"


def test_resume_notices_what_leaves_no_later_time(merged):
    try:
        os.setxattr("net.safetensors", "user.test", b"")
    except OSError:
        pytest.skip("this file system has no extended attributes")

    def resumed(model, **options):
        options = {"margins": True} | options
        return written(model.run_folder("in", "out", format="npy", resume=True, **options))

    net = small_unet()
    Path("older.safetensors").write_bytes(widened(net, net.nodes[-1]["name"], 8).to_bytes())
    model = pumice.load("net.safetensors")
    assert resumed(model) == "abcdefghij"
    assert resumed(pickle.loads(pickle.dumps(model))) == ""
    os.remove("in/i.npy")
    assert resumed(model) == "efh"
    assert resumed(model, margins=False) == "abcdefghj"
    assert resumed(model, margins=False) == ""
    for other, options in [
        (pumice.load("older.safetensors"), {}),
        (pumice.load("older.safetensors", dtype="bfloat16"), {}),
        (pumice.load("older.safetensors", dtype="bfloat16"), {"columns": "y,x,z,intensity"}),
    ]:
        assert resumed(other, margins=False, **options) == "abcdefghj"
    os.removexattr("out/a.npy", "user.pumice.recipe")
    assert resumed(other, margins=False, **options) == "a"


def test_the_command_reads_the_model_once(merged):
    os.mkfifo("pipe")
    contents = Path("net.safetensors").read_bytes()
    threading.Thread(target=Path("pipe").write_bytes, args=[contents], daemon=True).start()
    assert report("run", "pipe", "in", "-o", "out", "--device", "cpu")["files_written"] == 10


def test_the_next_file_is_read_while_one_is_computed(merged):
    """`c` turns into a pipe once the folder is listed, and is fed while `b` is held up."""
    contents, fed = Path("in/c.npy").read_bytes(), []

    def progress(stage, done):
        if done == 0.1:
            os.remove("in/c.npy")
            os.mkfifo("in/c.npy")
        if done == 0.2:
            feed = threading.Thread(target=Path("in/c.npy").write_bytes, args=[contents])
            feed.start()
            feed.join(30)
            fed.append(not feed.is_alive())

    outcomes = pumice.load("net.safetensors").run_folder("in", "out", progress=progress)
    assert (fed, written(outcomes)) == ([True], "abcdefghij")


@pytest.mark.filterwarnings("ignore:.*failed")
def test_a_cluster_gives_the_same_even_if_a_worker_is_killed(merged):
    distributed = pytest.importorskip("distributed")
    Path("in/bad.ply").write_text("ply\n")
    single = pumice.load("net.safetensors").run_folder("in", "single", format="npy", margins=True)
    # A task blocks on opening a pipe as its output, so the job cannot end before the kill.
    Path("out").mkdir()
    os.mkfifo("out/e.npy")

    def is_held_up():
        files = [
            frame.f_locals.get("file")
            for frame in sys._current_frames().values()
            if frame.f_code.co_name == "_run_file"
        ]
        return any(file.output.name == "e.npy" for file in files)

    def holds_a_result(dask_worker):
        return any(key.startswith("_run_file") for key in dask_worker.data)

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": "scratch"}
    with (
        ThreadPoolExecutor(1) as background,
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        arguments = client, "net.safetensors", "in", "out"
        job = background.submit(pumice.dask.run_folder, *arguments, format="npy")
        while not job.done() and not (
            held := [w for w, is_ in client.run(is_held_up).items() if is_]
        ):
            time.sleep(0.1)
        assert not job.done(), job.result()
        victim = client.run(os.getpid)[held[0]]
        # Dask would run a finished task again if its result died with the worker.
        deadline = time.monotonic() + 60
        while any(client.run(holds_a_result).values()) and time.monotonic() < deadline:
            time.sleep(0.1)
        kept = client.run(holds_a_result)[held[0]]
        os.remove("out/e.npy")
        finished = {path: path.stat().st_mtime_ns for path in Path("out").glob("?.npy")}
        os.kill(victim, signal.SIGKILL)
        outcomes = job.result(120)
        assert not kept
        assert {path: path.stat().st_mtime_ns for path in finished} == finished
        os.remove("out/a.npy")
        again = client, pumice.load("net.safetensors"), *arguments[2:]
        options = {"format": "npy", "resume": True, "dtype": np.float32}
        assert written(pumice.dask.run_folder(*again, **options)) == "a"

    assert [outcome.report for outcome in outcomes] == [outcome.report for outcome in single]
    assert [outcome.input.name for outcome in outcomes if outcome.error] == ["bad.ply"]
    assert sorted(os.listdir("out")) == NAMES
    for name in NAMES:
        assert Path("out", name).read_bytes() == Path("single", name).read_bytes()
    assert largest_error("out", merged) < 1e-4
