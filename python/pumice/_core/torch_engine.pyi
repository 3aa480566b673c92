from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

type _Tensors = tuple[Tensor | None, ...]

class Coordinates:
    @staticmethod
    def make(indices: Tensor, extent: Sequence[int], /) -> Coordinates: ...
    def copy_indices(self) -> Tensor: ...
    def is_same(self, other: Coordinates, /) -> bool: ...
    @property
    def rows(self) -> int: ...
    @property
    def dims(self) -> int: ...
    @property
    def device(self) -> str: ...
    @property
    def extent(self) -> list[int]: ...

class Tape:
    def backward(
        self, gradients: _Tensors, saved: list[Tensor | None], wanted: Sequence[bool], /
    ) -> list[Tensor | None]: ...

class Program:
    def __init__(self, description: str, /) -> None: ...
    def forward(
        self,
        tensors: _Tensors,
        buffers: _Tensors,
        grids: list[Any],
        batches: int | None,
        casts_weights: bool,
        needs_tape: bool,
    ) -> Any: ...

def call_with_views(
    function: Callable[..., Any], first: Tensor, arguments: dict[str, Any], /
) -> list[Any]: ...
def configure(allocates_on_cpu: bool, uses_exchange_api: bool) -> None: ...
