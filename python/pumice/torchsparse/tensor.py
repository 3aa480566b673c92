"""The sparse tensor, and the points that go with it in point-voxel networks."""

import copy
from typing import TYPE_CHECKING, Any

from torch import Tensor

from pumice._engine import deferred, layers
from pumice._engine.deferred import DeferredTensor, Held
from pumice._engine.dispatch import uncompiled
from pumice._engine.sites import Sites
from pumice.torchsparse._voxels import Range, Voxels
from pumice.torchsparse.utils import make_ntuple
from pumice.torchsparse.utils.tensor_cache import TensorCache, _default_cache

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = [
    "PointTensor",
    "SparseTensor",
    "get_allow_negative_coordinates",
    "set_allow_negative_coordinates",
]

_allows_negative = False


def get_allow_negative_coordinates() -> bool:
    return _allows_negative


def set_allow_negative_coordinates(allow_negative_coordinates: bool) -> None:
    """Lets a strided convolution whose windows overlap have outputs below 0."""
    global _allows_negative
    _allows_negative = bool(allow_negative_coordinates)


def _shared_cache(name: str) -> Any:
    """One of the caches. To assign to it leaves other tensors' as they are."""

    def replace(tensor: "SparseTensor", value: Any) -> None:
        tensor._caches = copy.copy(tensor._caches)
        setattr(tensor._caches, name, value)

    return property(lambda tensor: getattr(tensor._caches, name), replace)


class SparseTensor(DeferredTensor):
    """Features [rows, channels] at integer coords [rows, 4]. In 2.1 the batch is the first column,
    and `spatial_range` may give the size of each. In 1.4 it is the last, and the others are
    multiples of `stride`. Nothing is checked until a layer needs the voxels."""

    _usual_axes = "xyz"
    # At least one of these is set. The coords are those of the voxels unless they are set too.
    _coords: Tensor | None
    _voxels: Voxels | None

    def __init__(self, feats: Any, coords: Any, stride: Any = 1, spatial_range: Any = None) -> None:
        self._held, self._coords, self._voxels = feats, coords, None
        self.stride = make_ntuple(stride, 3)
        self.spatial_range: Range = None if spatial_range is None else make_ntuple(spatial_range, 4)
        self._caches = _default_cache()

    @property
    def coords(self) -> Tensor:
        return self._voxels.coords if self._coords is None else self._coords  # type: ignore[union-attr]

    @coords.setter
    def coords(self, coords: Tensor) -> None:
        self._coords = coords

    @property
    def s(self) -> tuple[int, ...]:
        return self.stride

    @s.setter
    def s(self, stride: Any) -> None:
        self.stride = make_ntuple(stride, 3)

    feats: Any = DeferredTensor._features
    F: Any = feats
    C: Any = coords
    cmaps = _shared_cache("cmaps")
    kmaps = _shared_cache("kmaps")

    # As in TorchSparse, the next five change the tensor itself.

    def to(self, device: Any, non_blocking: bool = False) -> "Self":
        self.feats = self.feats.to(device, non_blocking=non_blocking)
        self.coords = self.coords.to(self.feats.device, non_blocking=non_blocking)
        return self

    def cpu(self) -> "Self":
        return self.to("cpu")

    def cuda(self) -> "Self":
        self.feats, self.coords = self.feats.cuda(), self.coords.cuda()
        return self

    def half(self) -> "Self":
        self.feats = self.feats.half()
        return self

    def detach(self) -> "Self":
        self.feats = self.feats.detach()
        return self

    @uncompiled
    def dense(self) -> Tensor:
        """[batch, x, y, z, channels]."""
        if self.spatial_range is None:
            raise ValueError("dense: the tensor has no spatial_range, and needs one")
        return layers.to_dense(self.feats, self._find_sites(), self.spatial_range[0], False)

    def __add__(self, other: "SparseTensor") -> "SparseTensor":
        """Row by row, whatever the coords."""
        if not isinstance(other, SparseTensor):
            return NotImplemented
        return self._with(deferred.add(self._held, other._held) or self.feats + other.feats)

    def _with(self, feats: Held) -> "SparseTensor":
        tensor = object.__new__(SparseTensor)
        tensor._held, tensor._coords, tensor._voxels = feats, self._coords, self._voxels
        tensor.stride, tensor.spatial_range = self.stride, self.spatial_range
        tensor._caches = self._caches
        return tensor

    def _find_voxels(self) -> Voxels:
        voxels = self._voxels
        if voxels is not None and voxels.describes(self._coords, self.stride, self.spatial_range):
            return voxels
        # A tensor that is rebuilt by hand from another's coords and caches keeps its kernel maps.
        coords, stride, known = self.coords, make_ntuple(self.stride, 3), self._caches.kmaps
        voxels = known.get(stride)
        if voxels is None or not voxels.describes(coords, stride, self.spatial_range):
            voxels = known[stride] = Voxels.at(coords, stride, self.spatial_range)
        self._voxels = voxels
        return voxels

    def _find_sites(self) -> Sites:
        return self._find_voxels().sites

    def _count_batches(self) -> int:
        batches: int = self._find_sites().coordinates.batch_limit
        return max(batches, self.spatial_range[0] if self.spatial_range else 0)


def _assemble(feats: Held, voxels: Voxels, caches: TensorCache) -> SparseTensor:
    tensor = object.__new__(SparseTensor)
    tensor._held, tensor._coords, tensor._voxels = feats, None, voxels
    tensor.stride, tensor.spatial_range = voxels.stride, voxels.spatial_range
    tensor._caches = caches
    return tensor


class PointTensor:
    """Features `F` at float positions `C`, with what a network has found out about their voxels."""

    def __init__(self, feats: Any, coords: Any, idx_query: Any = None, weights: Any = None) -> None:
        self.F, self.C = feats, coords
        self.idx_query = {} if idx_query is None else idx_query
        self.weights = {} if weights is None else weights
        self.additional_features: dict[str, Any] = {"idx_query": {}, "counts": {}}

    def to(self, device: Any, non_blocking: bool = False) -> "Self":
        self.F, self.C = (x.to(device, non_blocking=non_blocking) for x in (self.F, self.C))
        return self

    def cuda(self) -> "Self":
        self.F, self.C = self.F.cuda(), self.C.cuda()
        return self

    def detach(self) -> "Self":
        self.F, self.C = self.F.detach(), self.C.detach()
        return self

    def __add__(self, other: "PointTensor") -> "PointTensor":
        total = copy.copy(self)
        total.F = self.F + other.F
        return total
