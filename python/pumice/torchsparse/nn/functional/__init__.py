"""The layers as functions, and the ops between points and voxels."""

from pumice._engine.aliases import refuse
from pumice.torchsparse.nn.functional import conv_config
from pumice.torchsparse.nn.functional._conv import conv3d, spdownsample
from pumice.torchsparse.nn.functional._layers import (
    global_avg_pool,
    global_max_pool,
    leaky_relu,
    relu,
    silu,
    spcrop,
)
from pumice.torchsparse.nn.functional._points import (
    calc_ti_weights,
    spcount,
    spdevoxelize,
    sphash,
    sphashquery,
    spvoxelize,
)
from pumice.torchsparse.nn.functional.conv_config import *  # noqa: F403

__all__ = [
    "calc_ti_weights",
    "conv3d",
    "conv_config",
    "global_avg_pool",
    "global_max_pool",
    "leaky_relu",
    "relu",
    "silu",
    "spcount",
    "spcrop",
    "spdevoxelize",
    "spdownsample",
    "sphash",
    "sphashquery",
    "spvoxelize",
]
__all__ += conv_config.__all__

__getattr__ = refuse(
    __name__,
    [
        "build_kernel_map",
        "convert_transposed_out_in_map",
        "spupsample_generative",
        "transpose_kernel_map",
    ],
    "its kernel maps are private, so use conv3d",
)
