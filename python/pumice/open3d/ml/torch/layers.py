"""`open3d.ml.torch.layers`."""

from pumice.open3d._imports import fallback as _fallback
from pumice.open3d.ml.torch._convolutions import ContinuousConv, SparseConv, SparseConvTranspose
from pumice.open3d.ml.torch._point_layers import (
    FixedRadiusSearch,
    KNNSearch,
    RadiusSearch,
    VoxelPooling,
)

__all__ = [
    "ContinuousConv",
    "FixedRadiusSearch",
    "KNNSearch",
    "RadiusSearch",
    "SparseConv",
    "SparseConvTranspose",
    "VoxelPooling",
]

# Pickles then name these by their public paths, which will last.
for _name in __all__:
    globals()[_name].__module__ = __name__

__getattr__ = _fallback("open3d.ml.torch.layers")
