"""The point ops beside Open3D's, on the CPU and on one scan. It compares their results first.

    python bench/point_ops.py SCAN.bin

Open3D has no trilinear devoxelizing on the CPU, and no scatter, so those stand beside PyTorch.
"""

import argparse
import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from open3d_peer import UNAVAILABLE, load_ops
from timing import Call, heading, row, settled_times

import pumice
from pumice import ops

Array: TypeAlias = NDArray[Any]


def arrays(result: Any) -> list[Array]:
    parts = result if isinstance(result, tuple | list) else [result]
    return [np.asarray(part) for part in parts if part is not None]


class Case(NamedTuple):
    name: str
    ours: Call
    theirs: Call
    tolerance: float = 0
    # Puts a result in an order that both libraries share.
    arranged: Callable[[list[Array]], Sequence[Array]] = list

    def check(self) -> None:
        results = (self.arranged(arrays(call())) for call in (self.ours, self.theirs))
        for ours, theirs in zip(*results, strict=True):
            np.testing.assert_allclose(ours, theirs, *[self.tolerance] * 2, err_msg=self.name)


def same_arguments(name: str, ours: Any, theirs: Any, *arguments: Any, **options: Any) -> Case:
    def given(convert: Callable[[Array], object]) -> list[object]:
        return [convert(x) if isinstance(x, np.ndarray) else x for x in arguments]

    calls = partial(ours, *given(pumice.asarray)), partial(theirs, *given(torch.from_numpy))
    return Case(name, *calls, **options)


