"""The modules, and `functional` and `utils`."""

from pumice._engine.aliases import refuse
from pumice.torchsparse.nn import functional, modules, utils
from pumice.torchsparse.nn.modules import *  # noqa: F403

__all__ = ["functional", "modules", "utils"]
__all__ += modules.__all__

__getattr__ = refuse(
    __name__,
    ["ToBEVConvolution", "ToBEVHeightCompression", "ToBEVReduction", "ToDenseBEVConvolution"],
    "use SparseTensor.dense()",
)
