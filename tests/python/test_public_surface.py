"""Pins what a release promises to keep, so that it grows only on purpose and never shrinks."""

import importlib
import inspect
import pickle
import pkgutil
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import pumice
from command import COMMAND, SMALL_MODEL, succeed

LIBRARIES = Path(COMMAND).parents[1] / "lib"
SYMBOL = re.compile(r"(?:typeinfo (?:name )?for |vtable for )?pumice::(operator<<|[\w:~]+)")


def pinned(section):
    """The names under one heading of public_surface.txt. Add a new public name there."""
    text = Path(__file__).with_name("public_surface.txt").read_text()
    return set(text.split(f"[{section}]\n")[1].split("\n[")[0].split())


def public(names):
    return {name for name in names if not name.startswith("_")}


def names_in(module):
    """A module's public names, with those that its classes add to their foreign bases'."""
    # A submodule becomes an attribute once anything has imported it.
    names = {
        name
        for name in getattr(module, "__all__", None) or public(dir(module))
        if not inspect.ismodule(getattr(module, name))
    }
    for name in list(names):
        for base in getattr(getattr(module, name), "__mro__", ()):
            if base.__module__.startswith("pumice"):
                names |= {f"{name}.{member}" for member in public(vars(base))}
    return names


def exported(library):
    if not shutil.which("nm"):
        pytest.skip("needs nm")
    words = ["nm", "--dynamic", "--demangle", "--defined-only", library]
    lines = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split(maxsplit=2)[2] for line in lines]


@pytest.mark.parametrize(
    "name",
    [
        *("pumice", "pumice.dask", "pumice.linalg", "pumice.ops"),
        *("pumice.models", "pumice.torch", "pumice.torch.ops"),
    ],
)
def test_python_names(name):
    if "torch" in name or "models" in name:
        pytest.importorskip("torch")
    assert names_in(importlib.import_module(name)) == pinned(name)


def test_the_parts_of_a_recipe():
    whole = {name for name in pinned("pumice") if name.startswith("Recipe")}
    assert names_in(pumice.recipe) == pinned("pumice.recipe") | whole


def test_python_modules():
    assert public(module.name for module in pkgutil.iter_modules(pumice.__path__)) == pinned(
        "modules"
    )


def test_the_library_exports_only_its_own_names():
    symbols = set(exported(LIBRARIES / "libpumice.so"))
    assert {x for x in symbols if x.startswith("pumice_")} == pinned("pumice.h")
    symbols -= pinned("pumice.h")
    assert [symbol for symbol in symbols if not SYMBOL.match(symbol)] == []
    # A class stands for its methods.
    names = {re.match(r"(sparse::|linalg::)?[^:]+", SYMBOL.match(x)[1])[0] for x in symbols}
    assert names == pinned("libpumice")


def test_a_plug_in_and_the_extension_module_export_one_entry_point_each():
    for plug_in in LIBRARIES.glob("libpumice_*.so"):
        is_blas = plug_in.stem == "libpumice_blas"
        assert exported(plug_in) == ["pumice_blas_v1" if is_blas else "pumice_backend_v4"]
    assert exported(pumice._core.__file__) == ["PyInit__core"]


def test_pickles_name_no_private_module():
    for value in (pumice.zeros(2), pumice.HashMap(1), pumice.load(SMALL_MODEL), pumice.sum):
        assert b"pumice._" not in pickle.dumps(value)


def test_python_and_the_command_have_one_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+", pumice.__version__)
    assert succeed("--version").stdout == f"pumice {pumice.__version__}\n"


def test_a_missing_file_or_folder_raises_pythons_usual_error(tmp_path):
    for read in (pumice.load, pumice.read_cloud, pumice.read_npy):
        with pytest.raises(FileNotFoundError, match="absent.ply': no such file"):
            read(tmp_path / "absent.ply")
    with pytest.raises(FileNotFoundError, match="cannot write"):
        pumice.write_npy(tmp_path / "absent/a.npy", [1])
