"""CenterPoint (Yin, Zhou and Krähenbühl, 2021), without its second stage."""

from collections.abc import Sequence

from torch import nn

from pumice.models._detection.backbones import PlaneBackbone, VoxelBackbone, dense_unit
from pumice.models._detection.centres import default_head, dense_branches
from pumice.models._detection.detector import NUSCENES, NUSCENES_TASKS, Detector, grid_of
from pumice.recipe import Recipe


class CenterPoint(Detector):
    """A residual sparse backbone, a dense one on its bird's-eye view, and heads of centres. The
    defaults are those of OpenPCDet's network for nuScenes.

    `tasks` lists the classes of each head. A head's branches are "hm", "center", "center_z", "dim",
    "rot" and "vel", each [batches, channels, y, x]."""

    def __init__(
        self, tasks: Sequence[Sequence[str]] = NUSCENES_TASKS, recipe: Recipe = NUSCENES
    ) -> None:
        sparse = VoxelBackbone(recipe.channels, grid_of(recipe), residual=True)
        dense = PlaneBackbone(sparse.out_channels)
        shared = dense_unit(nn.Conv2d(dense.out_channels, 64, 3, padding=1))
        head = default_head(recipe, tasks, dense_branches(64), shared)
        super().__init__(recipe, [name for task in tasks for name in task], sparse, dense, head)
