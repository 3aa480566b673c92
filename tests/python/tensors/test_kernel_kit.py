"""Runs examples/kernel, which each back end's compiler builds from the public headers alone."""

import subprocess
from pathlib import Path

from command import COMMAND

EXPECTED = """\
count: 10000000 of 10000000 values are i * 2
indexer: 10000000 of 10000000 values are i * 2
[[100,   0, 220,   0, 340,   0],
 [110,   0, 230,   0, 350,   0]]
"""


def run(build, device):
    program = Path(COMMAND).with_name("kernel_" + build.partition(":")[0])
    return subprocess.run([program, device], capture_output=True, text=True, check=False)


def test_both_forms_fill_ten_million_values(device):
    for target in {device, "cpu"}:
        result = run(device, target)
        assert (result.returncode, result.stdout) == (0, EXPECTED), result.stderr
