"""How many threads the CPU back end takes, and that its results do not depend on that."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import pumice
from command import SMALL_MODEL, scan, succeed

UNSET = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}


def test_results_are_the_same_on_1_to_64_threads(set_threads):
    model, points = pumice.load(SMALL_MODEL, "cpu"), scan(60_000)
    x = pumice.asarray(np.random.default_rng(0).normal(size=(9, 70_001)).astype("f4"))
    results = set()
    for count in [1, 3, 64]:
        set_threads(count)
        parts = [x.cumsum(1), x.sum(), x.argmax(1), x[0] @ x[1], x * x[:, :1]]
        results.add(b"".join(np.asarray(part).tobytes() for part in [*parts, model(points)]))
    assert len(results) == 1


@pytest.mark.parametrize(
    ("variables", "options", "expected"),
    [
        ({}, [], 1),
        ({"OMP_NUM_THREADS": "3"}, [], 3),
        ({"OMP_NUM_THREADS": "3"}, ["--threads", 2], 2),
    ],
)
def test_the_option_beats_the_variable_which_beats_affinity(tmp_path, variables, options, expected):
    np.save(tmp_path / "cloud.npy", scan())
    words = ["bench", SMALL_MODEL, "cloud.npy", "--device", "cpu", "--runs", 1, "--json", *options]
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        report = succeed(*words, cwd=tmp_path, env=UNSET | variables).stdout
    finally:
        os.sched_setaffinity(0, allowed)
    assert json.loads(report)["threads"] == expected


@pytest.mark.parametrize("imports", ["pumice, torch", "torch, pumice"])
def test_pytorch_and_pumice_share_one_team(imports):
    pytest.importorskip("torch")
    script = f"""
import os, {imports}
torch.set_num_threads(3)
x = torch.ones(600, 600)
(x @ x).exp()
before = set(os.listdir("/proc/self/task"))
y = pumice.from_dlpack(x)
pumice.exp(y @ y).sum(), y[:100] + y[:100]
print(pumice.num_threads(), len(set(os.listdir("/proc/self/task")) - before))
"""
    output = subprocess.check_output([sys.executable, "-c", script], env=UNSET, text=True)
    assert output.split() == ["3", "0"]
