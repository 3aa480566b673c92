"""Open3D 0.20's machine-learning API on Pumice's kernels. After `install()`,
`import open3d.ml.torch` finds `pumice.open3d.ml.torch`."""

import importlib
import sys
from types import ModuleType

from pumice.open3d import _imports

__all__ = ["install"]


def install() -> None:
    """Makes `pumice.open3d.ml.torch` be `open3d.ml.torch` for the rest of the process. Call it
    before importing code that uses that.

    If Open3D can be imported, it is, and the rest of it stays its own. If not, `open3d` is a
    stand-in that has only what Open3D-ML's models import.
    """
    ours = importlib.import_module(f"{__name__}.ml.torch")
    present = sys.modules.get("open3d.ml.torch")
    if present is ours:
        return
    if present is not None:
        raise RuntimeError(
            "install: open3d.ml.torch is already imported; call install() before that import"
        )
    try:
        ml = importlib.import_module("open3d.ml")
    except (ImportError, OSError) as error:
        _install_standin(error)
        finder = _imports.Open3dMlFinder(None)
    else:
        vars(ml)["torch"] = ours
        # Open3D-ML imports some ops only if this says that they exist.
        sys.modules["open3d"]._build_config["BUILD_PYTORCH_OPS"] = True
        finder = _imports.Open3dMlFinder(f"{ml.__path__[0]}/torch")
    sys.modules["open3d.ml.torch"] = ours
    for name in ("classes", "layers", "ops"):
        sys.modules[f"open3d.ml.torch.{name}"] = getattr(ours, name)
    sys.meta_path.insert(0, finder)


def _install_standin(error: Exception) -> None:
    # An Open3D that failed to load leaves some of its modules behind.
    for name in [name for name in sys.modules if name.split(".")[0] == "open3d"]:
        del sys.modules[name]
    standin = importlib.import_module(f"{__name__}._standin")
    modules: dict[str, ModuleType] = standin.modules(f"{type(error).__name__}: {error}")
    sys.modules.update(modules)
