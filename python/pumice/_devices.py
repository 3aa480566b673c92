"""A device's properties and memory."""

from dataclasses import dataclass

from pumice._core import hardware


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    description: str
    memory_bytes: int
    compute_units: int
    is_gpu: bool
    has_float64: bool


@dataclass(frozen=True)
class MemoryStats:
    """In bytes: those of live tensors, the most so far, and those with the cached ones added."""

    in_use: int
    peak_in_use: int
    reserved: int


def device_info(device: str) -> DeviceInfo:
    """Raises an error that says why, if the device is missing."""
    return DeviceInfo(*hardware.info(device))


def memory_stats(device: str) -> MemoryStats:
    """What Pumice's pool holds there. Memory that is shared from another library is not counted."""
    return MemoryStats(*hardware.memory(device))


def release_cached_memory(device: str) -> None:
    """Gives the pool's cached blocks back, once the work that uses them is done."""
    hardware.release(device)
