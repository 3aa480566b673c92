"""`open3d.ml.torch.classes`."""

import operator
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["RaggedTensor"]

_Operand: TypeAlias = "RaggedTensor | Tensor | float"
_Method: TypeAlias = Callable[["RaggedTensor", _Operand], "RaggedTensor"]


def _binary(op: Callable[[Any, Any], Tensor]) -> _Method:
    def method(self: "RaggedTensor", other: _Operand) -> "RaggedTensor":
        return self._with_values(op(self.values, self._operand(other)))

    return method


def _in_place(op: Callable[[Any, Any], Tensor]) -> _Method:
    def method(self: "RaggedTensor", other: _Operand) -> "RaggedTensor":
        op(self.values, self._operand(other))
        return self

    return method


class RaggedTensor:
    """Rows of different lengths: row `i` is `values[row_splits[i]:row_splits[i + 1]]`.

    Arithmetic works on the values, with a number, a tensor, or a ragged tensor of the same rows.
    """

    _values: Tensor
    _row_splits: Tensor

    def __init__(self, *arguments: Any, **options: Any) -> None:
        raise ValueError("RaggedTensor has no constructor; use RaggedTensor.from_row_splits")

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, validate: bool = True, copy: bool = True
    ) -> "Self":
        """Takes tensors, arrays or lists. Values in a list become float64, and the splits move to
        the values' device. `validate` reads the splits, so it waits for their device."""
        values = _as_tensor(values, np.float64, copy).contiguous()
        row_splits = _as_tensor(row_splits, np.int64, copy)
        # Callers of Open3D expect a RuntimeError from both checks.
        if row_splits.dtype != torch.int64 or row_splits.ndim != 1 or len(row_splits) == 0:
            raise RuntimeError(
                f"from_row_splits: got {row_splits.dtype} row splits of shape "
                f"{list(row_splits.shape)}; expected torch.int64 [rows + 1]"
            )
        if validate and (
            row_splits[0] != 0 or row_splits[-1] != len(values) or (row_splits.diff() < 0).any()
        ):
            raise RuntimeError(
                "from_row_splits: the row splits must start at 0, never decrease, and end at "
                f"{len(values)}"
            )
        ragged = cls.__new__(cls)
        ragged._values, ragged._row_splits = values, row_splits.to(values.device)
        return ragged

    @property
    def values(self) -> Tensor:
        return self._values

    @property
    def row_splits(self) -> Tensor:
        return self._row_splits

    @property
    def dtype(self) -> torch.dtype:
        return self._values.dtype

    @property
    def device(self) -> torch.device:
        return self._values.device

    @property
    def shape(self) -> list[int | None]:
        """With None for the ragged axis."""
        return [len(self), None, *self._values.shape[1:]]

    @property
    def requires_grad(self) -> bool:
        return self._values.requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self._values.requires_grad = value

    def clone(self) -> "Self":
        return self._with_values(self._values.clone())

    def to_list(self) -> list[Tensor]:
        return list(self)

    def __len__(self) -> int:
        return len(self._row_splits) - 1

    def __iter__(self) -> Iterator[Tensor]:
        return (self._values[start:end] for start, end in pairwise(self._row_splits.tolist()))

    def __getitem__(self, idx: int) -> Tensor:
        row = operator.index(idx)
        if not -len(self) <= row < len(self):
            raise IndexError(f"RaggedTensor: got row {row}, but there are {len(self)}")
        start, end = self._row_splits[row % len(self) :][:2].tolist()
        return self._values[start:end]

    def __repr__(self) -> str:
        return f"RaggedTensor(values={self._values}, row_splits={self._row_splits})"

    __add__, __iadd__ = _binary(operator.add), _in_place(operator.iadd)
    __sub__, __isub__ = _binary(operator.sub), _in_place(operator.isub)
    __mul__, __imul__ = _binary(operator.mul), _in_place(operator.imul)
    __truediv__, __itruediv__ = _binary(operator.truediv), _in_place(operator.itruediv)
    __floordiv__, __ifloordiv__ = _binary(operator.floordiv), _in_place(operator.ifloordiv)

    def _with_values(self, values: Tensor) -> "Self":
        return self.from_row_splits(values, self._row_splits, validate=False, copy=False)

    def _operand(self, other: _Operand) -> Tensor | float:
        if isinstance(other, Tensor | int | float):
            return other
        if not isinstance(other, RaggedTensor):
            raise ValueError(
                f"RaggedTensor: got a {type(other).__name__}; expected a number, a tensor or a "
                "RaggedTensor"
            )
        if other._row_splits is not self._row_splits and not self._row_splits.equal(
            other._row_splits
        ):
            raise ValueError(
                f"RaggedTensor: got the row splits {self._row_splits} and {other._row_splits}; "
                "expected the same"
            )
        return other._values


def _as_tensor(data: Any, list_dtype: type, copy: bool) -> Tensor:
    if isinstance(data, list | tuple):
        return torch.from_numpy(np.array(data, list_dtype))
    tensor = torch.as_tensor(data)
    return tensor.clone() if copy else tensor
