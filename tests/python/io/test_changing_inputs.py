"""An input that changes while it is read gives an error, and the program's SIGBUS stays its own."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import pumice
from command import SMALL_MODEL

pytestmark = pytest.mark.filterwarnings("ignore")

PRELUDE = f"""
import mmap, os, shutil, signal, sys, threading, time, pumice
path = sys.argv[1]
def run(progress):
    model = pumice.load({str(SMALL_MODEL)!r})
    model.run_file(path, path + ".out.ply", max_memory="18MB", progress=progress)
def catches_sigbus():
    caught = open("/proc/self/status").read().split("SigCgt:")[1].split()[0]
    return bool(int(caught, 16) >> (signal.SIGBUS - 1) & 1)
"""


def python(script, path, *flags):
    words = [sys.executable, *flags, "-c", PRELUDE + script, path]
    return subprocess.run(words, capture_output=True, text=True, timeout=120, check=False)


def write(path, count=40_000):
    pumice.write_cloud(path, np.random.default_rng(0).uniform(0, 4, (count, 4)).astype("f4"))
    return path


@pytest.mark.parametrize("extension", ["las", "laz", "ply", "pcd", "npy", "csv", "bin"])
def test_shrinking_between_pieces(tmp_path, extension):
    script = """
try:
    run(lambda stage, done: done > 0 and os.truncate(path, 1000))
except OSError as error:
    print(error, catches_sigbus())
"""
    result = python(script, write(tmp_path / f"in.{extension}"))
    assert result.stdout.count("cannot read") == 1, result
    assert "changed while it was being read" in result.stdout
    assert result.stdout.endswith("False\n")
    assert [path.name for path in tmp_path.iterdir()] == [f"in.{extension}"]


@pytest.mark.parametrize("extension", ["las", "laz", "ply"])
def test_shrinking_during_a_whole_read(tmp_path, extension):
    script = """
expected = pumice.read_cloud(path).positions()
shutil.copy(path, path + ".whole")
for attempt in range(12):
    shutil.copy(path + ".whole", path)
    cut = threading.Timer(attempt / 2000, os.truncate, [path, 5000])
    cut.start()
    try:
        assert (pumice.read_cloud(path).positions() == expected).all()
    except OSError as error:
        assert "changed while" in str(error) or "truncated" in str(error), error
    cut.join()
assert not catches_sigbus()
"""
    result = python(script, write(tmp_path / f"in.{extension}", 400_000))
    assert result.returncode == 0, result


def rewrite_keeping_the_time(path):
    status = path.stat()
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def rename_over(path):
    write(path.with_stem("new")).replace(path)


@pytest.mark.parametrize("replace", [rewrite_keeping_the_time, rename_over])
def test_replacing(tmp_path, replace):
    path, model = write(tmp_path / "in.ply"), pumice.load(SMALL_MODEL)
    with pytest.raises(OSError, match="changed while it was being read"):
        model.run_file(
            path, tmp_path / "out.ply", max_memory="18MB", progress=lambda *_: replace(path)
        )


@pytest.mark.parametrize("flags", [[], ["-X", "faulthandler"]])
def test_the_programs_own_bus_error_is_not_swallowed(tmp_path, flags):
    script = """
import resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with open(path + ".other", "w+b") as other:
    other.truncate(4096)
    pages = mmap.mmap(other.fileno(), 4096)
    other.truncate(0)
run(lambda stage, done: done > 0 and pages[0])
"""
    result = python(script, write(tmp_path / "in.ply"), *flags)
    assert result.returncode == -signal.SIGBUS
    assert ("Bus error" in result.stderr) == bool(flags)


def test_the_programs_handler_works_during_and_after_a_read(tmp_path):
    script = """
calls = []
signal.signal(signal.SIGBUS, lambda *_: calls.append(1))
run(lambda stage, done: done > 0 and not calls and signal.raise_signal(signal.SIGBUS))
signal.raise_signal(signal.SIGBUS)
print(len(calls))
"""
    assert python(script, write(tmp_path / "in.ply")).stdout == "2\n"
