"""VoxelNeXt (Chen, Liu, Zhang, Qi and Jia, 2023)."""

from collections.abc import Sequence

from torch import Tensor, nn

import pumice.torch as pt
from pumice._engine.detection import join_scales
from pumice.models._detection.backbones import ResidualBlock, downsample, sparse_unit
from pumice.models._detection.centres import default_head, sparse_branches
from pumice.models._detection.detector import NUSCENES, NUSCENES_TASKS, Detector, grid_of
from pumice.recipe import Recipe
from pumice.torch._tensor import assemble


class VoxelNeXtBackbone(pt.Module):
    """Six sparse stages, of which the last three are summed on a plane that is one voxel high."""

    def __init__(
        self,
        in_channels: int,
        channels: Sequence[int] = (16, 32, 64, 128, 128),
        kernel_sizes: Sequence[int] = (3, 3, 3, 3),
        out_channels: int = 128,
    ) -> None:
        super().__init__()

        def stage(inputs: int, width: int, size: int) -> pt.Sequential:
            down = downsample(inputs, width, size, 2, size // 2)
            return pt.Sequential(down, ResidualBlock(width), ResidualBlock(width))

        self.out_channels = out_channels
        self.conv_input = sparse_unit(pt.SubmanifoldConv(in_channels, channels[0], bias=False))
        self.conv1 = pt.Sequential(ResidualBlock(channels[0]), ResidualBlock(channels[0]))
        self.conv2, self.conv3, self.conv4, self.conv5 = map(
            stage, channels, channels[1:], kernel_sizes
        )
        self.conv6 = stage(channels[4], channels[4], kernel_sizes[3])
        self.conv_out = downsample(channels[3], out_channels, (1, 3, 3), 1, (0, 1, 1))
        shared = pt.SubmanifoldConv(out_channels, out_channels, (1, 3, 3))
        self.shared_conv = pt.Sequential(shared, nn.BatchNorm1d(out_channels), nn.ReLU())

    def forward(self, x: pt.SparseTensor) -> pt.SparseTensor:
        for stage in self.conv_input, self.conv1, self.conv2, self.conv3, self.conv4:
            x = stage(x)
        scales = x, (coarse := self.conv5(x)), self.conv6(coarse)
        features, sites = [y.features for y in scales], [y._sites for y in scales]
        plane = assemble(*join_scales(features, sites, (1, 2, 4)), x._batches)
        out: pt.SparseTensor = self.shared_conv(self.conv_out(plane))
        return out


class VoxelNeXt(Detector):
    """A detector of centres that is sparse throughout. The defaults are those of OpenPCDet's
    network for nuScenes.

    `tasks` lists the classes of each head. A head's branches are "hm", "center", "center_z", "dim",
    "rot" and "vel", each a SparseTensor whose indices are batch, 0, y and x."""

    def __init__(
        self, tasks: Sequence[Sequence[str]] = NUSCENES_TASKS, recipe: Recipe = NUSCENES
    ) -> None:
        grid_of(recipe)
        backbone = VoxelNeXtBackbone(recipe.channels)
        head = default_head(recipe, tasks, sparse_branches(backbone.out_channels, 1))
        classes = [name for task in tasks for name in task]
        super().__init__(recipe, classes, backbone, nn.Identity(), head)

    def _rename(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Gives the kernels of OpenPCDet's 2D layers an axis for z."""
        renamed = super()._rename(tensors)
        for name, own in self.named_parameters():
            if own.ndim == 5 and name in renamed and (given := renamed[name]).ndim == 4:
                *size, inputs, outputs = own.shape[1:]
                renamed[name] = given.unsqueeze(int(given.shape == (outputs, *size, inputs)))
        return renamed
