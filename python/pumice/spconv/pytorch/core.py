"""The sparse tensor, and what it remembers of earlier layers."""

import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pumice._engine import layers
from pumice._engine.dispatch import uncompiled
from pumice._engine.sites import Origin, Sites, Window, make_sites, per_axis
from pumice._engine.tensor import SparseBase
from pumice.spconv.core import ConvAlgo
from pumice.spconv.tools import CUDAKernelTimer

if TYPE_CHECKING:
    from typing_extensions import Self


def expand_nd(ndim: int, val: Any) -> list[int]:
    return list(per_axis("a size", val, ndim))


class _Indices:
    """A tensor of indices and the voxels that it stands for; either is made when first needed.
    Callers may change the tensor in place, so the voxels are good for one version of it."""

    def __init__(self, tensor: Tensor | None = None, sites: Sites | None = None) -> None:
        self._tensor, self._sites, self._version = tensor, sites, 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Indices, (self.tensor(),)

    @uncompiled
    def tensor(self) -> Tensor:
        if self._tensor is None:
            assert self._sites is not None
            # A tensor made in inference mode would have no version.
            with torch.inference_mode(False):
                self._tensor = self._sites.copy_indices()
            self._version = self._tensor._version
        return self._tensor

    def holds(self, tensor: Tensor) -> bool:
        return self._tensor is tensor

    def sites(self, extent: Sequence[int]) -> Sites:
        sites, tensor = self._sites, self._tensor
        is_unchanged = sites is not None and (tensor is None or tensor._version == self._version)
        if sites is not None and is_unchanged and sites.extent == [*extent]:
            return sites
        tensor = self.tensor()
        if tensor.is_inference():
            with torch.inference_mode(False):
                tensor = self._tensor = tensor.clone()
        self._sites, self._version = make_sites(tensor, [*map(int, extent)]), tensor._version
        return self._sites


class IndiceData:
    """What a layer leaves under its `indice_key`."""

    algo = ConvAlgo.MaskImplicitGemm
    voxel_num = in_voxel_num = out_voxel_num = None

    def __init__(self, link: Origin, inputs: _Indices, outputs: _Indices) -> None:
        self._origin, self._inputs, self._outputs = link, inputs, outputs
        self.spatial_shape = list(link.inputs.extent)
        self.out_spatial_shape = list((outputs._sites or link.inputs).extent)
        self.is_subm = link.window.kind == "submanifold"
        self.ksize, self.stride, self.padding, self.dilation = map(list, link.window[1:5])

    @property
    def indices(self) -> Tensor:
        return self._inputs.tensor()

    @property
    def out_indices(self) -> Tensor:
        return self._outputs.tensor()


ImplicitGemmIndiceData = IndiceData


def _find_indices(tensor: Tensor, indice_dict: dict[str, IndiceData]) -> _Indices:
    """A tensor that is rebuilt by hand from an earlier one's parts keeps its kernel maps."""
    for data in indice_dict.values():
        if isinstance(data, IndiceData) and data._outputs.holds(tensor):
            return data._outputs
    return _Indices(tensor)


def scatter_nd(indices: Tensor, updates: Tensor, shape: Sequence[int]) -> Tensor:
    """Zeros of this shape, with `updates` at `indices`, whose last axis holds each position."""
    positions = indices.reshape(-1, indices.shape[-1]).long().unbind(1)
    rows = updates.reshape(len(positions[0]), *shape[len(positions) :])
    return updates.new_zeros(tuple(shape)).index_put_(positions, rows)


