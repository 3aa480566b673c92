"""What the SYCL back end promises of its kernels, seen in their code and in the runtime's trace."""

import os
import re
import struct
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import pumice
from command import COMMAND

BUILD = Path(COMMAND).parents[1]
PLUGIN = BUILD / "lib/libpumice_sycl.so"
# A CPU device takes seconds to vectorise each tile, so that is off, and so is the cache.
AS_GPU = {
    "PUMICE_SYCL_AS_GPU": "1",
    "CL_CONFIG_USE_VECTORIZER": "False",
    "SYCL_CACHE_PERSISTENT": "0",
}
SMALL_GPU = AS_GPU | {
    "PUMICE_SYCL_FLOAT64": "0",
    "CL_CONFIG_CPU_FORCE_MAX_WORK_GROUP_SIZE": "256",
    "CL_CONFIG_CPU_FORCE_LOCAL_MEM_SIZE": "64KB",
}
# From the SPIR-V specification.
MAGIC = struct.pack("<I", 0x07230203)
ENTRY_POINT, EXECUTION_MODE, TYPE_FLOAT, FUNCTION, FUNCTION_END = 15, 16, 22, 54, 56
SUBGROUP_SIZE = 35
EXTENDED_INSTRUCTION, MULTIPLY_ADD_FUSED_OR_NOT = 12, 42


@pytest.fixture
def sycl(device):
    if not device.startswith("sycl"):
        pytest.skip("for SYCL devices")
    return device


@pytest.fixture
def sycl_cpu(sycl):
    if pumice.device_info(sycl).is_gpu:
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
    assert any("GroupTile<RowProducts<double" in name for name in wide)
    assert any("GroupTile<RowProducts<float" in name for name in kernels)
    # A voxel's sums are kept in float64, whatever the points' dtype, and so are a recipe's steps.
    allowed = r"double|CastPack<[^>]*true>|AveragePoints|PreparePoints|UnpackPoints|FindExtremes"
    assert [name for name in wide if not re.search(allowed, name)] == []


def test_no_kernel_leaves_the_rounding_of_a_product_to_the_device(kernels):
    loose = EXTENDED_INSTRUCTION, struct.pack("<I", MULTIPLY_ADD_FUSED_OR_NOT)
    for name, module in kernels.items():
        assert loose not in [(opcode, operands[12:16]) for opcode, operands in module], name


def test_only_matrix_units_need_a_sub_group_size(kernels):
    sized = {name for name, code in kernels.items() if has(code, EXECUTION_MODE, SUBGROUP_SIZE)}
    assert sized == {name for name in kernels if "MatrixUnit<" in name}
    for family in ["GroupTile", "GradientTile", "MatrixTile", "MatrixAttention"]:
        assert any(f"<{family}<" in name for name in sized)


