"""Writes small valid files for the fuzzer to start from, in a folder for each parser."""

import io
import re
import struct
import sys
import warnings
from pathlib import Path

import laspy
import numpy as np

import pumice

sys.path.append(str(Path(__file__).parent.parent / "python/network"))
sys.path.append(str(Path(__file__).parent.parent / "python/io"))
import las_files
import model_files

MESH = """ply
format ascii 1.0
comment a mesh
element face 1
property list uchar int vertex_indices
property float quality
element vertex 3
property float x
property float y
property double z
property list int short tags
end_header
3 0 1 2 0.5
0 0 0 0
1 0 0.5 2 7 -7
0 1 nan 1 9
"""

GRID = """# .PCD v0.7
FIELDS x y z _ histogram rgba
SIZE 4 4 8 1 2 4
TYPE F F F U I U
COUNT 1 1 1 2 2 1
WIDTH 1
HEIGHT 2
VIEWPOINT 1 2 3 1 0 0 0
POINTS 2
DATA ascii
1 2 3 0 0 4 5 255
nan nan nan 0 0 -4 5 65535
"""

MISCOUNTED_GRID = """WIDTH 4
FIELDS x y z z
COUNT 1
WIDTH 3
VIEWPOINT 0 0
POINTS 1
DATA ascii
1 2 3 4
1.#INF 2 3 4
"""

TABLES = [
    'Site 7\r\nsep=;\r\n"Name";"Easting (ft)";"Northing (ft)";Z;R;G;B\r\na;1.234,5;2,5;3;1;2;3\r\n',
    "//X\tY\tZ\tid\n2\n1\t2\t3\t18446744073709551615\n\n# note\n4e2\tNA\t-6\t1\n",
    "0 1.5 2.5 3.5\n1 2.5 3.5 4.5\n2 1 1 1.5\nA",
    "1 2 3 0 0 1 255 0 0\n4 5 6 1 0 0 0 9 0\n",
    "Title,,,\n2,,,\nNA,NA,NA,\n,,,\n1,2,-1.#IND,4\n",
    "id\tx\ty\tz\tid\nP1\t\t\t\t\n\t\t\nP2\t1.#INF00\t2\t3\t4\n",
]


def clouds():
    random = np.random.default_rng(0)
    plain = random.normal(size=(3, 4)).astype("f4")
    rich = dict(zip("xyz", plain.T.astype("f8"), strict=False))
    for name, dtype in [("red", "u1"), ("green", "u1"), ("blue", "u1"), ("a b", "i8"), ("h", "f2")]:
        rich[name] = random.integers(0, 200, 3).astype(dtype)
    return [plain, rich, plain[:0]]


def write_clouds(folder, parser, *outputs, sources=None):
    for number, cloud in enumerate(sources or clouds()):
        for output in outputs:
            encoding = output.partition(".")[0]
            path = folder / parser / f"{number}{output}"
            pumice.write_cloud(path, cloud, encoding=encoding or "binary")


def write_numpy(folder):
    points = np.arange(12.0).reshape(4, 3)
    np.save(folder / "fortran.npy", np.asfortranarray(points.astype(">f4")))
    nested = [("xyz", "f4", 3), ("tag", [("on", "?"), ("name", "U2")])]
    np.save(folder / "nested.npy", np.ones(2, nested))
    for save in [np.savez, np.savez_compressed]:
        for arrays in [
            {"points": points, "rgb": points.astype("u1"), "scale": np.float32(2)},
            dict(zip("xyz", points.T, strict=True)),
        ]:
            save(stream := io.BytesIO(), **arrays)
            unsummed = re.sub(rb"(?s)(PK\x01\x02.{12})....", rb"\1\0\0\0\0", stream.getvalue())
            (folder / f"{save.__name__}_{next(iter(arrays))}.npz").write_bytes(unsummed)


def write_las(folder):
    versions = {0: "1.1", 3: "1.2", 5: "1.3", 6: "1.4", 7: "1.5", 10: "1.4"}
    for point_format, version in versions.items():
        las = laspy.create(point_format=point_format, file_version=version)
        las.add_extra_dim(laspy.ExtraBytesParams("h", "2i2", scales=[0.1, 1], offsets=[0, 1]))
        las.add_extra_dim(laspy.ExtraBytesParams("t", "u8", scales=[1e-9], offsets=[0]))
        keys = struct.pack("<12H", 1, 1, 0, 2, 3072, 0, 1, 2263, 3076, 0, 1, 9002)
        wkt = laspy.VLR("LASF_Projection", 2112, "", b'PROJCS["a",UNIT["foot",0.3048]]')
        las.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", keys))
        if version >= "1.4":
            las.evlrs = laspy.vlrs.vlrlist.VLRList([wkt])
        las.x = las.y = las.z = np.arange(3.0)
        for extension in ["las", "laz"]:
            las.write(folder / f"format_{point_format}.{extension}")
    (folder / "tree.copc.laz").write_bytes(las_files.copc(las_files.plain_las(4))[0])
    two_fields = las_files.plain_las(3, extras=[("a", "u2"), ("b", "u1")])
    two_records = las_files.with_descriptions(two_fields, slice(192), slice(192, None))
    (folder / "two_records.las").write_bytes(two_records)


