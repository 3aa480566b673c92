"""Times Pumice beside spconv, Open3D, NumPy and PyTorch on the CPU, and prints Markdown tables.

    python bench/cpu.py SCANS [SECTION ...]

SCANS is the folder that workloads.py describes. All use the threads that OMP_NUM_THREADS allows.
"""

import functools
import importlib
import json
import subprocess
import tempfile
from pathlib import Path
from types import ModuleType

import numpy as np
import op_sweep
import open3d_peer
import reference
import tensor_ops
import torch
import workloads
from layers import Layer, count_pairs
from sections import run_sections
from timing import heading, require_close, row, wall_times

import network
import pumice
import pumice.spconv.pytorch as drop_in
import pumice.torch as pt

NETWORK_FLOP = 231e9
PROGRAMS = Path(__file__).parents[1] / "build/bin"


def bench_command(points: np.ndarray, runs: int) -> dict[str, float]:
    """What `pumice bench` reports for MinkUNet on these points. One run has no warm-up."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(cloud := f"{folder}/cloud.npy", points)
        options = f"--device cpu --json --runs {runs} --warmup {int(runs > 1)}".split()
        # Through a shell that forks, or the peak memory would start from this process's.
        words = ["sh", "-c", '"$@" || exit', "sh", PROGRAMS / "pumice", "bench", cloud, *options]
        return json.loads(subprocess.check_output(words))


class Suite:
    def __init__(self, scans: Path) -> None:
        self._scans = scans
        self._scan = scans / "kitti_000000.bin"
        self._voxels = workloads.kitti(scans, 1)
        matrix = torch.rand(2048, 2048)
        self._sgemm, self._sgemm_flop = (lambda: matrix @ matrix), 2 * 2048**3

    @property
    def _spconv(self) -> ModuleType:
        return importlib.import_module("spconv.pytorch")

    def _layer(self, channels: int, peer: bool = False) -> Layer:
        module = self._spconv if peer else drop_in
        return Layer(module, self._voxels, (channels, channels), torch.float32, "cpu")

    def layers(self) -> None:
        rates = [f"{name}, % of SGEMM" for name in ("Forward", "Features", "Filter")]
        heading(
            "A layer on L1 and its gradients",
            "Channels",
            "ms",
            "spconv, ms",
            *rates,
            "SGEMM, GFLOP/s",
        )
        pairs = count_pairs(drop_in, self._voxels, "cpu")
        for channels in (32, 64, 128, 256):
            layer, peer = self._layer(channels), self._layer(channels, peer=True)
            with reference.serial_spconv():
                require_close(layer.forward(), peer.forward(), 1e-5)
            calls = {"forward": layer.forward, **layer.gradient_calls()}
            *ours, theirs, dense = wall_times(
                calls | {"spconv": peer.forward, "dense": self._sgemm}, "cpu", 7
            )
            rate = self._sgemm_flop / dense
            shares = [100 * 2 * pairs * channels**2 / time / rate for time in ours]
            row(channels, ours[0] / 1000, theirs / 1000, *shares, rate / 1000)

    def network(self) -> None:
        time = network.compare(self._scan, "cpu", "float32", ["spconv.pytorch"], 5)
        rate = self._sgemm_flop / wall_times({"dense": self._sgemm}, "cpu", 9)[0]
        print(f"\nThe runner's useful work is {100 * NETWORK_FLOP / time / rate:.0f}% of SGEMM's.")

    def geometry(self) -> None:
        heading("Geometry on L1", "Work", "Pumice, ms", "spconv, ms", "Ratio")
        points = torch.from_numpy(reference.read_kitti(self._scan))
        # spconv holds an int32 for each cell of this box, 7 GB in all.
        box = [*(points[:, :3].amin(0) - 0.05).tolist(), *(points[:, :3].amax(0) + 0.05).tolist()]
        voxelizer = importlib.import_module("spconv.pytorch.utils").PointToVoxel(
            [0.05] * 3, box, 4, len(points), 5
        )
        indices = torch.from_numpy(self._voxels)
        extent = (self._voxels[:, 1:].max(axis=0) + 1).tolist()
        features, layer = torch.ones(len(indices), 1), pt.SubmanifoldConv(1, 1)
        window = [[3] * 3, [1] * 3, [1] * 3, [1] * 3, [0] * 3]
        algorithm = self._spconv.ConvAlgo.Native
        contests = {
            "Voxelizing": (
                lambda: pt.voxelize(points[:, :3], points, 0.05),
                lambda: voxelizer(points),
            ),
            "A map; ours with a 1-channel layer": (
                lambda: layer(pt.SparseTensor(features, indices, extent, 1)),
                lambda: self._spconv.ops.get_indice_pairs(
                    indices, 1, extent, algorithm, *window, True
                ),
            ),
        }
        for name, calls in contests.items():
            ours, theirs = wall_times(dict(zip("ab", calls, strict=True)), "cpu", 15)
            row(name, ours / 1000, theirs / 1000, theirs / ours)

    def _lists(self, channels: int, device: str) -> list[pumice.Tensor | None]:
        points = pumice.asarray(self._voxels[:, 1:].astype(np.float32), device=device)
        index, splits, _, taps = pumice.ops.fixed_radius_search(
            points, points, 1, metric="Linf", kernel_size=3
        )
        filters, features = (
            pumice.asarray(torch.randn(*shape, channels).numpy(), device=device)
            for shape in ((27, channels), (len(self._voxels),))
        )
        return [filters, features, None, index, taps.astype(np.uint8), None, splits]

    def lists(self) -> None:
        heading(
            "sparse_conv on L1's neighbour list", "Channels", "Pumice, ms", "Open3D, ms", "Ratio"
        )
        peer = open3d_peer.load_ops().sparse_conv
        for channels in (32, 64, 128):
            given = self._lists(channels, "cpu")
            tensors = [torch.empty(0) if t is None else torch.from_dlpack(t) for t in given]
            calls = {
                "Pumice": functools.partial(pumice.ops.sparse_conv, *given),
                "Open3D": functools.partial(peer, *tensors),
            }
            require_close([torch.from_dlpack(calls["Pumice"]())], [calls["Open3D"]()], 1e-5)
            ours, theirs = wall_times(calls, "cpu", 7)
            row(channels, ours / 1000, theirs / 1000, theirs / ours)

    def ops(self) -> None:
        tensor_ops.compare_on_cpu()
        nanoseconds = float(subprocess.check_output([PROGRAMS / "small_add"]))
        print(f"\nFrom C++, 16 + 16 takes {nanoseconds:.0f} ns.")

    def sweep(self) -> None:
        op_sweep.compare()

    def threads(self) -> None:
        model = pumice.load(reference.minkunet(), "cpu")
        features = np.random.default_rng(0).random((len(self._voxels), 4), np.float32)
        threads = pumice.num_threads()

        def run(count: int) -> None:
            pumice.set_num_threads(count)
            model.run_voxels(self._voxels, features)
            pumice.set_num_threads(threads)

        parallel, serial = wall_times(
            {"all": lambda: run(threads), "one": lambda: run(1)}, "cpu", 3
        )
        print(
            f"\nMinkUNet is {serial / parallel:.2f} times as fast on {threads} threads as on one."
        )

    def precisions(self) -> None:
        heading("MinkUNet on L1", "float32, ms", "bfloat16, ms", "Ratio", "Relative error")
        features = np.random.default_rng(0).random((len(self._voxels), 4), np.float32)
        calls = {
            dtype: functools.partial(
                pumice.load(reference.minkunet(), "cpu", dtype).run_voxels, self._voxels, features
            )
            for dtype in ("float32", "bfloat16")
        }
        exact, rounded = (np.asarray(next(iter(call().values())).values) for call in calls.values())
        error = reference.relative_error(rounded, exact)
        wide, narrow = wall_times(calls, "cpu", 15)
        row(wide / 1000, narrow / 1000, wide / narrow, error)

    def sizes(self) -> None:
        columns = "Voxels", "ms", "Peak, MB", "us a voxel", "Bytes a voxel, less the fixed part"
        heading("`pumice bench` on L1, and on ten copies side by side", *columns)
        points = reference.read_kitti(self._scan)[:, :3].astype(np.float64)
        copies = np.concatenate([points + np.array([200 * i, 0, 0]) for i in range(10)])
        fixed = bench_command(points[:1], 1)["peak_host_bytes"]
        for report in bench_command(points, 3), bench_command(copies, 1):
            voxels, time, peak = (report[key] for key in ("voxels", "median_ms", "peak_host_bytes"))
            row(voxels, time, peak / 1e6, 1000 * time / voxels, (peak - fixed) / voxels)


if __name__ == "__main__":
    print(f"{pumice.num_threads()} threads, PyTorch {torch.__version__}, NumPy {np.__version__}")
    run_sections(Suite, __doc__)
