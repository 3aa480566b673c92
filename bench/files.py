"""Reading point clouds and writing LAZ, beside Open3D and laspy:

    python bench/files.py SCAN [--points N] [--runs N] [--only TEXT]

The scan, which needs colours, is repeated side by side up to N points, and the peer writes each
file. Every library takes the cores that it is given, so use `taskset` to choose the threads.
"""

import argparse
import ctypes
import functools
import importlib
import importlib.util
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import laspy
import numpy as np

import pumice

# A reader returns a function that gives the positions, so that checking them is not timed.
Reader: TypeAlias = Callable[[Path], Callable[[], Any]]

OPEN3D_FILES = {
    "PLY, binary": ("ply", {}),
    "PLY, ASCII": ("ply", {"write_ascii": True}),
    "PCD, binary": ("pcd", {}),
    "PCD, compressed": ("pcd", {"compressed": True}),
    "PCD, ASCII": ("pcd", {"write_ascii": True}),
    "XYZ": ("xyz", {}),
    "PTS": ("pts", {}),
}


def load_open3d() -> Any:
    """Its compiled module alone, since the package needs a GUI's dependencies."""
    spec = importlib.util.find_spec("open3d")
    if spec is None:
        raise OSError("open3d-cpu is not installed")
    if (usb := Path(sys.prefix) / "lib/libusb-1.0.so.0").exists():
        ctypes.CDLL(str(usb))
    sys.modules["open3d"] = importlib.util.module_from_spec(spec)
    return importlib.import_module("open3d.pybind")


def repeated(scan: Path, points: int) -> laspy.LasData:
    las = laspy.read(scan)
    copy, row = np.divmod(np.arange(points), len(las.points))
    las.points = las.points[row]
    las.X += (copy * np.ptp(las.X)).astype(np.int32)
    return las


def read_with_pumice(path: Path) -> Callable[[], Any]:
    return pumice.read_cloud(path).positions


def read_with_laspy(path: Path) -> Callable[[], Any]:
    """laspy decodes a field when it is asked for, and Pumice decodes them all."""
    las = laspy.read(path)
    names = [name.lower() for name in las.point_format.dimension_names]
    columns = [np.ascontiguousarray(las[name]) for name in names]
    return lambda: np.column_stack(columns[:3])


def read_positions_with_laspy(path: Path) -> Callable[[], Any]:
    las = laspy.read(path)
    columns = [np.asarray(axis) for axis in (las.x, las.y, las.z)]
    return lambda: np.column_stack(columns)


def open3d_readers(open3d: Any) -> list[Reader]:
    def legacy(path: Path) -> Callable[[], Any]:
        cloud = open3d.io.read_point_cloud(str(path))
        return lambda: np.asarray(cloud.points)

    def tensor(path: Path) -> Callable[[], Any]:
        return open3d.t.io.read_point_cloud(str(path)).point.positions.numpy

    return [legacy, tensor]


def median_times(calls: list[Callable[[], object]], runs: int) -> list[float]:
    """Interleaved, in milliseconds."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(runs):
        for call, record in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            record.append(1000 * (time.perf_counter() - start))
    return [statistics.median(record) for record in times]


def compare(title: str, path: Path, peers: list[Reader], runs: int) -> None:
    """Medians of interleaved runs, after one that checks the positions."""
    readers = [read_with_pumice, *peers]
    expected = read_with_pumice(path)()
    for peer in peers:
        np.testing.assert_allclose(peer(path)(), expected, rtol=1e-6)
    ours, *theirs = median_times([functools.partial(reader, path) for reader in readers], runs)
    cells = [f"{value:.1f}" for value in (path.stat().st_size / 1e6, ours, *theirs)]
    print(f"| {title} | {' | '.join(cells)} | {min(theirs) / ours:.2f} |", flush=True)


def compare_writing(las: laspy.LasData, path: Path, runs: int) -> None:
    las.write(path)
    cloud, threads = pumice.read_cloud(path), pumice.num_threads()

    def write(count: int) -> None:
        pumice.set_num_threads(count)
        pumice.write_cloud(path, cloud)

    calls = [lambda: las.write(path), lambda: write(1), lambda: write(threads)]
    theirs, one, every = median_times(calls, runs)
    assert laspy.read(path).points == las.points
    print(
        f"\nWriting LAZ: {every:.0f} ms, which is {one / every:.2f} times as fast as on one thread."
    )
    print(f"laspy takes {theirs:.0f} ms.")


def heading(*peers: str) -> None:
    print(f"\n| File | MB | Pumice, ms | {' | '.join(peers)} | Ratio |\n|---{'|--:' * 5}|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    arguments = parser.parse_args()
    print(f"{arguments.points:,} points, {len(os.sched_getaffinity(0))} threads")
    las = repeated(arguments.scan, arguments.points)
    open3d = load_open3d()
    positions = (las.xyz - las.xyz.min(0)).astype(np.float32)
    cloud = open3d.t.geometry.PointCloud(open3d.core.Tensor(positions))
    colors = np.column_stack([las.red, las.green, las.blue])
    cloud.point.colors = open3d.core.Tensor(colors.astype(np.uint8))

    with tempfile.TemporaryDirectory() as folder:
        heading("`open3d.io`, ms", "`open3d.t.io`, ms")
        for title, (extension, options) in OPEN3D_FILES.items():
            if arguments.only in title:
                path = Path(folder, f"cloud.{extension}")
                open3d.t.io.write_point_cloud(str(path), cloud, **options)
                compare(title, path, open3d_readers(open3d), arguments.runs)
        heading("laspy, all fields, ms", "laspy, x, y and z, ms")
        for title in ("LAS", "LAZ"):
            if arguments.only in title:
                las.write(path := Path(folder, f"cloud.{title.lower()}"))
                compare(title, path, [read_with_laspy, read_positions_with_laspy], arguments.runs)
        if arguments.only in "writing LAZ":
            compare_writing(las, Path(folder, "written.laz"), arguments.runs)


if __name__ == "__main__":
    main()