class SparseConvTensor(SparseBase):
    """Features [N, C] at indices [N, 1 + D], batch first, which must lie inside `spatial_shape`."""

    _indices: _Indices
    # Code that rebuilds a tensor by hand copies these. They have no effect.
    thrust_allocator: Any = None
    int8_scale: Any = None
    _timer = CUDAKernelTimer()

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Sequence[int] | Any,
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[str, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        if features.ndim != 2 or indices.ndim != 2 or indices.shape[1] != 1 + len(spatial_shape):
            raise ValueError(
                f"SparseConvTensor: got features {list(features.shape)} and indices "
                f"{list(indices.shape)}; expected [N, C] and [N, {1 + len(spatial_shape)}]"
            )
        self._features = features
        self.indice_dict = {} if indice_dict is None else indice_dict
        self._indices = _find_indices(indices, self.indice_dict)
        self.spatial_shape = [int(size) for size in spatial_shape]
        self.batch_size = batch_size
        self.grid, self.voxel_num, self.force_algo = grid, voxel_num, force_algo
        self.benchmark = benchmark
        self.benchmark_record: dict[str, Any] = {}

    @property
    def features(self) -> Tensor:
        return self._features

    @features.setter
    def features(self, _value: Tensor) -> None:
        raise ValueError("the features cannot be assigned; use x = x.replace_feature(features)")

    @property
    def indices(self) -> Tensor:
        return self._indices.tensor()

    @indices.setter
    def indices(self, tensor: Tensor) -> None:
        self._indices = _find_indices(tensor, self.indice_dict)

    @property
    def spatial_size(self) -> int:
        return math.prod(self.spatial_shape)

    @property
    def is_quantized(self) -> bool:
        return False

    def q_scale(self) -> float:
        raise ValueError("q_scale: the tensor is not quantized, and Pumice has no int8 layers")

    def dequantize(self) -> "Self":
        return self.replace_feature(self._features.dequantize())

    def shadow_copy(self) -> "Self":
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__)
        copy.spatial_shape = list(self.spatial_shape)
        return copy

    def replace_feature(self, feature: Tensor) -> "Self":
        copy = self.shadow_copy()
        copy._features = feature
        return copy

    def select_by_index(self, valid_indices: Tensor) -> "Self":
        selected = self.replace_feature(self._features[valid_indices])
        selected.indice_dict = {}
        selected.indices = self.indices[valid_indices]
        return selected

    def minus(self) -> "Self":
        return self.replace_feature(-self._features)

    def find_indice_pair(self, key: str | None) -> IndiceData | None:
        return None if key is None else self.indice_dict.get(key)

    @uncompiled
    def dense(self, channels_first: bool = True) -> Tensor:
        sites, batches = self._find_sites(), self._count_batches()
        if self._features.is_floating_point():
            return layers.to_dense(self._features, sites, batches, channels_first)
        # Labels and the like are fetched by their row's number, which float64 holds exactly.
        numbers = torch.arange(sites.rows, dtype=torch.float64, device=self._features.device) + 1
        rows = layers.to_dense(numbers[:, None], sites, batches, False)[..., 0].long()
        dense = torch.nn.functional.pad(self._features, (0, 0, 1, 0))[rows]
        return dense.movedim(-1, 1).contiguous() if channels_first else dense

    @classmethod
    @uncompiled
    def from_dense(cls, x: Tensor) -> "Self":
        """`x` has its channels last."""
        features, sites = layers.from_dense(x, False)
        tensor = cls(features, sites.copy_indices(), sites.extent, x.shape[0])
        return tensor._moved(features, sites)

    def __add__(self, other: "SparseConvTensor | Tensor") -> "Self":
        """Row by row, whatever the indices."""
        addend = other.features if isinstance(other, SparseConvTensor) else other
        return self.replace_feature(self._features + addend)

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self._features.shape}]"

    def _find_sites(self) -> Sites:
        return self._indices.sites(self.spatial_shape)

    def _count_batches(self) -> int:
        return int(self.batch_size)

    def _moved(self, features: Tensor, sites: Sites) -> "Self":
        moved = self.replace_feature(features)
        moved._indices, moved.spatial_shape = _Indices(sites=sites), list(sites.extent)
        return moved

    def _has_window(self, key: str | None, window: Window | None) -> bool:
        data = None if key is None else self.indice_dict.get(key)
        return isinstance(data, IndiceData) and data._origin.window == window

    def _after(self, window: Window, features: Tensor, sites: Sites, key: str | None) -> "Self":
        """The output of a layer, with that layer under `key`."""
        is_subm = window.kind == "submanifold"
        out = self.shadow_copy() if is_subm else self._moved(features, sites)
        out._features, out.indice_dict = features, dict(self.indice_dict)
        if key is None:
            return out
        if is_subm and key in self.indice_dict:
            if not self._has_window(key, window):
                warnings.warn(
                    f"the indice_key {key!r} is shared by layers of different kernel sizes, "
                    "dilations or kinds. spconv would give this one the first one's map, whereas "
                    "here it gets its own, so a checkpoint trained with spconv gives other results",
                    stacklevel=2,
                )
            return out
        if key in self.indice_dict:
            raise ValueError(
                f"the indice_key {key!r} is already in use; only submanifold layers may share one"
            )
        out.indice_dict[key] = IndiceData(
            Origin(self._find_sites(), window), self._indices, out._indices
        )
        return out
