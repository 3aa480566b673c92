"""Lets a front end stand in for the library whose API it has."""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import NoReturn


def install_as(name: str, package_name: str, others: Mapping[str, str]) -> None:
    """Makes a package and its public modules importable under `name`. `others` gives the modules
    for any more names."""
    package = sys.modules[package_name]
    if sys.modules.get(name, package) is not package:
        raise RuntimeError(
            f"install: {name} is already imported; call install() before that import"
        )
    aliases = {name: package_name, **others}
    for module in pkgutil.walk_packages(package.__path__, f"{package_name}."):
        if "._" not in module.name:
            aliases[name + module.name.removeprefix(package_name)] = module.name
    sys.modules.update({alias: importlib.import_module(own) for alias, own in aliases.items()})


def refuse(module: str, left_out: Iterable[str], advice: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`, which explains the names that are left out on purpose."""
    names = frozenset(left_out)

    def find(name: str) -> NoReturn:
        if name in names:
            raise AttributeError(f"{module} does not have {name}; {advice}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find