def output_of(words, environment):
    words = list(map(str, words))
    result = subprocess.run(
        words, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr + "\n".join(
        re.findall(".*(?:Failure|FAILED).*", result.stdout)
    )
    return result.stdout


def run(device, function, **environment):
    program = Path(__file__).with_name("sycl_programs.py")
    return output_of([sys.executable, program, device, function], environment)


def trace(device, function, **environment):
    """The runtime's calls while a function of sycl_programs.py runs."""
    return run(device, function, SYCL_UR_TRACE="2", **environment)


def trace_as_gpu(device, function, **environment):
    return trace(device, function, **AS_GPU, **environment)


def launched(calls):
    return demangled(re.findall(r"urKernelCreate\(.*?(_Z\w+)", calls))


def tuned_kernels(calls):
    return set(
        re.findall(
            r"(?:InTiles|OnCores)<((?:Product|Group|Matrix)Tile<[^>]*>)", "\n".join(launched(calls))
        )
    )


def cpp_tests(device, pattern, environment):
    """Runs some of the C++ tests, and returns the kernels that they launched."""
    words = [BUILD / "bin/pumice_tests", "--gtest_brief=1", f"--gtest_filter={pattern}"]
    settings = environment | {"PUMICE_TEST_DEVICES": device, "SYCL_UR_TRACE": "2"}
    return launched(output_of(words, settings))


def test_a_gpu_gets_every_tiled_product(sycl_cpu):
    tuned = tuned_kernels(trace_as_gpu(sycl_cpu, "every_product"))
    narrow = ["float", "Float16", "BFloat16"]
    products = {f"{name}, {side}" for name in narrow for side in (64, 128)} | {"double, 64"}
    assert set(re.findall(r"ProductTile<(\w+, \d+)", " ".join(tuned))) == products
    assert [name.split("<")[0] for name in tuned if "ProductTile" not in name] == ["GroupTile"]


def test_a_gpu_with_little_local_memory_gets_tiles_that_fit(sycl_cpu):
    calls = trace_as_gpu(sycl_cpu, "within_small_limits", CL_CONFIG_CPU_FORCE_LOCAL_MEM_SIZE="16KB")
    sizes = re.findall(r"<float, (\d+)", " ".join(sorted(tuned_kernels(calls))))
    assert sizes == ["32", "64"]


def test_a_small_gpu_without_float64_runs_networks_and_their_gradients(sycl_cpu, kernels):
    # Voxelizing needs float64, and the rest are too large for a CPU.
    names = cpp_tests(sycl_cpu, "*sycl*-*Voxel*:*.Large*:*MoreTiles*:*NewFilters*", SMALL_GPU)
    names += launched(trace(sycl_cpu, "whole_network", **SMALL_GPU))
    for family in [
        "GroupTile<RowProducts<Float16",
        "GradientTile<OuterProducts<BFloat16",
        "MoveTile",
    ]:
        assert any(family in name for name in names)
    assert [name for name in names if has(kernels[name], TYPE_FLOAT, 64)] == []


@pytest.fixture
def emulated(sycl_cpu, tmp_path):
    """An environment in which the library finds the plug-in with emulated matrix units."""
    plug_in = BUILD / "sycl/emulated/libpumice_sycl.so"
    if not plug_in.exists():
        pytest.skip("`make test` builds the plug-in with emulated matrix units")
    for library in (plug_in, BUILD / "lib/libpumice_blas.so", *BUILD.glob("lib/libpumice.so*")):
        (tmp_path / library.name).symlink_to(library)
    return {"LD_LIBRARY_PATH": str(tmp_path)}


@pytest.mark.parametrize("sub_group", [8, 16, 32, 64], ids=["Xe-HPG", "Xe-HPC", "NVIDIA", "AMD"])
def test_the_kernels_for_each_vendors_matrix_units(sycl_cpu, emulated, sub_group):
    environment = (AS_GPU if sub_group == 32 else SMALL_GPU) | emulated
    environment |= {"PUMICE_TEST_SUB_GROUP": str(sub_group)}
    names = cpp_tests(sycl_cpu, "*KernelMatchesInEveryDtype*:*Attention*", environment)
    names += launched(trace(sycl_cpu, "products_on_matrix_units", **environment))
    families = {name.split("<")[1] for name in names if "MatrixUnit<" in name}
    assert families == {"GroupTile", "GradientTile", "MatrixTile", "MatrixAttention"}


def test_a_gpu_sorts_the_rows_of_all_maps_at_once(sycl_cpu):
    names = launched(trace_as_gpu(sycl_cpu, "whole_network"))
    assert {"Joined<" in name for name in names if "MakeTapMasks" in name} == {True}


def test_kernels_are_built_with_correctly_rounded_division(sycl_cpu):
    calls = trace(sycl_cpu, "whole_network", SYCL_CACHE_PERSISTENT="0")
    builds = re.findall(r"<--- urProgram(?:Build|Compile)\w*\(.*", calls)
    assert builds
    assert all("-cl-fp32-correctly-rounded-divide-sqrt" in build for build in builds)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "tf32"])
def test_a_product_large_enough_for_the_largest_tiles(sycl, dtype):
    random = np.random.default_rng(0)
    a, b = (random.integers(-1, 2, shape).astype("float32") for shape in [(1700, 203), (203, 2900)])
    x, y = (pumice.asarray(m, device=sycl).astype(dtype.replace("tf", "float")) for m in (a, b))
    product = pumice.matmul(x, y, allow_tf32=dtype == "tf32")
    np.testing.assert_array_equal(product.astype("float32").numpy(), a @ b)


def test_division_and_square_root_round_correctly(sycl):
    a, b = np.random.default_rng(0).lognormal(0, 10, (2, 1 << 18)).astype(np.float32)
    x, y = (pumice.asarray(values, device=sycl) for values in (a, b))
    np.testing.assert_array_equal((x / y).numpy(), a / b)
    np.testing.assert_array_equal(pumice.sqrt(x).numpy(), np.sqrt(a))


def test_the_limit_on_one_allocation_is_named(sycl_cpu):
    printed = run(sycl_cpu, "too_large_a_block", CL_CONFIG_CPU_FORCE_MAX_MEM_ALLOC_SIZE="256MB")
    assert "limits one allocation to 256 MiB" in printed


def test_an_old_tbb_is_named_as_the_cause(sycl_cpu):
    if not (open3d := find_spec("open3d")):
        pytest.skip("needs Open3D")
    tbb = str(Path(open3d.origin).with_name("libtbb.so.12"))
    assert f"has loaded {tbb}, a TBB that is too old" in run(sycl_cpu, "after_open3ds_tbb", TBB=tbb)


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
