"""MinkowskiEngine 0.5's API on Pumice's kernels. After `install()`, `import MinkowskiEngine` finds
this package."""

from pumice._engine.aliases import install_as, refuse
from pumice.minkowski import MinkowskiFunctional, MinkowskiOps, modules, utils
from pumice.minkowski._batches import (
    MinkowskiBroadcast,
    MinkowskiBroadcastAddition,
    MinkowskiBroadcastConcatenation,
    MinkowskiBroadcastMultiplication,
    MinkowskiGlobalAvgPooling,
    MinkowskiGlobalMaxPooling,
    MinkowskiGlobalPooling,
    MinkowskiGlobalSumPooling,
    MinkowskiInstanceNorm,
    MinkowskiStableInstanceNorm,
)
from pumice.minkowski._kernel import KernelGenerator, get_kernel_volume
from pumice.minkowski._manager import (
    CoordinateManager,
    clear_global_coordinate_manager,
    global_coordinate_manager,
    set_global_coordinate_manager,
    set_sparse_tensor_operation_mode,
    sparse_tensor_operation_mode,
)
from pumice.minkowski._network import MinkowskiNetwork
from pumice.minkowski._options import (
    BroadcastMode,
    ConvolutionMode,
    CoordinateMapType,
    GPUMemoryAllocatorType,
    MinkowskiAlgorithm,
    PoolingMode,
    RegionType,
    SparseTensorOperationMode,
    SparseTensorQuantizationMode,
    convert_to_int_tensor,
    is_cuda_available,
    set_gpu_allocator,
    set_memory_manager_backend,
)
from pumice.minkowski._pointwise import (
    MinkowskiAlphaDropout,
    MinkowskiBatchNorm,
    MinkowskiCELU,
    MinkowskiDropout,
    MinkowskiELU,
    MinkowskiGELU,
    MinkowskiHardshrink,
    MinkowskiHardsigmoid,
    MinkowskiHardswish,
    MinkowskiHardtanh,
    MinkowskiLeakyReLU,
    MinkowskiLogSigmoid,
    MinkowskiLogSoftmax,
    MinkowskiNonlinearityBase,
    MinkowskiPReLU,
    MinkowskiReLU,
    MinkowskiReLU6,
    MinkowskiRReLU,
    MinkowskiSELU,
    MinkowskiSigmoid,
    MinkowskiSiLU,
    MinkowskiSinusoidal,
    MinkowskiSoftmax,
    MinkowskiSoftmin,
    MinkowskiSoftplus,
    MinkowskiSoftshrink,
    MinkowskiSoftsign,
    MinkowskiSyncBatchNorm,
    MinkowskiTanh,
    MinkowskiTanhshrink,
    MinkowskiThreshold,
)
from pumice.minkowski._rearrange import (
    MinkowskiInterpolation,
    MinkowskiPruning,
    MinkowskiUnion,
    spmm,
)
from pumice.minkowski._rows import CoordinateMapKey
from pumice.minkowski._tensor import SparseTensor, TensorField
from pumice.minkowski._windowed import (
    MinkowskiAvgPooling,
    MinkowskiChannelwiseConvolution,
    MinkowskiConvolution,
    MinkowskiConvolutionBase,
    MinkowskiConvolutionTranspose,
    MinkowskiGenerativeConvolutionTranspose,
    MinkowskiMaxPooling,
    MinkowskiModuleBase,
    MinkowskiPoolingBase,
    MinkowskiPoolingTranspose,
    MinkowskiSumPooling,
)
from pumice.minkowski.MinkowskiOps import (
    MinkowskiLinear,
    MinkowskiStackCat,
    MinkowskiStackMean,
    MinkowskiStackSum,
    MinkowskiStackVar,
    MinkowskiToDenseTensor,
    MinkowskiToFeature,
    MinkowskiToSparseTensor,
    cat,
    dense_coordinates,
    mean,
    to_sparse,
    to_sparse_all,
    var,
)
from pumice.minkowski.MinkowskiOps import _sum as sum
from pumice.torch import export

