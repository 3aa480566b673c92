"""`open3d.ml.torch`, on the CPU and CUDA."""

from pumice.open3d._imports import fallback as _fallback
from pumice.open3d.ml import contrib
from pumice.open3d.ml.torch import classes, layers, ops

__all__ = ["classes", "contrib", "layers", "ops"]

__getattr__ = _fallback("open3d.ml.torch")
