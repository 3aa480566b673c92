"""Finds Open3D-ML's modules under Open3D's names, and says what the drop-in leaves out."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Where each is in Open3D-ML's own package.
OPEN3D_ML = {
    **{f"open3d.ml.{name}": f"ml3d.{name}" for name in ("configs", "datasets", "utils", "vis")},
    **{f"open3d.ml.torch.{name}": f"ml3d.{name}" for name in ("configs", "datasets", "vis")},
    **{
        f"open3d.ml.torch.{name}": f"ml3d.torch.{name}"
        for name in ("dataloaders", "models", "modules", "pipelines")
    },
}


class Open3dMlFinder(MetaPathFinder, Loader):
    """`folder` is Open3D's own `ml/torch`, whose modules lead to the Open3D-ML that it bundles.
    Without one, the names lead to the package `ml3d`, if there is one."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in OPEN3D_ML:
            return None
        if self._folder is None:
            return ModuleSpec(name, self) if importlib.util.find_spec("ml3d") else None
        is_in_folder = name.startswith("open3d.ml.torch.")
        return PathFinder.find_spec(name, [self._folder]) if is_in_folder else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(OPEN3D_ML[module.__name__])


def fallback(module: str, note: str = "") -> Callable[[str], Any]:
    """The `__getattr__` of one of our modules, given its name in Open3D. It imports Open3D-ML's
    modules at first use, and raises an error for anything else."""

    def find(name: str) -> Any:
        full = f"{module}.{name}"
        if full not in OPEN3D_ML:
            raise AttributeError(f"{full} is not part of Pumice's drop-in for Open3D{note}")
        is_installed = any(isinstance(finder, Open3dMlFinder) for finder in sys.meta_path)
        if not is_installed or importlib.util.find_spec(full) is None:
            raise AttributeError(
                f"{full} is Open3D-ML's; it needs pumice.open3d.install(), and either Open3D or "
                "Open3D-ML's package ml3d"
            )
        return importlib.import_module(full)

    return find
