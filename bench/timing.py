"""Clocks and tables for the benchmarks. Times are medians, in microseconds."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import TypeAlias

import torch
from torch.profiler import ProfilerActivity, profile

import pumice

Call: TypeAlias = Callable[[], object]


def wait(device: str) -> None:
    if device.startswith("cuda"):
        torch.cuda.synchronize(device)
    else:
        pumice.synchronize(device)


def wall_times(contenders: dict[str, Call], device: str, runs: int, calls: int = 1) -> list[float]:
    """Interleaved, after a warm-up. Each run is `calls` calls and then a wait."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + runs):
        for name, call in contenders.items():
            wait(device)
            start = time.perf_counter()
            for _ in range(calls):
                call()
            wait(device)
            times[name].append(1e6 * (time.perf_counter() - start) / calls)
    return [statistics.median(values[1:]) for values in times.values()]


def settled_times(contenders: list[Call], runs: int, calls: int = 1) -> list[float]:
    """As `wall_times` on the CPU, but each run follows an untimed one of the same contender.

    Otherwise a short op's time depends on what the one before it left in each core's cache.
    """
    twice = {f"{i}{turn}": call for i, call in enumerate(contenders) for turn in "ab"}
    return wall_times(twice, "cpu", runs, calls)[1::2]


def _busy_time(call: Call, calls: int) -> float:
    """The GPU's own time for one call, without gaps. Work that overlaps counts once."""
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
    events = [e for e in profiler.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    busy, reached = 0.0, 0.0
    for start, end in sorted((e.time_range.start, e.time_range.end) for e in events):
        busy += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return busy / calls


def kernel_times(contenders: dict[str, Call], runs: int = 3, calls: int = 8) -> list[float]:
    """Interleaved, after a warm-up."""
    wall_times(contenders, "cuda", 2)
    rounds = [[_busy_time(call, calls) for call in contenders.values()] for _ in range(runs)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row("---", *["--:"] * (len(columns) - 1))


def row(*cells: object) -> None:
    def text(cell: object) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:.0f}" if cell >= 100 else f"{cell:#.3g}"

    print("| " + " | ".join(map(text, cells)) + " |", flush=True)


@torch.no_grad()
def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


def require_close(
    actual: Iterable[torch.Tensor], expected: Iterable[torch.Tensor], tolerance: float
) -> None:
    for ours, theirs in zip(actual, expected, strict=True):
        error = relative_error(ours, theirs)
        if not error <= tolerance:
            raise SystemExit(f"Pumice differs from the reference by {error:.1e}")
