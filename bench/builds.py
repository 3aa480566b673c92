"""Times two builds of Pumice beside each other, to show what a change costs or gains.

    python bench/builds.py SCANS OLD NEW [SECTION ...]

OLD and NEW are build folders. Each runs in processes of its own, which take turns, case by case.
The sections are cuda, cpu and ops.
"""

import argparse
import functools
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from typing import TypeAlias

# A name, the call, how many calls make one run, and the device.
Case: TypeAlias = tuple[str, Callable[[], object], int, str]

RUNS = 15
# Processes differ in the layout of their memory, which alone can change a time by several percent.
PROCESSES = 3


def network_case(scans: Path, device: str, dtype: str) -> Case:
    import reference

    import network
    import pumice

    model = pumice.load(reference.minkunet(), device, dtype)
    voxels = network.read_voxels(scans / "kitti_000000.bin", 0.05)
    given = [pumice.asarray(x, device=model.device) for x in (voxels.indices, voxels.features)]
    return f"MinkUNet, the runner, {dtype}", lambda: model.run_voxels(*given), 1, device


def cuda(scans: Path) -> Iterator[Case]:
    import torch
    import workloads
    from layers import Layer
    from trainable import TrainingStep

    import pumice.spconv.pytorch as spconv
    import pumice.torch as pt

    voxels = workloads.kitti(scans, 1)
    for dtype in ("float16", "float32"):
        yield network_case(scans, "cuda:0", dtype)
    yield "Training step, pumice.torch", TrainingStep(None, voxels), 2, "cuda"
    yield "Training step, the drop-in", TrainingStep(spconv, voxels), 2, "cuda"
    for width in (64, 256):
        layer = Layer(spconv, workloads.kitti(scans, 4), (width, width), torch.float16, "cuda")
        yield f"L4, {width} channels, with backward", layer.forward_and_backward, 10, "cuda"
    small = Layer(spconv, voxels[:64], (32, 32), torch.float16, "cuda")
    x = pt.SparseTensor(small.features.detach(), torch.from_numpy(voxels[:64]).cuda())
    own = pt.SubmanifoldConv(32, 32, bias=False).cuda().half()
    with torch.no_grad():
        yield "A cached layer, pumice.torch", lambda: own(x), 200, "cuda"
        yield "A cached layer, the drop-in", small.call, 200, "cuda"


def cpu(scans: Path) -> Iterator[Case]:
    yield network_case(scans, "cpu", "float32")


def ops(_scans: Path) -> Iterator[Case]:
    import op_sweep

    import pumice

    for side, calls in ((16, 200), (1024, 2)):
        for dtype in ("float32", "float64", "int32"):
            given = op_sweep.operands(side, dtype)
            views = SimpleNamespace(**{key: pumice.from_dlpack(x) for key, x in given.items()})
            every = op_sweep.ON_ALL | (op_sweep.ON_FLOATS if dtype in op_sweep.FLOATS else {})
            for name, op in every.items():
                yield f"{name}, {side}, {dtype}", functools.partial(op, pumice, views), calls, "cpu"


SECTIONS = {"cuda": cuda, "cpu": cpu, "ops": ops}


def serve(build: Path, scans: Path, sections: list[str], parent: Connection) -> None:
    """Sends each case's name, and then a time for as long as the parent asks for one."""
    sys.path.insert(0, str(build / "python"))
    # Threads that spin after their turn would take the cores from the next process.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    from timing import wall_times

    for section in sections:
        for name, call, calls, device in SECTIONS[section](scans):
            parent.send(name)
            while parent.recv():
                parent.send(wall_times({name: call}, device, 1, calls)[0])
    parent.send(None)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("scans", "old", "new"):
        parser.add_argument(name, type=Path)
    parser.add_argument("sections", nargs="+", choices=SECTIONS)
    arguments = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    workers = []
    for build in [arguments.old, arguments.new] * PROCESSES:
        ours, theirs = context.Pipe()
        job = build, arguments.scans, arguments.sections, theirs
        context.Process(target=serve, args=job, daemon=True).start()
        theirs.close()
        workers.append(ours)

    def ask(worker: Connection) -> float:
        worker.send(True)
        return worker.recv()

    print("| Case | Old, us | New, us | New over old |\n|---|--:|--:|--:|")
    ratios = []
    while name := {worker.recv() for worker in workers}.pop():
        times = [ask(worker) for _ in range(RUNS) for worker in workers]
        old, new = statistics.median(times[0::2]), statistics.median(times[1::2])
        ratios.append(new / old)
        print(f"| {name} | {old:.5g} | {new:.5g} | {ratios[-1]:.3f} |", flush=True)
        for worker in workers:
            worker.send(False)
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.3f} |")


if __name__ == "__main__":
    main()
