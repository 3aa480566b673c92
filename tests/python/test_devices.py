"""A device's properties and memory."""

import dataclasses
import gc

import pytest

import pumice
from command import report


def test_the_properties_are_those_that_the_command_lists(device):
    assert dataclasses.asdict(pumice.device_info(device)) in report("devices")["devices"]
    with pytest.raises(RuntimeError, match="cuda:99 is not available"):
        pumice.device_info("cuda:99")


def test_the_cache_is_counted_and_released(device):
    gc.collect()
    before = pumice.memory_stats(device).in_use
    block = pumice.empty(1 << 24, "uint8", device=device)
    held = pumice.memory_stats(device)
    assert held.peak_in_use >= held.in_use >= before + block.size
    del block
    pumice.release_cached_memory(device)
    after = pumice.memory_stats(device)
    assert after.reserved == after.in_use == before