def write_models(folder):
    windows = model_files.Network(channels=1, features=[{"kind": "field", "name": "ring"}])
    down = windows.layer("strided_conv", "input", 1, size=(2, 1, 1), stride=[2, 1, 1], rule="cells")
    windows.layer("inverse_conv", down, 1, size=(2, 1, 1), of=down)
    windows.layer("transposed_conv", down, 1, size=(1, 1, 1), padding=1, onto="input")
    windows.node("add", windows.conv("input", 1, size=(1, 3, 1), dilation=2, groups=1), down)
    windows.node("max_pool", down, size=2)
    windows.metadata |= {"axes": "zyx", "trained": False}
    (folder / "windows").write_bytes(windows.to_bytes())

    rows = model_files.Network()
    rows.linear(rows.batch_norm(rows.concatenate("input", "input")), 2)
    rows.metadata["classes"] = ["a", "b"]
    (folder / "rows").write_bytes(rows.to_bytes())

    plain = model_files.Network()
    plain.metadata = {"version": 1, "voxel_input": {"dims": 2, "channels": 4}}
    score = plain.node("columns", "input", start=0, stop=1)
    plain.node("prune", plain.node("multiply", score, "input"), score, threshold=0.5)
    plain.node("clip", plain.node("layer_norm", "input", epsilon=0.1), min=0, max=6)
    plain.node("softmax", plain.node("global_max_pool", "input"))
    dense = plain.node("to_dense", "input")
    output = {"name": "grid", "node": dense, "channels_first": True}
    (folder / "plain").write_bytes(plain.to_bytes(output, plain.node("from_dense", dense)))


def main(folder):
    warnings.simplefilter("ignore")
    for parser in ["ply", "pcd", "las", "table", "numpy", "scan", "model", "pickle"]:
        (folder / parser).mkdir(parents=True, exist_ok=True)
    (folder / "ply/mesh.ply").write_text(MESH)
    (folder / "pcd/grid.pcd").write_text(GRID)
    miscounted = MESH.replace("list int short tags", "int x").replace("vertex 3", "vertex 1")
    miscounted = miscounted.replace(" 2 7 -7", " 2").replace("nan 1 9", "1.#QNAN 1")
    (folder / "ply/miscounted.ply").write_text(miscounted)
    wrapped = "ply\nformat ascii 1.0\nelement vertex 2\n"
    wrapped += "".join(f"property int {axis}\n" for axis in "xyz") + "end_header\n1 2\n3 4 5 6\n"
    (folder / "ply/wrapped.ply").write_text(wrapped)
    (folder / "pcd/miscounted.pcd").write_text(MISCOUNTED_GRID)
    for number, table in enumerate(TABLES):
        (folder / f"table/{number}.txt").write_text(table)
    (folder / "table/wide.txt").write_text(TABLES[1], "utf-16")
    meshes = [*clouds(), pumice.read_cloud(folder / "ply/mesh.ply")]
    write_clouds(folder, "ply", "ascii.ply", "binary.ply", "big_endian.ply", sources=meshes)
    grids = [*clouds(), pumice.read_cloud(folder / "pcd/grid.pcd")]
    write_clouds(folder, "pcd", "ascii.pcd", "binary.pcd", "compressed.pcd", sources=grids)
    write_clouds(folder, "las", ".las", ".laz")
    write_clouds(folder, "table", ".csv", ".xyz", ".pts")
    write_clouds(folder, "numpy", ".npy")
    write_clouds(folder, "scan", ".bin", ".pcd.bin", sources=[*clouds(), model_files.scene(110)])
    write_numpy(folder / "numpy")
    write_las(folder / "las")
    write_models(folder / "model")
    for name in ["ply/mesh.ply", "pcd/grid.pcd", "las/format_6.las"]:
        metadata = pumice.read_cloud(folder / name)._metadata
        (folder / "pickle" / Path(name).name).write_bytes(metadata.to_bytes())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
