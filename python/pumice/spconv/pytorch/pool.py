"""Pools."""

from torch import Tensor

from pumice._engine import layers
from pumice._engine.dispatch import uncompiled
from pumice._engine.sites import PerAxis
from pumice.spconv.core import ConvAlgo
from pumice.spconv.pytorch._windowed import WindowedModule
from pumice.spconv.pytorch.core import SparseConvTensor
from pumice.spconv.pytorch.modules import SparseModule


class _Pool(WindowedModule):
    _op: str

    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis | None = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: str | None = None,
        subm: bool = False,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        stride = kernel_size if stride is None else stride
        records = record_voxel_count and not subm
        super().__init__(
            ndim, kernel_size, stride, padding, dilation, indice_key, algo, records, name
        )
        self.subm = subm

    @uncompiled
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        window = self._window("submanifold" if self.subm else "strided")
        layer = layers.pool_layer(self._op, window)
        features, sites = layers.apply(layer, input.features, input._find_sites())
        self._record_rows(sites.rows)
        return input._after(window, features, sites, self.indice_key)


class SparseMaxPool(_Pool):
    _op = "max_pool"


class SparseAvgPool(_Pool):
    _op = "average_pool"


class _PoolWithDims(_Pool):
    _dims: int

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(self._dims, *window, indice_key, False, algo, record_voxel_count, name)


class SparseMaxPool1d(_PoolWithDims, SparseMaxPool):
    _dims = 1


class SparseMaxPool2d(_PoolWithDims, SparseMaxPool):
    _dims = 2


class SparseMaxPool3d(_PoolWithDims, SparseMaxPool):
    _dims = 3


class SparseMaxPool4d(_PoolWithDims, SparseMaxPool):
    _dims = 4


class SparseAvgPool1d(_PoolWithDims, SparseAvgPool):
    _dims = 1


class SparseAvgPool2d(_PoolWithDims, SparseAvgPool):
    _dims = 2


class SparseAvgPool3d(_PoolWithDims, SparseAvgPool):
    _dims = 3


class SparseGlobalMaxOrAvgPool(SparseModule):
    """Gives a plain tensor [batch_size, channels]."""

    is_mean = False

    def __init__(self, is_mean: bool, name: str | None = None) -> None:
        super().__init__(name)
        self.is_mean = is_mean

    @uncompiled
    def forward(self, input: SparseConvTensor) -> Tensor:
        layer = layers.GLOBAL_AVERAGE_POOL if self.is_mean else layers.GLOBAL_MAX_POOL
        return layers.apply(layer, input.features, input._find_sites(), input._count_batches())[0]


class SparseGlobalMaxPool(SparseGlobalMaxOrAvgPool):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(False, name)


class SparseGlobalAvgPool(SparseGlobalMaxOrAvgPool):
    # For pickles from Pumice 0.1.0, which lack the attribute.
    is_mean = True

    def __init__(self, name: str | None = None) -> None:
        super().__init__(True, name)


ALL_POOL_LAYERS = {SparseMaxPool, SparseAvgPool, *_PoolWithDims.__subclasses__()}
