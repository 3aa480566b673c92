"""Coordinates together with the engine's list of them, and the caches that hold those."""

from collections import UserDict
from typing import Any, TypeAlias

import torch
from torch import Tensor

from pumice._engine.dispatch import uncompiled
from pumice._engine.sites import Sites, make_sites
from pumice.torchsparse import _conventions
from pumice.torchsparse._conventions import Stride

Range: TypeAlias = tuple[int, ...] | None


class Voxels:
    """Their coords are made when first needed. Callers may change that tensor in place, so the
    sites are good for one version of it."""

    def __init__(self, sites: Sites, stride: Stride, spatial_range: Range) -> None:
        self.sites, self.stride, self.spatial_range = sites, stride, spatial_range
        self._coords: Tensor | None = None
        self._version: int | None = None

    @staticmethod
    def at(coords: Tensor, stride: Stride, spatial_range: Range) -> "Voxels":
        if not isinstance(coords, Tensor):
            raise TypeError(
                f"the coords are a {type(coords).__name__}; expected a torch.Tensor, such as "
                "sparse_collate makes"
            )
        extent = [*map(int, spatial_range[1:])] if spatial_range else []
        voxels = Voxels(
            make_sites(_conventions.to_cells(coords, stride), extent), stride, spatial_range
        )
        voxels._coords = coords
        voxels._version = None if coords.is_inference() else coords._version
        return voxels

    @property
    @uncompiled
    def coords(self) -> Tensor:
        if self._coords is None:
            # A tensor made in inference mode would have no version.
            with torch.inference_mode(False):
                self._coords = _conventions.to_coords(self.sites.copy_indices(), self.stride)
            self._version = self._coords._version
        return self._coords

    def describes(self, coords: Tensor | None, stride: Stride, spatial_range: Range) -> bool:
        """None stands for these voxels' own coords."""
        own: Any = self._coords
        return (
            (coords is None or coords is own)
            and (self._version is None or own._version == self._version)
            and stride == self.stride
            and spatial_range == self.spatial_range
        )


class CoordinateMaps(UserDict[Stride, Any]):
    """By stride, the coords of the first convolution's result that had it; in 2.1, with their
    spatial range."""

    def __getitem__(self, stride: Stride) -> Any:
        entry = self.data[stride]
        if not isinstance(entry, Voxels):
            return entry
        return entry.coords if _conventions.is_1_4 else (entry.coords, entry.spatial_range)
