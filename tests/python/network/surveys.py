"""Small LAS files, written by laspy, and the ways to run a model on one."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import pumice
from command import report

laspy = pytest.importorskip("laspy")

FOOT, US_FOOT = 0.3048, 1200 / 3937
WAYS = ["whole", "tiled", "folder", "margins", "command"]


def terrain(count=1500, seed=0):
    """Ground with a roof above one corner, in metres."""
    points = np.random.default_rng(seed).uniform([300, 500, 20], [310, 510, 20.3], (count, 3))
    points[(points[:, 0] < 305) & (points[:, 1] < 505), 2] += 5
    return points


def geo_keys(*pairs, numbers=()):
    """`numbers` are pairs too, whose values are floats."""
    entries = [(key, 0, 1, value) for key, value in pairs]
    entries += [(key, 34736, 1, index) for index, (key, _) in enumerate(numbers)]
    keys = np.array([(1, 1, 0, len(entries)), *entries], "<u2").tobytes()
    values = b"".join(struct.pack("<d", value) for _, value in numbers)
    return [(34735, keys)] + [(34736, values)] * bool(numbers)


def wkt(text):
    return [(2112, text.encode() + b"\0")]


def write_las(path, points, records=(), point_format=6, **fields):
    """Returns the positions as they were stored."""
    las = laspy.create(point_format=point_format)
    las.header.scales, las.header.offsets = [0.01] * 3, np.floor(points.min(axis=0))
    las.vlrs.extend(laspy.VLR("LASF_Projection", id_, "", payload) for id_, payload in records)
    las.x, las.y, las.z = points.T
    for name, values in fields.items():
        las[name] = values
    Path(path).parent.mkdir(exist_ok=True)
    las.write(path)
    return las.xyz


def run_in(way, source, output, model="aerial", units=None):
    """Returns the report as a dict."""
    if way == "command":
        options = ["--units", units] if units else []
        return report("run", model, source, "-o", output, "--device", "cpu", *options)
    network = pumice.load(model)
    if way in ("whole", "tiled"):
        limit = "60MB" if way == "tiled" else None
        return vars(network.run_file(source, output, max_memory=limit, units=units))
    Path("one").mkdir(exist_ok=True)
    shutil.copy(source, "one")
    options = {"format": Path(output).suffix, "margins": way == "margins", "units": units}
    (outcome,) = network.run_folder("one", "done", **options)
    outcome.output.replace(output)
    return vars(outcome.report)
