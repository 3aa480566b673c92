"""SECOND (Yan, Mao and Li, 2018)."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from torch import Tensor

from pumice.models._detection.anchors import Anchor, AnchorBranches, AnchorCoding, AnchorHead
from pumice.models._detection.backbones import PlaneBackbone, VoxelBackbone
from pumice.models._detection.detector import KITTI, Detector, grid_of
from pumice.models._detection.heads import Group
from pumice.recipe import Recipe

_KITTI_ANCHORS = MappingProxyType(
    {
        "Car": (3.9, 1.6, 1.56, -1.78),
        "Pedestrian": (0.8, 0.6, 1.73, -0.6),
        "Cyclist": (1.76, 0.6, 1.73, -0.6),
    }
)


class SECOND(Detector):
    """A sparse backbone, a dense one on its bird's-eye view, and a head of anchors. The defaults
    are those of OpenPCDet's network for KITTI.

    `anchors` gives each class's length, width and height, and the z of its bottom. The head's
    branches are "cls", "box" and "dir_cls", each [batches, anchors * channels, y, x]."""

    dense_head: AnchorHead

    def __init__(
        self, anchors: Mapping[str, Sequence[float]] = _KITTI_ANCHORS, recipe: Recipe = KITTI
    ) -> None:
        sparse = VoxelBackbone(recipe.channels, grid_of(recipe), residual=False)
        dense = PlaneBackbone(sparse.out_channels)
        turned = [Anchor(size, z, yaw) for *size, z in anchors.values() for yaw in (0, 1.57)]
        labels, coding = list(range(len(anchors))), AnchorCoding()
        branches = AnchorBranches(dense.out_channels, turned, labels, coding)
        head = AnchorHead(recipe, [branches], coding, [Group(labels, 0.01, 4096, 500)])
        super().__init__(recipe, list(anchors), sparse, dense, head)

    def _rename(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.dense_head.rename(super()._rename(tensors))
