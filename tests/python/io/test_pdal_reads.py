"""PDAL, which is stricter than laspy, reads what each LAS and LAZ writer makes."""

import numpy as np
import pytest
from clouds import survey

import pumice
from command import SMALL_MODEL, succeed

laspy = pytest.importorskip("laspy")
pytest.importorskip("lazrs")
from las_files import pdal, plain_las, read_with_pdal  # noqa: E402


def assert_positions(found, expected):
    np.testing.assert_allclose(np.c_[found["X"], found["Y"], found["Z"]], expected, 0, 1e-6)


@pytest.mark.parametrize("name", ["out.las", "out.laz"])
@pytest.mark.parametrize("colors", [[], ["red", "green", "blue"], ["red", "green", "blue", "nir"]])
def test_a_new_file(tmp_path, name, colors):
    cloud = survey() | dict.fromkeys(colors, np.arange(40, dtype="u2"))
    pumice.write_cloud(tmp_path / name, cloud)
    found = read_with_pdal(tmp_path / name)
    for field, values in cloud.items():
        known = {"nir": "Infrared"}.get(field, field if "_" in field else field.title())
        np.testing.assert_allclose(found[known], values, 0, 1e-6)


@pytest.mark.parametrize("name", ["out.las", "out.laz"])
@pytest.mark.parametrize("limit", [[], ["--max-memory", "200MB"]])
@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.4", 1), ("1.4", 8)])
def test_a_run(tmp_path, version, point_format, limit, name):
    las = plain_las(300, point_format, version, extras=[("old", "u2")])
    las.write(tmp_path / "in.laz")
    succeed(
        "run", SMALL_MODEL, tmp_path / "in.laz", "-o", tmp_path / name, "--device", "cpu", *limit
    )
    # Before LAS 1.4, PDAL reads extra bytes only on request.
    found = read_with_pdal(tmp_path / name, use_eb_vlr=True)
    assert_positions(found, las.xyz)
    np.testing.assert_array_equal(found["old"], las["old"])
    classes = laspy.read(tmp_path / name)["predicted_class"]
    np.testing.assert_array_equal(found["predicted_class"], classes)


@pytest.mark.parametrize(
    ("name", "written"),
    [("1st", "extra_1st"), ("_id", "extra__id"), ("Classification", "original_Classification")],
)
def test_names_that_pdal_would_refuse_or_mistake(tmp_path, name, written):
    cloud = survey(2) | {"classification": np.uint8([2, 6]), name: np.array([0.5, 700])}
    with pytest.warns(UserWarning, match=f"moved '{name}' to the extra field '{written}'"):
        pumice.write_cloud(tmp_path / "out.las", cloud)
    found = read_with_pdal(tmp_path / "out.las")
    assert (list(found["Classification"]), list(found[written])) == ([2, 6], [0.5, 700])


@pytest.mark.parametrize("name", ["in.laz", "in.copc.laz"])
def test_what_pdal_writes_gives_no_warning(tmp_path, name):
    las = plain_las(110_000)
    las.write(tmp_path / "plain.las")
    options = [] if "copc" in name else ["--writers.las.forward=all"]
    pdal("translate", tmp_path / "plain.las", tmp_path / name, *options)
    cloud = pumice.read_cloud(tmp_path / name)
    np.testing.assert_array_equal(cloud.positions(), laspy.read(tmp_path / name).xyz)
