"""What `--png` draws."""

from pathlib import Path

import numpy as np
import pytest
from model_files import banded, bands

import pumice
from command import report

image = pytest.importorskip("PIL.Image")

MARGIN = 16


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draw(cloud, *options, classes=("ground", "vegetation", "building")):
    """The 30 by 20 m of `bands` at 40 pixels a metre, and the legend below them."""
    Path("net").write_bytes(banded(classes).to_bytes())
    pumice.write_cloud("a.ply", cloud)
    report("run", "net", "a.ply", "-o", "b.ply", "--png", "a.png", "--device", "cpu", *options)
    pixels = np.asarray(image.open("a.png")).astype(int)
    return pixels[MARGIN : MARGIN + 790, MARGIN:-MARGIN], pixels[MARGIN + 810 :]


def hues(pixels):
    """0 for tan, 1 for green, 2 for red and -1 for the paper, whatever the shading."""
    red, green, blue = np.moveaxis(pixels, -1, 0)
    return np.select([red == blue, green > red, 2 * green > red + blue], [-1, 1, 0], 2)


@pytest.mark.parametrize("count", [1000, 30_000, 600_000])
def test_classes_are_in_place_with_no_holes_at_any_density(count):
    found = hues(draw(bands(count)[0])[0])
    assert (found[4:-4, 4:-4] >= 0).all()
    for band in range(3):
        assert (found[4:-4, 400 * band + 70 : 400 * band + 330] == band).all()


def test_a_void_stays_empty_and_the_highest_points_show():
    cloud, _ = bands(40_000)
    is_void = np.hypot(cloud["x"] - 5, cloud["y"] - 15) < 3
    cloud = {name: values[~is_void] for name, values in cloud.items()}
    is_crown = (np.hypot(cloud["x"] - 5, cloud["y"] - 5) < 3) & (np.arange(len(cloud["x"])) % 4 > 0)
    cloud["z"][is_crown], cloud["band"][is_crown] = 9, 1
    found = hues(draw(cloud)[0])
    assert (found[130:270, 130:270] == -1).all()
    assert np.mean(found[530:670, 130:270] == 1) > 0.9


def test_a_sloping_grid_has_no_moire_and_is_lighter_higher_up():
    x, y = (axis.ravel() for axis in np.mgrid[0:30:0.0371, 0:20:0.0371])
    cloud = {"x": x, "y": y, "z": 0.4 * x, "band": np.zeros_like(x)}
    light = draw(cloud)[0][40:-40, 40:-40].mean(2)
    assert light[:, -1].mean() > light[:, 0].mean() + 15
    assert np.abs(light[:, 4:] - light[:, :-4]).max() <= 3


def test_the_legend_has_each_colour_and_spells_the_names():
    cloud, _ = bands(5000)
    legend = draw(cloud, classes=["a", "b", "c"])[1]
    for color in ([0xC9, 0xA6, 0x6B], [0x3F, 0x9B, 0x4B], [0xD9, 0x48, 0x3B]):
        assert (legend == color).all(2).sum() == 20 * 20
    printable = "".join(map(chr, range(32, 127)))
    longer = draw(cloud, classes=[printable, "bâtiment 木", "w" * 200])[1]
    assert (longer < 80).all(2).sum() > 3 * (legend < 80).all(2).sum()


@pytest.mark.parametrize("points", [[[1, 2, 3]], [[0, 0, 0], [0, 9, 0]], [[np.nan, 0, 0]]])
def test_a_cloud_without_an_area_is_drawn(points):
    cloud = dict(zip("xyz", np.array(points, float).T, strict=True))
    draw({**cloud, "band": np.zeros(len(points))})
    is_tan = hues(np.asarray(image.open("a.png")).astype(int)[:-50]) == 0
    assert is_tan.any() == np.isfinite(points).all()
