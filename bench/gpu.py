"""Times Pumice beside spconv-triton and PyTorch on a CUDA GPU, and prints Markdown tables.

    python bench/gpu.py SCANS [SECTION ...]

SCANS is the folder that workloads.py describes. The peer is any module with spconv's API.
spconv-triton is on PyPI; its first run is long, since it compiles and tunes for every shape. It
keeps the first settings that it finds for a count of channels, in TRITON_CACHE_DIR. For its best
fp16 times, run that section alone with a new folder there.
"""

import gc
import importlib
import statistics
from pathlib import Path

import tensor_ops
import torch
import workloads
from layers import Layer, count_pairs
from sections import run_sections
from timing import heading, kernel_times, require_close, row, wall_times
from trainable import training_step

import network
import pumice.spconv.constants
import pumice.spconv.pytorch
import pumice.torch as pt

WIDTHS = (32, 64, 128, 256)
# An H100's measured ceilings, in FLOP and bytes per microsecond.
PEAK_FLOP, PEAK_BYTES = 760e6, 3045e3
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float32: 3e-3}


class Suite:
    def __init__(self, scans: Path, peer: str) -> None:
        self._scans = scans
        self._modules = {"pumice": pumice.spconv.pytorch, "peer": importlib.import_module(peer)}
        self._voxels = workloads.standard(scans)

    def _compare(
        self,
        work: str,
        voxels: workloads.Voxels,
        channels: tuple[int, int],
        dtype: torch.dtype = torch.float16,
        size: int = 3,
    ) -> list[float]:
        """Our kernel time, the peer's, and their ratio."""
        calls = {
            name: getattr(Layer(module, voxels, channels, dtype, "cuda", size), work)
            for name, module in self._modules.items()
        }
        require_close(*(call() for call in calls.values()), TOLERANCES[dtype])
        ours, theirs = kernel_times(calls)
        return [ours, theirs, theirs / ours]

    def _cells(self, dtype: torch.dtype) -> None:
        sides = "Pumice", "Peer", "Ratio"
        heading(f"{dtype}: forward, then with backward", "Case", "Floor", *sides, *sides)
        ratios = []
        for name, voxels in self._voxels.items():
            pairs = count_pairs(pumice.spconv.pytorch, voxels, "cuda")
            for c in WIDTHS:
                floor = max(2 * pairs * c * c / PEAK_FLOP, 4 * len(voxels) * c / PEAK_BYTES)
                forward = self._compare("forward", voxels, (c, c), dtype)
                both = self._compare("forward_and_backward", voxels, (c, c), dtype)
                row(f"{name}, {c}", floor, *forward, *both)
                ratios.append((forward[2], both[2]))
        means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
        row("Geometric mean", "", "", "", means[0], "", "", means[1])

    # Wall times come first, since the profiler slows every launch once it has been loaded.
    def training(self) -> None:
        heading("MinkUNet's training step", "Library", "Wall, ms", "Peak MB")
        # The peer is first, so that its peak holds none of the scratch that Pumice keeps.
        for module in (*reversed(self._modules.values()), None):
            name = "pumice.torch" if module is None else module.__name__
            gc.collect()
            step = {name: training_step(module, self._voxels["L1"])}
            wall_times(step, "cuda", 2)
            torch.cuda.reset_peak_memory_stats()
            wall = wall_times(step, "cuda", 30)[0]
            row(name, wall / 1000, torch.cuda.max_memory_allocated() / 1e6)
            del step

    def network(self) -> None:
        peers = [module.__name__ for module in self._modules.values()]
        network.compare(self._scans / "kitti_000000.bin", "cuda:0", "float16", peers, 50)

    def host(self) -> None:
        heading("Host time for a cached layer", "Library", "Microseconds")
        for name, module in self._modules.items():
            layer = Layer(module, self._voxels["L1"][:64], (32, 32), torch.float16, "cuda")
            with torch.no_grad():
                row(module.__name__, *wall_times({name: layer.call}, "cuda", 9, 200))
        indices = torch.from_numpy(self._voxels["L1"][:64]).cuda()
        x = pt.SparseTensor(torch.rand(64, 32, device="cuda").half(), indices)
        own = pt.SubmanifoldConv(32, 32, bias=False).cuda().half()
        with torch.no_grad():
            row("pumice.torch", *wall_times({"own": lambda: own(x)}, "cuda", 9, 200))
            dense = torch.nn.Linear(32, 32, bias=False).cuda().half()
            row(
                "torch.nn.Linear", *wall_times({"dense": lambda: dense(x.features)}, "cuda", 9, 200)
            )

    def fp16(self) -> None:
        self._cells(torch.float16)

    def bf16(self) -> None:
        self._cells(torch.bfloat16)

    def fp32(self) -> None:
        heading("float32, 64 channels, forward", "Case", "Pumice", "Peer", "Ratio")
        package = self._modules["peer"].__name__.removesuffix(".pytorch")
        for allow in (True, False):
            for constants in (
                pumice.spconv.constants,
                importlib.import_module(f"{package}.constants"),
            ):
                constants.SPCONV_ALLOW_TF32 = allow
            for name, voxels in self._voxels.items():
                times = self._compare("forward", voxels, (64, 64), torch.float32)
                row(f"{name}, {'tf32' if allow else 'IEEE'}", *times)

    def maps(self) -> None:
        heading("Building and sorting a map", "Case", "Pumice", "Peer", "Ratio")
        for name, voxels in self._voxels.items():
            fresh = self._compare("forward_with_new_map", voxels, (32, 32))
            cached = self._compare("forward", voxels, (32, 32))
            ours, theirs = fresh[0] - cached[0], fresh[1] - cached[1]
            row(name, ours, theirs, theirs / ours)

    def widths(self) -> None:
        heading("Other layers, fp16, forward", "Voxels, in, out, size", "Pumice", "Peer", "Ratio")
        sets = self._voxels | workloads.others(self._scans)
        cases = [("L1", c, c, 3) for c in (16, 48, 96, 192, 384)]
        cases += [("L1", 4, 32, 3), ("L1", 128, 96, 3), ("L1", 64, 64, 2), ("L1", 32, 32, 5)]
        cases += [(name, c, c, 3) for name in ("coarse", "nuScenes", "indoor") for c in (64, 256)]
        for name, inputs, outputs, size in cases:
            times = self._compare("forward", sets[name], (inputs, outputs), size=size)
            row(f"{name}, {inputs}, {outputs}, {size}", *times)

    def ops(self) -> None:
        tensor_ops.compare_on_gpu(self._voxels["L1"])


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    run_sections(Suite, __doc__, peer="spconv_triton.pytorch")