def load_contrib() -> Any:
    """Open3D's compiled module alone, as `load_ops` loads its ops."""
    package = importlib.util.find_spec("open3d")
    assert package and package.origin
    path = next(Path(package.origin).parent.rglob("pybind" + EXTENSION_SUFFIXES[0]))
    spec = importlib.util.spec_from_file_location("pybind", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ml.contrib


def by_last_feature(result: list[Array]) -> list[Array]:
    """Open3D's voxels come in a hash table's order. The last feature tells them apart."""
    per_voxel = [part for part in result if len(part) == len(result[0])]
    order = np.lexsort([*result[0].T.round(2), per_voxel[1][:, -1]])
    return [part[order] for part in per_voxel]


def grid_cases(peer: Any, contrib: Any, scan: Array) -> Iterator[Case]:
    points, splits = scan[:, :3].copy(), np.array([0, len(scan)])
    # Whole numbers, so that both libraries get exactly the same sums.
    features = np.random.default_rng(0).integers(1, 10_000, (len(scan), 4)).astype(np.float32)
    for name, grid, caps in [
        ("5 cm", [[0.05] * 3, [-90] * 3, [90] * 3], ()),
        ("pillars", [[0.16, 0.16, 4], [0, -39.68, -3.0005], [69.12, 39.68, 0.9995]], (32, 16000)),
    ]:
        arguments = points, splits, *np.array(grid, np.float32), *caps
        yield same_arguments(f"voxelize, {name}", ops.voxelize, peer.voxelize, *arguments)
    for modes in [("average", "average"), ("center", "max"), ("nearest_neighbor",) * 2]:
        yield same_arguments(
            f"voxel_pooling, {modes[1]}",
            *(ops.voxel_pooling, peer.voxel_pooling, points, features, 0.2, *modes),
            tolerance=1e-5,
            arranged=by_last_feature,
        )
    for mode in ("average", "max"):
        tracked = torch.from_numpy(features).requires_grad_()
        pooled = peer.voxel_pooling(torch.from_numpy(points), tracked, 0.2, "center", mode)[1]
        ones = torch.ones_like(pooled)
        yield Case(
            f"voxel_pooling_grad, {mode}",
            partial(ops.voxel_pooling_grad, points, features, 0.2, ones.numpy(), mode),
            partial(torch.autograd.grad, pooled, tracked, ones, retain_graph=True),
            1e-6,
        )
    yield Case(
        "grid_subsample, points",
        lambda: ops.grid_subsample(points, 0.06).points,
        partial(contrib.subsample, points, sampleDl=0.06),
        1e-5,
        lambda result: [np.sort(result[0], axis=0)],
    )
    # A class that changes only between voxels, since Open3D breaks ties by a hash table's order.
    classes = (np.arange(len(scan)) >= 50_000).astype(np.int32)
    lengths = np.array([50_000, len(scan) - 50_000], np.int32)
    extras: dict[str, Any] = {"features": features, "classes": classes}
    yield Case(
        "grid_subsample, batches, features, classes",
        partial(ops.grid_subsample, points, 0.06, [0, 50_000, len(scan)], **extras),
        partial(contrib.subsample_batch, points, lengths, sampleDl=0.06, **extras),
        1e-5,
        by_last_feature,
    )


def segment_cases(peer: Any, scan: Array) -> Iterator[Case]:
    voxels = ops.voxelize(scan[:, :3], None, 0.2, -90, 90)
    order, splits = arrays(voxels[1:3])
    values = scan[order]
    yield same_arguments(
        "segment_sum",
        *(ops.segment_sum, peer.reduce_subarrays_sum, values[:, 3].copy(), splits),
        tolerance=1e-5,
    )
    for name, rows in [("indices", order), ("points", values)]:
        padding = np.zeros(rows.shape[1:], rows.dtype)
        yield same_arguments(
            f"ragged_to_dense, {name}",
            *(ops.ragged_to_dense, peer.ragged_to_dense, rows, splits, 32, padding),
        )
    index = np.repeat(np.arange(len(splits) - 1), np.diff(splits))[np.argsort(order)]
    yield same_arguments(
        "scatter_add, 32 channels (PyTorch)",
        ops.scatter_add,
        lambda rows, index, count: torch.zeros(count, 32).index_add_(0, index, rows),
        *(np.tile(scan[np.sort(order)], 8), index, len(splits) - 1),
        tolerance=1e-5,
    )


def sampling_cases(peer: Any, scan: Array) -> Iterator[Case]:
    rng = np.random.default_rng(1)
    points = scan[None, :, :3].copy()
    for clouds, count in [(points, 2048), (points[0, :65536].reshape(16, -1, 3), 512)]:
        yield same_arguments(
            f"furthest_point_sampling, {count} of {len(clouds)} x {clouds.shape[1]}",
            *(ops.furthest_point_sampling, peer.furthest_point_sampling, clouds, count),
            arranged=lambda result: [np.sort(result[0])],
        )
    coarse = torch.from_numpy(points[:, ::128].copy())
    indices = peer.three_nn(torch.from_numpy(points), coarse)[1].numpy()
    stencil = indices, rng.random(indices.shape, np.float32)
    for channels in (4, 64):
        values = rng.random((1, channels, coarse.shape[1]), np.float32)
        gradient = rng.random((1, channels, len(scan)), np.float32)
        for name, arguments in [
            ("three_interpolate", (values, *stencil)),
            ("three_interpolate_grad", (gradient, *stencil, coarse.shape[1])),
        ]:
            both = getattr(ops, name), getattr(peer, name)
            yield same_arguments(f"{name}, {channels} channels", *both, *arguments, tolerance=1e-5)

    unit = (points - points.min(1)) / np.ptp(points, axis=1)
    grid = torch.rand(1, 32, 32, 32, 32)
    places = torch.from_numpy(2 * unit - 1).flip(2)[:, None, None]
    coords, cells = pumice.asarray((31 * unit).mT.copy()), pumice.asarray(grid)
    yield Case(
        "trilinear_devoxelize, 32 channels (PyTorch)",
        lambda: ops.trilinear_devoxelize(coords, cells).values,
        lambda: torch.nn.functional.grid_sample(grid, places, align_corners=True)[:, :, 0, 0],
        1e-4,
    )


def box_cases(peer: Any, contrib: Any, scan: Array) -> Iterator[Case]:
    """Cars, ten of which crowd round each of some points, as a detector's proposals do."""
    rng = np.random.default_rng(2)
    points = scan[:, [1, 2, 0]] * np.array([-1, -1, 1], np.float32)
    centres = np.repeat(rng.choice(points, 100), 10, axis=0) + rng.normal([0, 1, 0], 0.3, (1000, 3))
    shapes = rng.normal([3.9, 1.6, 1.6, 0], [0.2, 0.1, 0.1, 1], (1000, 4))
    boxes = np.hstack([centres, shapes]).astype(np.float32)
    flat = boxes[:, [0, 2, 3, 5, 6]].copy()
    for name, given in [("iou_bev", flat), ("iou_3d", boxes)]:
        ours, theirs = getattr(ops, name), getattr(contrib, f"{name}_cpu")
        pair = given, given[::5].copy() + np.float32(0.01)
        yield Case(f"{name}, 1000 x 200", partial(ours, *pair), partial(theirs, *pair), 1e-3)
    halves = flat[:, 2:4] / 2
    corners = np.hstack([flat[:, :2] - halves, flat[:, :2] + halves, flat[:, 4:]])
    scores = rng.random(1000, np.float32)
    yield same_arguments("nms, 1000 boxes", ops.nms, peer.nms, corners, scores, 0.5)
    regions = boxes[None, ::10, [0, 1, 2, 4, 5, 3, 6]].copy()
    features = rng.random((1, len(scan), 16), np.float32)
    arguments = points[None].copy(), regions, features, 512
    yield same_arguments("roi_pool, 100 boxes", ops.roi_pool, peer.roi_pool, *arguments)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scan", type=Path)
    parser.add_argument("--check", action="store_true", help="only compare the results")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    try:
        peer, contrib = load_ops(), load_contrib()
    except (OSError, ImportError) as error:
        print(error.__cause__ or error)
        sys.exit(UNAVAILABLE)
    scan = np.fromfile(options.scan, np.float32).reshape(-1, 4)
    if not options.check:
        title = f"Point ops on {len(scan)} points, {pumice.num_threads()} threads (ms)"
        heading(title, "Op", "Pumice", "Open3D", "Speed-up")
    for case in (
        *grid_cases(peer, contrib, scan),
        *segment_cases(peer, scan),
        *sampling_cases(peer, scan),
        *box_cases(peer, contrib, scan),
    ):
        case.check()
        if not options.check:
            ours, theirs = settled_times([case.ours, case.theirs], options.runs)
            row(case.name, ours / 1000, theirs / 1000, theirs / ours)


if __name__ == "__main__":
    main()
