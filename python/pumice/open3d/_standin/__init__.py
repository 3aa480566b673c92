"""What Open3D-ML imports from the rest of Open3D, for where that is not installed."""

from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from pumice.open3d import ml
from pumice.open3d._imports import fallback
from pumice.open3d._standin import core


def modules(import_error: str) -> dict[str, ModuleType]:
    """Each module by its name. Errors about what they lack say why Open3D is not there."""
    devices = core.cuda_device_count()
    configuration = {
        "BUILD_CUDA_MODULE": devices > 0,
        "BUILD_GUI": False,
        "BUILD_PYTORCH_OPS": True,
        "BUILD_SYCL_MODULE": False,
        "BUILD_TENSORFLOW_OPS": False,
        "BUNDLE_OPEN3D_ML": False,
    }
    contents: dict[str, dict[str, Any]] = {
        "open3d": {"__version__": "0.20.0", "_build_config": configuration, "ml": ml},
        "open3d.core": {"Tensor": core.Tensor, **core.DTYPES},
        "open3d.core.cuda": {"device_count": lambda: devices, "is_available": lambda: devices > 0},
        "open3d.core.nns": {"NearestNeighborSearch": core.NearestNeighborSearch},
        "open3d.core.sycl": {"is_available": lambda: False},
        # The pipelines import the last of these, and use it only to record 3D summaries.
        "open3d.visualization": {},
        "open3d.visualization.tensorboard_plugin": {},
        "open3d.visualization.tensorboard_plugin.summary": {},
    }
    note = f", and Open3D itself could not be imported ({import_error})"
    made = {"open3d.ml": ml, "open3d.ml.contrib": ml.contrib}
    for name, members in contents.items():
        made[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
        vars(made[name]).update(members, __getattr__=fallback(name, note))
        parent, _, last = name.rpartition(".")
        if parent:
            setattr(made[parent], last, made[name])
    return made
