"""A linear head on a backbone."""

import torch
from torch import Tensor, nn

import pumice.torch as pt
from pumice.models._network import Network
from pumice.models._point_transformer import PointTransformer
from pumice.models._unet import UNet
from pumice.torch import SparseTensor


class Segmentor(Network):
    """Pointcept's `DefaultSegmentorV2`: logits for each voxel. With `num_classes` 0 it has no head,
    and is `DefaultSegmentor`."""

    def __init__(self, backbone: PointTransformer | UNet, num_classes: int = 0) -> None:
        super().__init__()
        self.backbone = backbone
        self.seg_head = nn.Linear(backbone.out_channels, num_classes) if num_classes > 0 else None
        self._unpool = pt.Unpool()

    def _rename(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        prefix = "backbone."
        own = {name: x for name, x in tensors.items() if not name.startswith(prefix)}
        inner = {name.removeprefix(prefix): x for name, x in tensors.items() if name not in own}
        return own | {prefix + name: x for name, x in self.backbone._rename(inner).items()}

    def forward(self, x: SparseTensor) -> SparseTensor:
        head, backbone = self.seg_head, self.backbone
        if head is None:
            features: SparseTensor = backbone(x)
            return features
        # Each grid's columns of the head are applied on that grid, so that only logits are
        # unpooled, and never the joined features.
        *finer, x = (
            backbone._pyramid(x) if isinstance(backbone, PointTransformer) else [backbone(x)]
        )
        widths = [level.features.shape[1] for level in [*finer, x]]
        *weights, last = torch.split(head.weight, widths, 1)
        x = x.with_features(nn.functional.linear(x.features, last, head.bias))
        for level, weight in zip(reversed(finer), reversed(weights), strict=True):
            x = level.with_features(nn.functional.linear(level.features, weight)) + self._unpool(x)
        return x
