"""`open3d.ml`."""

from pumice.open3d._imports import fallback as _fallback
from pumice.open3d.ml import contrib

__all__ = ["contrib"]

__getattr__ = _fallback("open3d.ml")
