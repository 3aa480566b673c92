"""What convolutions and pools share."""

import functools
from typing import Any

import torch

from pumice._engine.sites import Window, per_axis
from pumice.spconv.core import ConvAlgo
from pumice.spconv.pytorch.modules import SparseModule

_VOXEL_COUNT = "max_num_voxels_during_training"
# Quicker than making the tuple anew.
_make_window = functools.cache(Window)


class WindowedModule(SparseModule):
    def __init__(
        self,
        ndim: int,
        kernel_size: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        indice_key: str | None,
        algo: ConvAlgo | None,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        self.ndim = ndim
        self.kernel_size = list(per_axis("kernel_size", kernel_size, ndim))
        self.stride = list(per_axis("stride", stride, ndim))
        self.padding = list(per_axis("padding", padding, ndim))
        self.dilation = list(per_axis("dilation", dilation, ndim))
        self.indice_key = indice_key
        self.algo = algo or ConvAlgo.MaskImplicitGemm
        self.record_voxel_count = record_voxel_count
        if record_voxel_count:
            self.register_buffer(_VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))
        # A hook, since mmdetection3d replaces SparseModule's `_load_from_state_dict`.
        self._register_load_state_dict_pre_hook(_prepare_state, with_module=True)  # type: ignore[no-untyped-call]

    def get_max_num_voxels(self) -> torch.Tensor | None:
        return self._buffers.get(_VOXEL_COUNT)

    def extra_repr(self) -> str:
        names = ["kernel_size", "stride", "padding", "dilation"]
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

    def _window(self, kind: Any) -> Window:
        size, dilation = tuple(self.kernel_size), tuple(self.dilation)
        if kind == "submanifold":
            return _make_window(kind, size, (1,) * self.ndim, (0,) * self.ndim, dilation)
        return _make_window(kind, size, tuple(self.stride), tuple(self.padding), dilation)

    def _record_rows(self, rows: int) -> None:
        if (most := self.get_max_num_voxels()) is not None:
            most.clamp_(min=rows)

    def _upgrade_state(self, state: dict[str, Any], prefix: str) -> None:
        if self.record_voxel_count:
            state.setdefault(prefix + _VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))


def _prepare_state(module: WindowedModule, state: dict[str, Any], prefix: str, *_rest: Any) -> None:
    module._upgrade_state(state, prefix)
