"""Pools."""

from torch import Tensor

from pumice.spconv.core import ConvAlgo
from pumice.spconv.pytorch._windowed import WindowedModule
from pumice.spconv.pytorch.core import SparseConvTensor
from pumice.spconv.pytorch.modules import SparseModule
from pumice.torch import _ops
from pumice.torch._dispatch import uncompiled
from pumice.torch._sites import PerAxis


class _Pool(WindowedModule):
    _is_max: bool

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
        link = input._find_sites().link(self._window("submanifold" if self.subm else "strided"))
        self._record_rows(link.outputs.rows)
        return input._after(link, _ops.pool(input.features, link, self._is_max), self.indice_key)


class SparseMaxPool(_Pool):
    _is_max = True


class SparseAvgPool(_Pool):
    _is_max = False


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


class _GlobalPool(SparseModule):
    """Gives a plain tensor [batch_size, channels]."""

    _is_max: bool

    @uncompiled
    def forward(self, input: SparseConvTensor) -> Tensor:
        sites, batches = input._find_sites(), input._count_batches()
        return _ops.global_pool(input.features, sites, self._is_max, batches)


class SparseGlobalMaxPool(_GlobalPool):
    _is_max = True


class SparseGlobalAvgPool(_GlobalPool):
    _is_max = False
