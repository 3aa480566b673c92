import numpy as np
import pytest
from clouds import as_records, assert_same, read_bytes, survey

import pumice

plyfile = pytest.importorskip("plyfile")

ENCODINGS = {"ascii": {"text": True}, "binary": {}, "big_endian": {"byte_order": ">"}}


def mesh(**options):
    """Faces first, and a list among the vertices' properties."""
    points = as_records(survey(4))
    vertices = np.empty(4, [("links", "O"), *points.dtype.descr])
    for name in points.dtype.names:
        vertices[name] = points[name]
    vertices["links"] = [np.arange(count, dtype="i4") for count in range(1, 5)]
    faces = np.array(
        [(np.array([0, 1, 2]), 0.5), (np.array([3, 2, 1, 0]), -1)],
        [("vertex_indices", "O"), ("quality", "f4")],
    )
    elements = [
        plyfile.PlyElement.describe(*pair) for pair in [(faces, "face"), (vertices, "vertex")]
    ]
    return plyfile.PlyData(elements, comments=["by hand"], **options)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_agrees_with_plyfile(tmp_path, encoding):
    element = plyfile.PlyElement.describe(as_records(survey()), "vertex")
    plyfile.PlyData([element], **ENCODINGS[encoding]).write(tmp_path / "in.ply")
    assert_same(pumice.read_cloud(tmp_path / "in.ply"), survey())
    pumice.write_cloud(tmp_path / "out.ply", survey(), encoding=encoding)
    assert (
        plyfile.PlyData.read(tmp_path / "out.ply")["vertex"].data.tolist() == element.data.tolist()
    )


@pytest.mark.parametrize("source", ["ascii", "binary"])
@pytest.mark.parametrize("target", ENCODINGS)
def test_a_mesh_keeps_its_faces_and_lists(tmp_path, source, target):
    mesh(**ENCODINGS[source]).write(tmp_path / "in.ply")
    cloud = pumice.read_cloud(tmp_path / "in.ply")
    assert_same(cloud, survey(4))
    pumice.write_cloud(tmp_path / "out.ply", cloud, encoding=target)
    # Through Pumice's own reader too, for the big-endian lists.
    pumice.write_cloud(tmp_path / "again.ply", pumice.read_cloud(tmp_path / "out.ply"))
    for name in ["out.ply", "again.ply"]:
        written = plyfile.PlyData.read(tmp_path / name)
        assert written.comments == ["by hand"]
        for element in mesh():
            for field in element.data.dtype.names:
                for pair in zip(written[element.name][field], element[field], strict=True):
                    np.testing.assert_array_equal(*pair)


def test_faces_are_dropped_aloud_when_they_cannot_stay(tmp_path):
    mesh().write(tmp_path / "in.ply")
    cloud = pumice.read_cloud(tmp_path / "in.ply")
    with pytest.warns(UserWarning) as caught:
        pumice.write_cloud(tmp_path / "out.pcd", cloud)
    assert "2 'face' element" in str(caught[0].message)
    assert "list property 'links'" in str(caught[1].message)
    cloud.update({name: values[:2] for name, values in cloud.items()})
    with pytest.warns(UserWarning, match="left out the input's"):
        pumice.write_cloud(tmp_path / "out.ply", cloud)
    assert "face" not in plyfile.PlyData.read(tmp_path / "out.ply")


def test_wide_integers_are_narrowed_only_if_exact(tmp_path):
    cloud = {"X": [0.0], "Y": [0.0], "Z": [0.0], "small": np.array([-5]), "flag": [True]}
    pumice.write_cloud(tmp_path / "out.ply", cloud)
    vertices = plyfile.PlyData.read(tmp_path / "out.ply")["vertex"].data
    assert (vertices.dtype.names[:3], vertices.tolist()) == (("x", "y", "z"), [(0, 0, 0, -5, 1)])
    with pytest.warns(UserWarning, match="rounded 'small' to float64, by up to 1"):
        pumice.write_cloud(tmp_path / "out.ply", cloud | {"small": np.array([2**53 + 1])})


HEADER = "ply\nformat ascii 1.0\nelement vertex 2\n{}end_header\n".format(
    "".join(f"property float {axis}\n" for axis in "xyz")
)


@pytest.mark.parametrize("codec", ["ascii", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_as_an_editor_saves_it(tmp_path, codec, line_end):
    text = (HEADER + "1 2 3 \n\n+4\t5e0  6").replace("\n", line_end)
    assert read_bytes(tmp_path, text.encode(codec)).positions().tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (HEADER + "1 2 3\n4,5 5 6\n", "line 9: expected float32 for property 'x'.*decimal points"),
        (HEADER + "1 2 3 0\n4 5 6\n", "line 8: found '0' after the 3 properties"),
        (HEADER.replace("2", "9" * 15) + "1 2 3\n", "truncated"),
        (HEADER.replace("float x", "real x"), "line 4: unknown type 'real'"),
    ],
)
def test_faults_are_named(tmp_path, text, reason):
    with pytest.raises(OSError, match=reason):
        read_bytes(tmp_path, text)
