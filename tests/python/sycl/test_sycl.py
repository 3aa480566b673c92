"""What the SYCL back end promises of its kernels, seen in their code and in the runtime's trace."""

import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pumice
from command import COMMAND

PLUGIN = Path(COMMAND).parents[1] / "lib/libpumice_sycl.so"
# From the SPIR-V specification.
MAGIC = struct.pack("<I", 0x07230203)
ENTRY_POINT, EXECUTION_MODE, TYPE_FLOAT, FUNCTION, FUNCTION_END = 15, 16, 22, 54, 56
SUBGROUP_SIZE = 35


@pytest.fixture
def sycl(device):
    if not device.startswith("sycl"):
        pytest.skip("for SYCL devices")
    return device


@pytest.fixture
def sycl_cpu(sycl):
    if pumice.best_device() == sycl:
        pytest.skip("for SYCL's CPU device")
    return sycl


def demangled(names):
    lines = subprocess.check_output(["c++filt"], input="\n".join(names), text=True)
    return re.sub(r"(\w+|\(anonymous namespace\))::", "", lines).splitlines()


def instructions(code, start):
    """The opcodes and operands of the module at `start`."""
    at, last = start + 20, None
    while True:
        opcode, words = struct.unpack_from("<HH", code, at)
        if words == 0 or (last == FUNCTION_END and opcode != FUNCTION):
            return
        yield opcode, code[at + 4 : at + 4 * words]
        at, last = at + 4 * words, opcode


@pytest.fixture(scope="module")
def kernels():
    """Each kernel's module, by the kernel's name."""
    code = PLUGIN.read_bytes() if PLUGIN.exists() else b""
    modules = {}
    for found in re.finditer(re.escape(MAGIC), code):
        module = list(instructions(code, found.start()))
        for opcode, operands in module:
            if opcode == ENTRY_POINT:
                modules[operands[8:].split(b"\0")[0].decode()] = module
    if not modules:
        pytest.skip("this build has no SPIR-V")
    return dict(zip(demangled(modules), modules.values(), strict=True))


def has(module, opcode, second_operand):
    wanted = struct.pack("<I", second_operand)
    return any(found == opcode and operands[4:8] == wanted for found, operands in module)


def test_only_kernels_for_float64_use_it(kernels):
    wide = [name for name, module in kernels.items() if has(module, TYPE_FLOAT, 64)]
    assert any("GroupTile<double" in name for name in wide)
    assert any("GroupTile<float" in name for name in kernels)
    # A voxel's sums are kept in float64, whatever the points' dtype, and so are a recipe's steps.
    allowed = r"double|CastPack<[^>]*true>|AveragePoints|PreparePoints|FindExtremes"
    assert [name for name in wide if not re.search(allowed, name)] == []


def test_no_kernel_needs_a_sub_group_size(kernels):
    assert [
        name for name, code in kernels.items() if has(code, EXECUTION_MODE, SUBGROUP_SIZE)
    ] == []


def trace(device, function, **environment):
    """The runtime's calls while a function of sycl_programs.py runs."""
    program = Path(__file__).with_name("sycl_programs.py")
    result = subprocess.run(
        [sys.executable, program, device, function],
        env=os.environ | environment | {"SYCL_UR_TRACE": "2"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def trace_as_gpu(device, function, **environment):
    """A CPU device takes seconds to vectorise each tile, so that is off, and so is the cache."""
    quick = {"CL_CONFIG_USE_VECTORIZER": "False", "SYCL_CACHE_PERSISTENT": "0"}
    return trace(device, function, PUMICE_SYCL_AS_GPU="1", **quick, **environment)


def tuned_kernels(calls):
    names = "\n".join(demangled(re.findall(r"urKernelCreate\(.*?(_Z\w+)", calls)))
    return set(re.findall(r"(?:InTiles|OnCores)<(\w+<[^>]*>)", names))


def test_a_gpu_gets_every_tiled_product(sycl_cpu):
    launched = tuned_kernels(trace_as_gpu(sycl_cpu, "every_product"))
    narrow = ["float", "Float16", "BFloat16"]
    products = {f"ProductTile<{name}, {side}, 8>" for name in narrow for side in (64, 128)}
    products.add("ProductTile<double, 64, 4>")
    assert launched >= products
    assert [name.split("<")[0] for name in launched - products] == ["GroupTile"]


def test_a_gpu_with_little_local_memory_gets_tiles_that_fit(sycl_cpu):
    calls = trace_as_gpu(sycl_cpu, "within_small_limits", CL_CONFIG_CPU_FORCE_LOCAL_MEM_SIZE="12KB")
    assert tuned_kernels(calls) == {"ProductTile<float, 64, 8>", "GroupTile<float, 32, 32, 16>"}


def test_a_gpu_sorts_the_rows_of_all_maps_at_once(sycl_cpu):
    calls = trace_as_gpu(sycl_cpu, "whole_network")
    kernels = demangled(re.findall(r"urKernelCreate\(.*?(_Z\w+)", calls))
    assert {"Joined<" in name for name in kernels if "MakeTapMasks" in name} == {True}


def test_only_reading_a_value_waits(sycl):
    parts = re.findall(r"^mark: (.+)\n([\s\S]*?)^mark: $", trace(sycl, "marked_ops"), re.MULTILINE)
    assert len(parts) > 10
    waits = r"urEventWait\(|urQueueFinish\(|\.blocking = (1|true)"
    assert [name for name, calls in parts if re.search(waits, calls)] == ["read"]


@pytest.mark.parametrize("count", [10, 100_000])
def test_an_upload_keeps_its_bytes_while_it_is_queued(sycl, count):
    busy = pumice.ones((512, 512), "float32", device=sycl)
    source, uploaded = np.zeros(count, np.int32), []
    for value in range(5):
        busy @ busy
        source[:] = value
        uploaded.append(pumice.asarray(source, device=sycl))
    assert [np.unique(x.numpy()).tolist() for x in uploaded] == [[value] for value in range(5)]
