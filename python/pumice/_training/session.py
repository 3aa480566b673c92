"""One run of `pumice train`, from its options to its report."""

import argparse
import gc
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
import torch
from torch import distributed

from pumice._training.batches import Feed
from pumice._training.classes import NOISE, Classes, find_classes
from pumice._training.dice import Dice
from pumice._training.held_out import held_out_scenes, held_out_strips
from pumice._training.model_file import Classifier, load_classifier
from pumice._training.monitor import Monitor, say
from pumice._training.network import WIDTHS, make_network
from pumice._training.options import BATCHES, DEFAULT_VOXEL
from pumice._training.report import Report
from pumice._training.samples import Sampler
from pumice._training.tiles import Reading, Tile, find_clouds
from pumice._training.trainer import Schedule, train

# The side of the network's coarsest voxel, in voxels. Tiles are stored in cells of that size.
_COARSEST = 2 ** (len(WIDTHS) - 1)
# The held-out points that are scored, as a multiple of a step's.
_SCORED_STEPS = {"cpu": 16, "cuda": 4}
_MOST_WORKERS = 16


def _choose_device(name: str | None) -> torch.device:
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cpu":
        return torch.device(name)
    kind, colon, index = name.partition(":")
    if kind != "cuda" or (colon and not index.isdecimal()):
        raise ValueError(f"cannot train on '{name}'; expected cpu, cuda or cuda:N")
    number, count = int(index or os.environ.get("LOCAL_RANK", "0")), torch.cuda.device_count()
    if number >= count:
        raise ValueError(f"cannot train on 'cuda:{number}': PyTorch finds {count} CUDA devices")
    return torch.device("cuda", number)


def _count_workers(device: torch.device) -> int:
    if device.type == "cpu":
        return 0
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(max(cores - 1, 1), _MOST_WORKERS)


def _check_output(output: Path, clouds: list[Path]) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise ValueError(f"cannot write '{output}'; expected a file name in a folder that exists")
    if output.exists() and any(cloud.exists() and output.samefile(cloud) for cloud in clouds):
        raise ValueError(f"the model would overwrite the cloud '{output}'; choose another name")


def _read_tiles(
    paths: list[Path], reading: Reading, spill: IO[bytes], tell: Callable[..., None]
) -> list[Tile]:
    tiles = []
    for number, path in enumerate(paths, 1):
        tell(f"reading {number} of {len(paths)}: {path}", is_passing=True)
        tile = Tile(path, reading, spill)
        for warning in tile.warnings if tile.size else ["it has no point to learn from"]:
            tell(f"pumice: warning: '{path}': {warning}")
        tiles += [tile] if tile.size else []
    if not tiles:
        raise ValueError("the files hold no points to learn from")
    return tiles


def _choose_classes(
    options: argparse.Namespace,
    tiles: list[Tile],
    tuned: Classifier | None,
    tell: Callable[..., None],
) -> Classes:
    counts = np.sum([tile.code_counts for tile in tiles], axis=0)
    is_asprs = all(tile.is_asprs for tile in tiles)
    classes: Classes = options.classes or find_classes(
        counts, tuned.classes if tuned else None, is_asprs
    )
    for (name, codes), count in zip(classes.codes.items(), classes.counts(counts), strict=True):
        listed = ",".join(map(str, codes))
        if count == 0 and not (options.scenes and any(classes.kinds()[classes.labels[codes]])):
            raise ValueError(
                f"no point has the class {name}={listed}; the files' codes are "
                + ", ".join(map(str, np.flatnonzero(counts)))
            )
        tell(f"class {name}={listed}: {count:,} points")
    if len(ignored := np.flatnonzero(counts * (classes.labels == 0))):
        tell(
            f"not learnt: {counts[ignored].sum():,} points with the codes "
            f"{','.join(map(str, ignored))}, which --classes can name"
        )
    if options.scenes and not any(2 in codes for codes in classes.codes.values()):
        raise ValueError("--scenes needs a class for ground, with the code 2")
    return classes


def run(options: argparse.Namespace) -> Report | None:
    """Under torchrun, only the first process prints, writes and has a report."""
    is_parallel = distributed.is_available() and distributed.is_torchelastic_launched()
    rank = int(os.environ["RANK"]) if is_parallel else 0
    tell: Callable[..., None] = say if rank == 0 else lambda *_, **__: None
    device, paths = _choose_device(options.device), find_clouds(options.folder)
    _check_output(options.output, paths)
    torch.manual_seed(options.seed)
    tuned = None if options.start is None else load_classifier(options.start)
    voxel = options.voxel_size or (tuned.voxel if tuned else DEFAULT_VOXEL)
    named = options.classes or (tuned.classes if tuned else None)
    keeps_noise = named is not None and any(NOISE.intersection(own) for own in named.codes.values())
    reading = Reading(
        options.truth, options.units, keeps_noise, _COARSEST * voxel, options.hold_out
    )

    with ExitStack() as stack:
        spill = stack.enter_context(tempfile.TemporaryFile(dir=options.output.parent))
        tiles = _read_tiles(paths, reading, spill, tell)
        classes = _choose_classes(options, tiles, tuned, tell)
        network = tuned.network_for(classes) if tuned else make_network(len(classes))
        classifier = Classifier(network, classes, voxel)

        usual_points, groups = BATCHES[device.type]
        sampler = Sampler(tiles, classes, voxel, options.scenes)
        feed = Feed(sampler, (options.seed, rank), options.batch or usual_points, groups)
        workers = _count_workers(device) if options.workers is None else options.workers
        # The workers are forked before this process has a CUDA context or a process group.
        new_groups = feed.start(options.steps, workers)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        network.to(device)
        if is_parallel:
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            stack.callback(distributed.destroy_process_group)

        held_out = {}
        scored = _SCORED_STEPS[device.type] * usual_points
        if rank == 0 and (strips := held_out_strips(tiles, classes, voxel, scored)):
            held_out["tiles"] = strips
        elif options.hold_out:
            tell("pumice: warning: no held-out point has a class, so the tiles are not scored")
        if rank == 0 and options.scenes:
            held_out["scenes"] = held_out_scenes(min(scored, 16 * feed.points))
        example = sampler.draw(Dice(0), 1000, 1000)
        monitor = Monitor(
            classifier, options.steps, held_out, example, None if rank else options.output
        )
        tell(f"training on {device}: {options.steps} steps of about {feed.points:,} points")
        # Scenes make many small objects, and each collection would visit all of PyTorch's as well.
        gc.freeze()
        stack.callback(gc.unfreeze)
        with monitor.catching_signals():
            if tuned and held_out:
                tell(f"before the first step{monitor.check()}")
            before = monitor.best
            batches = feed.batches(new_groups, device, reading.cell_size)
            schedule = Schedule(options.steps, tuned is not None)
            train(classifier, batches, schedule, feed.points, monitor.after_step)

    if monitor.best_step is None:
        return None
    points = sum(tile.size for tile in tiles)
    progress = monitor.step, monitor.best_step, monitor.stop_signal
    return Report(options.output, classes, len(tiles), points, *progress, monitor.best, before)
