"""Runs clang-tidy on C++, CUDA and SYCL files, several at a time. Needs no build."""

import argparse
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = Path(sys.prefix)
# Highway would otherwise repeat a file for each instruction set.
HOST_FLAGS = ["-xc++", "-fopenmp", "-DHWY_COMPILE_ONLY_STATIC"]


def common_flags() -> list[str]:
    system = [ENVIRONMENT / "include", Path(sysconfig.get_path("include"))]
    nanobind = find_spec("nanobind")
    if nanobind and nanobind.origin:
        system.append(Path(nanobind.origin).parent / "include")
    return [
        "-std=c++20",
        # Check against the system compiler's standard library, which the build uses.
        "--gcc-toolchain=/usr",
        "--target=" + subprocess.check_output(["c++", "-dumpmachine"], text=True).strip(),
        # libstdc++ 12 calls deprecated functions of its own.
        "-Wno-deprecated-declarations",
        "-Wno-pragma-once-outside-header",
        '-DPUMICE_VERSION="0"',
        *(f"-I{ROOT / folder}" for folder in ("include", "src", "tests/cpp")),
        *(f"-isystem{folder}" for folder in system),
    ]


def precompile(compiler: str, flags: list[str], folder: Path) -> Path:
    """The compiler must be of clang-tidy's release, or clang-tidy cannot read the result."""
    header, result = ROOT / "src/precompiled.hpp", folder / "precompiled.pch"
    options = [*HOST_FLAGS, *flags, "-fpch-instantiate-templates", "-xc++-header"]
    subprocess.run([compiler, "--no-default-config", *options, header, "-o", result], check=True)
    return result


def language_flags(file: Path, precompiled: Path) -> list[str] | None:
    """None if the file's toolkit is missing. Device code is checked as the host pass sees it."""
    if file.suffix in (".cu", ".cuh") or "cuda" in file.stem or file.parent.name == "cuda":
        nvcc = shutil.which("nvcc")
        if not nvcc:
            return None
        toolkit = Path(nvcc).resolve().parent.parent
        return [
            "-xcuda",
            "--cuda-host-only",
            "--cuda-gpu-arch=sm_90",
            # Turing's kernels are checked too.
            "--cuda-gpu-arch=sm_75",
            "-nocudalib",
            '-DPUMICE_CUDA_ARCHITECTURES="75 90"',
            "-Wno-unknown-cuda-version",
            f"--cuda-path={toolkit}",
            f"-isystem{toolkit}/include/cccl",
        ]
    if "sycl" in file.stem or {"sycl", "gpu"} & set(file.resolve().relative_to(ROOT).parts):
        if not (ENVIRONMENT / "include/sycl").is_dir():
            return None
        return [
            "-xc++",
            "-DSYCL_LANGUAGE_VERSION=202012",
            "-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING",
            "-Wno-unknown-attributes",
            # A template in DPC++'s headers uses a type before its definition.
            "-fdelayed-template-parsing",
            "-Wno-delayed-template-parsing-in-cxx20",
        ]
    return [*HOST_FLAGS, "-include-pch", str(precompiled)]


def check(program: str, file: Path, flags: list[str], precompiled: Path) -> bool:
    language = language_flags(file, precompiled)
    if language is None:
        print(f"{file}: skipped, since its toolkit is not installed", flush=True)
        return True
    command = [program, "--quiet", str(file), "--", *language, *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="clang-tidy")
    parser.add_argument("--compiler", default="clang")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    flags = common_flags()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        precompiled = precompile(arguments.compiler, flags, Path(folder))
        checker = partial(check, arguments.program, flags=flags, precompiled=precompiled)
        passed = list(pool.map(checker, arguments.files))
    print(f"clang-tidy: {len(passed)} files, {passed.count(False)} with findings")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
