"""What sparse tensors and tensor fields have in common."""

import builtins
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import torch
from torch import Tensor

from pumice._engine import deferred
from pumice._engine.deferred import DeferredTensor, Held
from pumice._engine.dispatch import uncompiled
from pumice.minkowski._manager import CoordinateManager
from pumice.minkowski._options import SparseTensorQuantizationMode as Mode
from pumice.minkowski._rows import CoordinateMapKey, Field, Rows

if TYPE_CHECKING:
    from typing_extensions import Self

Operation: TypeAlias = Callable[[Any, Any], Tensor]
Kind = TypeVar("Kind", bound="Features")


class Features(DeferredTensor):
    """Features [rows, channels] on rows that a manager holds."""

    quantization_mode = Mode.RANDOM_SUBSAMPLE
    _usual_axes = "xyz"
    _rows: Rows
    _manager: CoordinateManager

    @property
    def features(self) -> Tensor:
        return deferred.resolve(self._held)

    F = features
    # Some networks assign to this.
    _F = DeferredTensor._features

    @property
    def coordinates(self) -> Tensor:
        return self._rows.coordinates

    C = coordinates

    @property
    def coordinate_manager(self) -> CoordinateManager:
        return self._manager

    @property
    def coordinate_key(self) -> CoordinateMapKey:
        return self._rows.key

    @property
    def tensor_stride(self) -> list[int]:
        return list(self._rows.stride)

    @property
    def dimension(self) -> int:
        return self._manager.D

    D = dimension

    @property
    @uncompiled
    def decomposition_permutations(self) -> list[Tensor]:
        return self._manager._split_batches(self._rows)[1]

    # Some networks use this name.
    _batchwise_row_indices = decomposition_permutations

    @property
    def decomposed_coordinates(self) -> list[Tensor]:
        return [self.C[rows, 1:] for rows in self.decomposition_permutations]

    @property
    def decomposed_features(self) -> list[Tensor]:
        return [self.F[rows] for rows in self.decomposition_permutations]

    @property
    def decomposed_coordinates_and_features(self) -> tuple[list[Tensor], list[Tensor]]:
        parts = self.decomposition_permutations
        return [self.C[rows, 1:] for rows in parts], [self.F[rows] for rows in parts]

    def coordinates_at(self, batch_index: int) -> Tensor:
        return self.C[self.C[:, 0] == batch_index, 1:]

    def features_at(self, batch_index: int) -> Tensor:
        return self.F[self.C[:, 0] == batch_index]

    def coordinates_and_features_at(self, batch_index: int) -> tuple[Tensor, Tensor]:
        return self.coordinates_at(batch_index), self.features_at(batch_index)

    @property
    def requires_grad(self) -> bool:
        return self.F.requires_grad

    @property
    def shape(self) -> torch.Size:
        return self.F.shape

    @property
    def device(self) -> torch.device:
        return self.F.device

    @property
    def dtype(self) -> torch.dtype:
        return self.F.dtype

    def size(self) -> torch.Size:
        return self.F.shape

    def get_device(self) -> int:
        return self.F.get_device()

    def __len__(self) -> int:
        return len(self.F)

    # As in MinkowskiEngine, the next four change the tensor itself.

    def requires_grad_(self, requires_grad: bool = True) -> "Self":
        self.F.requires_grad_(requires_grad)
        return self

    def float(self) -> "Self":
        self._held = self.F.float()
        return self

    def double(self) -> "Self":
        self._held = self.F.double()
        return self

    def detach(self) -> "Self":
        self._held = self.F.detach()
        return self

    def __add__(self, other: Any) -> "Self":
        if isinstance(other, Features) and other._rows is self._rows:
            return self._with(deferred.add(self._held, other._held) or self.F + other.F)
        return self._combine(other, operator.add)

    def __sub__(self, other: Any) -> "Self":
        return self._combine(other, operator.sub)

    def __mul__(self, other: Any) -> "Self":
        return self._combine(other, operator.mul)

    def __truediv__(self, other: Any) -> "Self":
        return self._combine(other, operator.truediv)

    def __pow__(self, power: builtins.float) -> "Self":
        return self._with(self.F**power)

    def __iadd__(self, other: Any) -> "Self":
        is_alike = isinstance(other, Features) and other._rows is self._rows
        if is_alike and deferred.add(self._held, other._held, in_place=True):
            return self
        return self._change(other, operator.iadd)

    def __isub__(self, other: Any) -> "Self":
        return self._change(other, operator.isub)

    def __imul__(self, other: Any) -> "Self":
        return self._change(other, operator.imul)

    def __itruediv__(self, other: Any) -> "Self":
        return self._change(other, operator.itruediv)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(\n  coordinates={self.C}\n  features={self.F}\n"
            f"  {self.coordinate_key}\n  spatial dimension={self.D})"
        )

    def _with(self, features: Held) -> "Self":
        raise NotImplementedError

    def _combine(self, other: Any, operation: Operation) -> "Self":
        return self._with(self._check_rows(operation(self.F, self._operand(other))))

    def _change(self, other: Any, operation: Operation) -> "Self":
        operation(self.F, self._operand(other))
        return self

    def _operand(self, other: Any) -> Any:
        if not isinstance(other, Features):
            return other
        check_same_rows([self, other])
        return other.F

    def _check_rows(self, features: Tensor) -> Tensor:
        rows = self._rows
        count = len(rows.coordinates) if isinstance(rows, Field) else rows.sites.rows
        return check_features(features, count)

    def _count_batches(self) -> int:
        return self._manager._count_batches()


def require(layer: object, x: object, kind: type[Kind]) -> Kind:
    if not isinstance(x, kind):
        expected = "SparseTensor or a TensorField" if kind is Features else kind.__name__
        raise TypeError(f"{type(layer).__name__}: got a {type(x).__name__}; expected a {expected}")
    return x


def check_same_manager(tensors: Sequence[Features]) -> None:
    for tensor in tensors:
        if not isinstance(tensor, Features):
            raise TypeError(f"got a {type(tensor).__name__}; expected a SparseTensor")
        if tensor._manager is not tensors[0]._manager:
            raise ValueError(
                "got tensors with different coordinate managers; give one the other's "
                "`coordinate_manager`, or see `set_sparse_tensor_operation_mode`"
            )


def check_same_rows(tensors: Sequence[Features]) -> None:
    check_same_manager(tensors)
    for tensor in tensors:
        if tensor._rows is not tensors[0]._rows:
            raise ValueError(
                f"got a {type(tensors[0]).__name__} with '{tensors[0].coordinate_key}' and a "
                f"{type(tensor).__name__} with '{tensor.coordinate_key}'; expected the same key"
            )


def check_features(features: Tensor, rows: int) -> Tensor:
    if features.ndim != 2 or features.shape[0] != rows:
        raise ValueError(
            f"got features of shape {list(features.shape)} for {rows} coordinates; expected "
            f"[{rows}, channels]"
        )
    return features
