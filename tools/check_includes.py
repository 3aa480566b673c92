"""Checks the rules of the architecture that a compiler cannot.

Includes point one way, and what is outside src/ uses public headers only. Portable kernels name no
back end. A switch over dtypes or ops has no default, so that the compiler finds a missing case.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The first prefix that a path starts with gives its layer.
LAYERS = {
    "include/pumice/pumice.hpp": "application",
    "include/pumice/program.hpp": "graph",
    "include/pumice/boxes.hpp": "model",
    "include/pumice/model": "model",
    "include/pumice/live.hpp": "model",
    "include/pumice/pumice.h": "model",
    "include/pumice/survey": "survey",
    "include/pumice/evaluation": "survey",
    "include/pumice/io": "io",
    "include/pumice/sparse/activation.hpp": "core",
    "include/pumice/sparse": "sparse",
    "include/pumice/kernel": "core",
    # Jobs are written in terms of these two: numbers, and the list of element-wise ops.
    "include/pumice/ops/operand.hpp": "core",
    "include/pumice/ops/elementwise.hpp": "core",
    "include/pumice/ops": "ops",
    "include/pumice/linalg.hpp": "ops",
    "include/pumice/hash_map.hpp": "ops",
    "include/": "core",
    "src/core/": "core",
    # The front end describes jobs for kernels, but only a back end launches them.
    "src/kernels/launch.hpp": "launch",
    "src/kernels/families.hpp": "launch",
    "src/kernels/": "kernels",
    "src/backends/cpu/": "cpu",
    "src/backends/gpu/": "gpu",
    "src/backends/cuda/": "cuda",
    "src/backends/sycl/": "sycl",
    "tests/sycl/emulated/": "sycl",
    "src/ops/": "ops",
    "src/sparse/": "sparse",
    "src/io/": "io",
    "src/graph/": "graph",
    "src/model/": "model",
    "src/survey/": "survey",
    "": "application",
}
# What each layer may include, besides itself.
BELOW = {
    "core": set[str](),
    "kernels": {"core", "launch"},
    "launch": {"core"},
    "cpu": {"core", "kernels", "launch"},
    "gpu": {"core", "kernels", "launch"},
    "cuda": {"core", "kernels", "launch", "gpu"},
    "sycl": {"core", "kernels", "launch", "gpu"},
    "ops": {"core", "kernels"},
    "sparse": {"core", "kernels", "ops"},
    "io": {"core", "ops", "sparse"},
    "graph": {"core", "kernels", "ops", "sparse", "io"},
    "model": {"core", "kernels", "ops", "sparse", "io", "graph"},
    "survey": {"core", "ops", "sparse", "io", "graph", "model"},
    "application": {"core", "ops", "sparse", "io", "graph", "model", "survey"},
}

INCLUDE = re.compile(r'^\s*#\s*include\s*[<"](.+?)[>"]', re.MULTILINE)
# The standard library's headers have neither a folder nor an extension.
STANDARD_HEADER = re.compile(r"\w+")
BACK_END = re.compile(
    r"(?i:cuda|sycl|hwy)|PUMICE_TARGET_\w+|cpu_target|^\s*#\s*(?:el)?if\w*", re.MULTILINE
)
# Formatted code closes a switch at the indentation at which it opened.
SWITCH = re.compile(r"^( *)switch \(.*\{\n(?:.*\n)*?\1\}", re.MULTILINE)
DTYPE_OR_OP_CASE = re.compile(r"\bcase (?:\w+::)*(?:DType|DTypeKind|Op|OpKind|Activation::Kind)::")


def layer_of(path: str) -> str:
    return next(layer for prefix, layer in LAYERS.items() if path.startswith(prefix))


def resolve(file: Path, name: str) -> str | None:
    """The path of one of the project's headers from the root, or None for any other header."""
    for folder in (file.parent, ROOT / "include", ROOT / "src"):
        header = (folder / name).resolve()
        if header.is_file() and header.is_relative_to(ROOT):
            return header.relative_to(ROOT).as_posix()
    return None


def objection(source: str, header: str) -> str | None:
    if header.startswith("src/") and not source.startswith(("src/", "tests/")):
        return "is private"
    own, other = layer_of(source), layer_of(header)
    if source.startswith("tests/cpp/") and other == "cuda":
        return None  # Its headers without device code are tested on the host.
    if other != own and other not in BELOW[own]:
        return f"belongs to {other}, which {own} must not depend on"
    return None


def findings_in(file: Path) -> Iterator[str]:
    source, text = file.relative_to(ROOT).as_posix(), file.read_text()
    is_portable = source.startswith("src/kernels/")
    for name in INCLUDE.findall(text):
        header = resolve(file, name)
        if header and (reason := objection(source, header)):
            yield f"{source}: {header} {reason}"
        if is_portable and not header and not STANDARD_HEADER.fullmatch(name):
            yield f"{source}: {name} is neither Pumice's header nor a standard one"
    for found in BACK_END.findall(text) if is_portable else ():
        yield f"{source}: has '{found.strip()}'; keep what differs by back end out of src/kernels"
    for switch in SWITCH.finditer(text):
        if DTYPE_OR_OP_CASE.search(switch[0]) and f"\n{switch[1]}  default:" in switch[0]:
            line = text.count("\n", 0, switch.start()) + 1
            yield f"{source}:{line}: a switch over dtypes or ops has a default; list every case"


def main() -> int:
    findings = [finding for name in sys.argv[1:] for finding in findings_in(Path(name).resolve())]
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
