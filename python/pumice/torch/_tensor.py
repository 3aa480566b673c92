"""The sparse tensor, and the functions that make or combine one."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from pumice._engine import layers
from pumice._engine.autograd import run_layer
from pumice._engine.dispatch import uncompiled
from pumice._engine.sites import Sites, make_sites
from pumice._engine.tensor import SparseBase
from pumice._io import Points
from pumice.recipe import Recipe


class SparseTensor(SparseBase):
    """Features [rows, channels] on a list of voxels, which never changes.

    `indices` is integers [rows, 1 + dims], batch first, and is copied. With an `extent` the grid
    holds the cells from 0 up to it; without, it is unbounded. `batch_size` is by default one more
    than the highest batch.
    """

    _usual_axes = "xyz"

    @uncompiled
    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        extent: Sequence[int] | None = None,
        batch_size: int | None = None,
    ) -> None:
        sizes = [] if extent is None else [operator.index(size) for size in extent]
        self._sites = make_sites(indices.to(features.device), sizes)
        self._features = _checked(features, self._sites)
        # The count, or else the network's input, from which to find it if ever it is needed.
        self._batches: int | Sites = self._sites if batch_size is None else batch_size

    @property
    def features(self) -> Tensor:
        return self._features

    @property
    @uncompiled
    def indices(self) -> Tensor:
        """A copy, as int32."""
        return self._sites.copy_indices()

    @property
    def extent(self) -> tuple[int, ...] | None:
        return tuple(self._sites.extent) or None

    @property
    @uncompiled
    def batch_size(self) -> int:
        return self._count_batches()

    def with_features(self, features: Tensor) -> "SparseTensor":
        """Other features on the same voxels, which keep their kernel maps."""
        return assemble(_checked(features, self._sites), self._sites, self._batches)

    @uncompiled
    def to(self, *args: Any, **kwargs: Any) -> "SparseTensor":
        """As `torch.Tensor.to` on the features. The voxels follow them to another device."""
        features = self._features.to(*args, **kwargs)
        sites = self._sites.to(features.device)
        return assemble(features, sites, self._batches if sites is self._sites else self.batch_size)

    @uncompiled
    def dense(self, channels_first: bool = True) -> Tensor:
        """[batch, channels, *extent], or with the channels last. The grid must be bounded."""
        return layers.to_dense(self._features, self._sites, self.batch_size, channels_first)

    @staticmethod
    @uncompiled
    def from_dense(dense: Tensor, channels_first: bool = True) -> "SparseTensor":
        """The cells with a channel that is not zero."""
        return assemble(*layers.from_dense(dense, channels_first), dense.shape[0])

    @staticmethod
    @uncompiled
    def from_points(
        points: Points | Sequence[Points], recipe: Recipe, device: torch.device | str | None = None
    ) -> tuple["SparseTensor", Tensor]:
        """The voxels that a model file with this recipe makes, and each point's row, or -1.

        `points` is a cloud in any form that `pumice.Model` takes, or a list of clouds, which become
        a batch with their rows joined. `device` is by default that of the points. The features have
        no gradient.
        """
        clouds: list[Any] = list(points) if isinstance(points, list | tuple) else [points]
        if not clouds:
            raise ValueError("from_points: got an empty list; expected at least one cloud")
        if device is None:
            device = clouds[0].device if isinstance(clouds[0], Tensor) else "cpu"
        name = str(torch.empty(0, device=device).device)
        made = [recipe.voxelize(x.detach() if isinstance(x, Tensor) else x, name) for x in clouds]
        indices, features, rows, voxels = [], [], [], 0
        for batch, part in enumerate(made):
            indices.append(from_dlpack(part.coordinates))
            indices[-1][:, 0] = batch
            features.append(from_dlpack(part.features))
            own_rows = from_dlpack(part.rows)
            rows.append(torch.where(own_rows < 0, own_rows, own_rows + voxels))
            voxels += len(part.features)
        extent = [max(sizes) for sizes in zip(*(part.extent or () for part in made), strict=True)]
        return SparseTensor(torch.cat(features), torch.cat(indices), extent, len(made)), torch.cat(
            rows
        )

    @uncompiled
    def __add__(self, other: "SparseTensor") -> "SparseTensor":
        """Row by row on the same voxels, and otherwise on the union of both, sorted."""
        if not isinstance(other, SparseTensor):
            return NotImplemented
        if self._sites.has_same_rows(other._sites):
            return self.with_features(self._features + other._features)
        total, union = layers.merge(self._features, self._sites, other._features, other._sites)
        same_batches = self._batches == other._batches
        batches = self._batches if same_batches else max(self.batch_size, other.batch_size)
        return assemble(total, union, batches)

    def __repr__(self) -> str:
        rows, channels = self._features.shape
        grid = "unbounded" if self.extent is None else f"extent {self.extent}"
        return (
            f"<pumice.torch.SparseTensor: {rows} voxels, {channels} channels, {grid}, "
            f"{self._features.dtype} on {self._features.device}>"
        )

    def _find_sites(self) -> Sites:
        return self._sites

    def _count_batches(self) -> int:
        if isinstance(self._batches, Sites):
            self._batches = self._batches.count_batches()
        return self._batches


def assemble(features: Tensor, sites: Sites, batches: int | Sites) -> SparseTensor:
    tensor = object.__new__(SparseTensor)
    tensor._features, tensor._sites, tensor._batches = features, sites, batches
    return tensor


def _checked(features: Tensor, sites: Sites) -> Tensor:
    if features.ndim != 2 or features.shape[0] != sites.rows:
        raise ValueError(
            f"SparseTensor: got features of shape {list(features.shape)} for {sites.rows} voxels; "
            f"expected [{sites.rows}, channels]"
        )
    return features


@uncompiled
def cat(tensors: Sequence[SparseTensor]) -> SparseTensor:
    """Joins the channels of tensors on the same voxels."""
    features = [tensor.features for tensor in tensors]
    for tensor in tensors[1:]:
        if not tensor._sites.has_same_rows(tensors[0]._sites):
            raise ValueError(
                f"cat: got tensors on different voxels ({tensors[0]._sites.rows} and "
                f"{tensor._sites.rows} of them); expected the same voxels in the same order"
            )
    joined = torch.cat(features, 1)
    return tensors[0].with_features(joined)


@uncompiled
def prune(x: SparseTensor, keep: Tensor) -> SparseTensor:
    """The rows where `keep` (bool [rows]) is true, in order."""
    return assemble(*layers.prune(x.features, x._sites, keep), x._batches)


@uncompiled
def voxelize(
    positions: Tensor,
    features: Tensor,
    voxel_size: float,
    *,
    batch: Tensor | None = None,
    offsets: bool = False,
) -> tuple[SparseTensor, Tensor]:
    """Groups points by `floor(position / voxel_size)`, as the runner of a model file does.

    Returns the voxels with the float32 means of their points' features, and each point's row, which
    is -1 if its position is not finite. `offsets` puts the model file's "offset" feature first.
    Features are taken as they are, whereas the runner scales integer intensities and colours.
    """
    for name, given in (("positions", positions), ("features", features)):
        if not isinstance(given, Tensor):
            raise TypeError(f"voxelize: `{name}` is a {type(given).__name__}; expected a tensor")
    if not 0 < voxel_size < math.inf:
        raise ValueError(f"voxelize: the voxel size is {voxel_size}; expected a positive number")
    options = {
        "voxel_size": float(voxel_size),
        "offsets": bool(offsets),
        "batched": batch is not None,
    }
    layer = layers.points_layer("voxelize", 3, True, **options)
    (means, rows), sites = run_layer(features, layer, (None,) * 3, (positions.detach(), batch))
    return assemble(means, sites, 1 if batch is None else sites), rows
