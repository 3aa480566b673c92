"""What the detectors have in common."""

import math
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import pumice.torch as pt
from pumice.models._detection.heads import ByBranch, Head, MergedHead
from pumice.models._network import Network
from pumice.models._pipeline import example_fields
from pumice.recipe import Crop, Feature, Recipe

if TYPE_CHECKING:
    from typing_extensions import Self


def make_recipe(
    voxel_size: Sequence[float],
    bounds: Sequence[float],
    fields: Sequence[str | Feature],
    max_points: int,
    max_voxels: int,
    crops: bool = True,
) -> Recipe:
    """OpenPCDet's way to voxelize. It may first crop x and y, which matters if the range is not a
    whole number of voxels."""
    crop = Crop((*bounds[:2], -math.inf), (*bounds[3:5], math.inf))
    return Recipe(
        tuple(voxel_size),
        ["position", *fields],
        axes="zyx",
        range=tuple(bounds),
        margin=(0, 0, 1),
        arithmetic="float32",
        max_points=max_points,
        max_voxels=max_voxels,
        before=[crop] if crops else [],
    )


KITTI = make_recipe(
    (0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1), [Feature("intensity", full_scale=1)], 5, 40_000
)
NUSCENES = make_recipe(
    (0.075, 0.075, 0.2),
    (-54, -54, -5, 54, 54, 3),
    [Feature("intensity", full_scale=255), "time"],
    10,
    160_000,
)
NUSCENES_TASKS = (
    ("car",),
    ("truck", "construction_vehicle"),
    ("bus", "trailer"),
    ("barrier",),
    ("motorcycle", "bicycle"),
    ("pedestrian", "traffic_cone"),
)


def grid_of(recipe: Recipe) -> tuple[int, ...]:
    if recipe.extent is None or recipe.axes != "zyx":
        raise ValueError("a detector's recipe must have a `range`, and the axes 'zyx'")
    return tuple(recipe.extent)


class Detector(Network):
    """Calling it gives, for each head, the raw output of each branch by name. `decode` makes boxes
    of those."""

    def __init__(
        self,
        recipe: Recipe,
        classes: Sequence[str],
        backbone_3d: nn.Module,
        backbone_2d: nn.Module,
        dense_head: Head,
    ) -> None:
        super().__init__()
        self.recipe, self.classes = recipe, list(classes)
        self.backbone_3d, self.backbone_2d, self.dense_head = backbone_3d, backbone_2d, dense_head

    @classmethod
    def _from_parts(cls, *parts: Any) -> "Self":
        detector = cls.__new__(cls)
        Detector.__init__(detector, *parts)
        return detector

    def forward(self, x: pt.SparseTensor) -> ByBranch[Any]:
        if isinstance(x, pt.SparseTensor) and x.extent != grid_of(self.recipe):
            raise ValueError(
                f"{type(self).__name__}: got voxels with the extent {x.extent}; expected "
                f"{grid_of(self.recipe)}, along z, y and x, as its recipe gives"
            )
        outputs: ByBranch[Any] = self.dense_head(self.backbone_2d(self.backbone_3d(x)))
        return outputs

    def decode(self, outputs: ByBranch[Any]) -> Tensor:
        """The boxes that survive suppression, as float32 with no gradient. The columns are batch,
        x, y, z, length, width, height, yaw, score, class and, if it predicts them, vx and vy."""
        return self.dense_head.decode(outputs)

    def export(self, path: str | PathLike[str], *, dtype: torch.dtype = torch.float32) -> None:
        """Writes a model file that leads from raw points to boxes, with its weights in `dtype`,
        after checking it against the network on a generated cloud."""
        recipe, points = self.recipe, _example_points(self.recipe)
        pt.export(
            _Deployed(self),
            None,
            path,
            recipe=recipe,
            points=points,
            classes=self.classes,
            dtype=dtype,
        )

    def _rename(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in tensors.items() if name != "global_step"}


class _Deployed(nn.Module):
    """From voxels to boxes, in as few layers as can be."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.backbone_3d, self.backbone_2d = detector.backbone_3d, detector.backbone_2d
        self.dense_head = MergedHead(detector.dense_head)

    def forward(self, x: pt.SparseTensor) -> dict[str, Tensor]:
        return {"boxes": self.dense_head(self.backbone_2d(self.backbone_3d(x)))}


def _example_points(recipe: Recipe) -> NDArray[np.float32]:
    """Small clusters all over the range."""
    assert recipe.range is not None
    random, clusters, size = np.random.default_rng(0), 40, 100
    centres = random.uniform(recipe.range[:3], recipe.range[3:], (clusters, 1, 3))
    positions = centres + random.normal(0, 3, (clusters, size, 3)) * recipe.voxel_size
    fields = example_fields(recipe, random, clusters * size)
    return np.hstack([positions.reshape(-1, 3), fields], dtype=np.float32)
