"""Times Pumice beside its peers and PyTorch on a CUDA GPU, and prints Markdown tables.

    python bench/gpu.py SCANS [SECTION ...]

SCANS is the folder that workloads.py describes. A peer is any module with spconv's API; the usual
two are spconv-cu126 and spconv-triton on PyPI. The latter compiles for many minutes at first.
"""

import gc
import importlib
import statistics
import sys
from pathlib import Path

import tensor_ops
import torch
import workloads
from layers import Layer, count_pairs
from sections import run_sections
from timing import heading, kernel_times, relative_error, require_close, row, wall_times
from trainable import TrainingStep

import network
import pumice.spconv.pytorch
import pumice.torch as pt

WIDTHS = (32, 64, 128, 256)
# An H100's measured ceilings, in FLOP and bytes per microsecond.
PEAK_FLOP, PEAK_BYTES = 760e6, 3045e3
TOLERANCES = {torch.float16: 2e-3, torch.float32: 3e-3}


def forget_tuning() -> None:
    """spconv-triton keeps its first settings for a count of channels, whatever the cloud. This
    makes it tune afresh for each case."""
    kernels = sys.modules.get("spconv_triton.pytorch._impl.gemm")
    for kernel in vars(kernels).values() if kernels else ():
        if type(kernel).__name__ == "Autotuner":
            kernel.cache_results = False
            kernel.cache.clear()


class Suite:
    def __init__(self, scans: Path, peers: str) -> None:
        self._scans = scans
        self._peers = {
            name: importlib.import_module(f"{name}.pytorch") for name in peers.split(",") if name
        }
        self._modules = {"The drop-in": pumice.spconv.pytorch, **self._peers}
        self._columns = "Pumice", *self._peers, "Ratio"
        self._voxels = workloads.standard(scans)

    def _compare(
        self,
        work: str,
        voxels: workloads.Voxels,
        channels: tuple[int, int],
        dtype: torch.dtype = torch.float16,
        size: int = 3,
    ) -> list[float]:
        """Our kernel time, each peer's, and the best peer's over ours."""
        calls = {
            name: getattr(Layer(module, voxels, channels, dtype, "cuda", size), work)
            for name, module in self._modules.items()
        }
        actual, *expected = (call() for call in calls.values())
        for name, theirs in zip(self._peers, expected, strict=True):
            sums_in_fp16 = name == "spconv" and dtype == torch.float16
            require_close(actual, theirs, TOLERANCES[dtype] * (10 if sums_in_fp16 else 1))
        ours, *theirs = kernel_times(calls)
        return [ours, *theirs, min(theirs) / ours]

    # Wall times come first, since the profiler slows every launch once it has been loaded.
    def training(self) -> None:
        """The gradients' errors are against the first peer's in float32."""
        columns = "Library", "Wall, ms", "Peak MB", "Gradients' error", "In float32"
        heading("MinkUNet's training step", *columns)
        exact, errors = None, []
        # The peers are first, so that their peaks hold none of the scratch that Pumice keeps.
        for name, module in (self._peers | self._modules | {"pumice.torch": None}).items():
            gc.collect()
            step = TrainingStep(module, self._voxels["L1"])
            wall_times({name: step}, "cuda", 2)
            torch.cuda.reset_peak_memory_stats()
            wall = wall_times({name: step}, "cuda", 30)[0]
            peak = torch.cuda.max_memory_allocated()
            narrow, wide = step.gradients(True).cpu(), step.gradients(False).cpu()
            exact = wide if exact is None else exact
            errors.append(relative_error(narrow, exact))
            row(name, wall / 1000, peak / 1e6, errors[-1], relative_error(wide, exact))
            if name not in self._peers:
                require_close([narrow], [exact], 1.5 * errors[0])
                require_close([wide], [exact], errors[0] / 4)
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

    def steps(self) -> None:
        heading("MinkUNet's training step in pumice.torch", "Case", "Wall, ms", "Kernels, ms")
        steps = {name: TrainingStep(None, self._voxels[name]) for name in ("L1", "L4")}
        walls = [wall_times({name: step}, "cuda", 30)[0] for name, step in steps.items()]
        for name, wall, busy in zip(steps, walls, kernel_times(steps, 1, 2), strict=True):
            row(name, wall / 1000, busy / 1000)

    def fp16(self) -> None:
        sides = self._columns
        heading("fp16: forward, then with backward", "Case", "Floor", *sides, *sides)
        ratios = []
        for name, voxels in self._voxels.items():
            pairs = count_pairs(pumice.spconv.pytorch, voxels, "cuda")
            for c in WIDTHS:
                forget_tuning()
                floor = max(2 * pairs * c * c / PEAK_FLOP, 4 * len(voxels) * c / PEAK_BYTES)
                forward = self._compare("forward", voxels, (c, c))
                both = self._compare("forward_and_backward", voxels, (c, c))
                row(f"{name}, {c}", floor, *forward, *both)
                ratios.append((forward[-1], both[-1]))
        means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
        blanks = [""] * len(self._modules)
        row("Geometric mean", "", *blanks, means[0], *blanks, means[1])

    def fp32(self) -> None:
        heading("float32, 64 channels, forward", "Case", *self._columns)
        for allow in (True, False):
            for package in ("pumice.spconv", *self._peers):
                importlib.import_module(f"{package}.constants").SPCONV_ALLOW_TF32 = allow
            for name, voxels in self._voxels.items():
                forget_tuning()
                times = self._compare("forward", voxels, (64, 64), torch.float32)
                row(f"{name}, {'tf32' if allow else 'IEEE'}", *times)

    def maps(self) -> None:
        heading("Building and sorting a map", "Case", *self._columns)
        for name, voxels in self._voxels.items():
            fresh = self._compare("forward_with_new_map", voxels, (32, 32))
            cached = self._compare("forward", voxels, (32, 32))
            ours, *theirs = (new - old for new, old in zip(fresh[:-1], cached[:-1], strict=True))
            row(name, ours, *theirs, min(theirs) / ours)

    def widths(self) -> None:
        heading("Other layers, fp16, forward", "Voxels, in, out, size", *self._columns)
        sets = self._voxels | workloads.others(self._scans)
        cases = [("L1", c, c, 3) for c in (16, 48, 96, 192, 384)]
        cases += [("L1", 4, 32, 3), ("L1", 128, 96, 3), ("L1", 64, 64, 2), ("L1", 32, 32, 5)]
        cases += [(name, c, c, 3) for name in ("coarse", "nuScenes", "indoor") for c in (64, 256)]
        for name, inputs, outputs, size in cases:
            forget_tuning()
            times = self._compare("forward", sets[name], (inputs, outputs), size=size)
            row(f"{name}, {inputs}, {outputs}, {size}", *times)

    def ops(self) -> None:
        tensor_ops.compare_on_gpu(self._voxels["L1"])


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    run_sections(Suite, __doc__, peers="spconv,spconv_triton")