__all__ = [
    "BroadcastMode",
    "ConvolutionMode",
    "CoordinateManager",
    "CoordinateMapKey",
    "CoordinateMapType",
    "GPUMemoryAllocatorType",
    "KernelGenerator",
    "MinkowskiAlgorithm",
    "MinkowskiAlphaDropout",
    "MinkowskiAvgPooling",
    "MinkowskiBatchNorm",
    "MinkowskiBroadcast",
    "MinkowskiBroadcastAddition",
    "MinkowskiBroadcastConcatenation",
    "MinkowskiBroadcastMultiplication",
    "MinkowskiCELU",
    "MinkowskiChannelwiseConvolution",
    "MinkowskiConvolution",
    "MinkowskiConvolutionBase",
    "MinkowskiConvolutionTranspose",
    "MinkowskiDropout",
    "MinkowskiELU",
    "MinkowskiFunctional",
    "MinkowskiGELU",
    "MinkowskiGenerativeConvolutionTranspose",
    "MinkowskiGlobalAvgPooling",
    "MinkowskiGlobalMaxPooling",
    "MinkowskiGlobalPooling",
    "MinkowskiGlobalSumPooling",
    "MinkowskiHardshrink",
    "MinkowskiHardsigmoid",
    "MinkowskiHardswish",
    "MinkowskiHardtanh",
    "MinkowskiInstanceNorm",
    "MinkowskiInterpolation",
    "MinkowskiLeakyReLU",
    "MinkowskiLinear",
    "MinkowskiLogSigmoid",
    "MinkowskiLogSoftmax",
    "MinkowskiMaxPooling",
    "MinkowskiModuleBase",
    "MinkowskiNetwork",
    "MinkowskiNonlinearityBase",
    "MinkowskiOps",
    "MinkowskiPReLU",
    "MinkowskiPoolingBase",
    "MinkowskiPoolingTranspose",
    "MinkowskiPruning",
    "MinkowskiRReLU",
    "MinkowskiReLU",
    "MinkowskiReLU6",
    "MinkowskiSELU",
    "MinkowskiSiLU",
    "MinkowskiSigmoid",
    "MinkowskiSinusoidal",
    "MinkowskiSoftmax",
    "MinkowskiSoftmin",
    "MinkowskiSoftplus",
    "MinkowskiSoftshrink",
    "MinkowskiSoftsign",
    "MinkowskiStableInstanceNorm",
    "MinkowskiStackCat",
    "MinkowskiStackMean",
    "MinkowskiStackSum",
    "MinkowskiStackVar",
    "MinkowskiSumPooling",
    "MinkowskiSyncBatchNorm",
    "MinkowskiTanh",
    "MinkowskiTanhshrink",
    "MinkowskiThreshold",
    "MinkowskiToDenseTensor",
    "MinkowskiToFeature",
    "MinkowskiToSparseTensor",
    "MinkowskiUnion",
    "PoolingMode",
    "RegionType",
    "SparseTensor",
    "SparseTensorOperationMode",
    "SparseTensorQuantizationMode",
    "TensorField",
    "cat",
    "clear_global_coordinate_manager",
    "convert_to_int_tensor",
    "dense_coordinates",
    "export",
    "get_kernel_volume",
    "global_coordinate_manager",
    "install",
    "is_cuda_available",
    "mean",
    "modules",
    "set_global_coordinate_manager",
    "set_gpu_allocator",
    "set_memory_manager_backend",
    "set_sparse_tensor_operation_mode",
    "sparse_tensor_operation_mode",
    "spmm",
    "sum",
    "to_sparse",
    "to_sparse_all",
    "utils",
    "var",
]

# That of the API, which callers test.
__version__ = "0.5.4"

# Pickles then name the classes by their public paths, which will last.
for _name in __all__:
    if isinstance(globals().get(_name), type):
        globals()[_name].__module__ = __name__

_FUNCTIONS = (
    "Broadcast Convolution ConvolutionTranspose DirectMaxPooling GlobalPooling InstanceNorm "
    "Interpolation LocalPooling LocalPoolingTranspose Pruning SPMM SPMMAverage Union"
)
_LEFT_OUT = (
    "CoordsManager KernelRegion MinkowskiAdaptiveLogSoftmaxWithLoss MinkowskiAvgUnpooling "
    "convert_region_type cuda_version cudart_version get_gpu_memory_info print_diagnostics"
)
__getattr__ = refuse(
    __name__,
    [*(f"Minkowski{name}Function" for name in _FUNCTIONS.split()), *_LEFT_OUT.split()],
    "see 'Not supported' in the manual's page on coming from MinkowskiEngine",
)

# MinkowskiEngine's own files, from which some projects import. This package has all their names.
_FILES = (
    "Broadcast ChannelwiseConvolution Common Convolution CoordinateManager Interpolation "
    "KernelGenerator Network Nonlinearity Normalization Pooling Pruning SparseTensor Tensor "
    "TensorField Union"
)


def install() -> None:
    """Makes this package `MinkowskiEngine` for the rest of the process. Call it before importing
    code that uses MinkowskiEngine."""
    files = [f"MinkowskiEngine.Minkowski{name}" for name in _FILES.split()]
    aliases = dict.fromkeys(
        [*files, "MinkowskiEngineBackend", "MinkowskiEngineBackend._C"], __name__
    )
    for name in ("collation", "init", "quantization"):
        aliases[f"MinkowskiEngine.utils.{name}"] = utils.__name__
    install_as("MinkowskiEngine", __name__, aliases)
