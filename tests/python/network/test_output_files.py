"""A run from points writes every output, or says which it left out."""

from pathlib import Path

import numpy as np
import pytest
from model_files import Network, scene

import pumice
from command import refuse, report

CPU = ["--device", "cpu"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    np.save("in/scan.npy", scene())
    net = Network()
    fine = net.conv("input", 3)
    coarse = net.layer("strided_conv", fine, 5, stride=2, padding=1)
    pooled = net.node("global_max_pool", coarse)
    outputs = {"fine": fine, "coarse": coarse, "pooled": pooled}
    outputs = [{"name": name, "node": node} for name, node in outputs.items()]
    Path("all").write_bytes(net.to_bytes(*outputs))
    Path("other").write_bytes(net.to_bytes(*outputs[1:]))


@pytest.mark.parametrize(
    ("words", "path"), [("all in/scan.npy -o a.npz", "a.npz"), ("other in -o out", "out/scan.npz")]
)
def test_an_npz_file_has_every_output(words, path):
    assert not report("run", *words.split(), *CPU).get("warnings")
    outputs = pumice.load(words.split()[0]).outputs(scene())
    expected = {name: output.values for name, output in outputs.items()}
    expected["coarse.coordinates"] = outputs["coarse"].coordinates
    with np.load(path) as found:
        assert sorted(found) == sorted(expected)
        for name, values in expected.items():
            np.testing.assert_array_equal(found[name], values.numpy(), strict=True)


def test_no_output_is_dropped_in_silence():
    (warning,) = report("run", "all", "in/scan.npy", "-o", "a.npy", *CPU)["warnings"]
    assert "did not write the output(s) 'coarse', 'pooled'" in warning
    assert "write its outputs to a .npz" in refuse(
        "run", "other", "in/scan.npy", "-o", "a.npy", *CPU
    )
    assert "a picture needs" in refuse("run", "all", "in/scan.npy", "-o", "a.npz", "--png", "a.png")
