"""As much of spconv's API as the test networks use, in PyTorch's dense convolutions."""

import math
from dataclasses import dataclass, field, replace

import torch
from torch import nn
from torch.nn import functional

SparseModule = nn.Module
Identity = nn.Identity


def scatter(features, indices, extent, batches):
    dense = features.new_zeros(batches, *extent, features.shape[1])
    return dense.index_put(tuple(indices.long().T), features).movedim(-1, 1)


def gather(dense, indices):
    return dense.movedim(1, -1)[tuple(indices.long().T)]


def random_voxels(extent, count, batches=2):
    """Distinct, and in no order."""
    flat = torch.randperm(batches * math.prod(extent))[:count]
    return torch.stack(torch.unravel_index(flat, (batches, *extent)), 1).int()


@dataclass
class SparseConvTensor:
    features: torch.Tensor
    indices: torch.Tensor
    spatial_shape: list
    batch_size: int
    inputs_by_key: dict = field(default_factory=dict)

    def replace_feature(self, features):
        return replace(self, features=features)

    def dense(self):
        return scatter(self.features, self.indices, self.spatial_shape, self.batch_size)


class SubMConv3d(nn.Module):
    def __init__(
        self, inputs, outputs, kernel_size, stride=1, padding=0, bias=True, indice_key=None
    ):
        super().__init__()
        self.size = (kernel_size,) * 3 if isinstance(kernel_size, int) else kernel_size
        self.stride, self.padding, self.key = stride, padding, indice_key
        self.weight = nn.Parameter(torch.empty(outputs, *self.size, inputs))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None

    def forward(self, x):
        weight = self.weight.movedim(-1, 1)
        if math.prod(self.size) == 1:
            weight = self.weight.reshape(-1, len(self.weight)).T[..., None, None, None]
        dense = functional.conv3d(x.dense(), weight, self.bias, padding="same")
        return x.replace_feature(gather(dense, x.indices))


class SparseConv3d(SubMConv3d):
    def forward(self, x):
        window = self.stride, self.padding
        dense = functional.conv3d(x.dense(), self.weight.movedim(-1, 1), self.bias, *window)
        occupied = x.replace_feature(torch.ones(len(x.indices), 1)).dense()
        reached = functional.conv3d(occupied, torch.ones(1, 1, *self.size), None, *window)
        indices = (reached[:, 0] > 0.5).nonzero().int()
        keys = {**x.inputs_by_key, self.key: (x, window)}
        return SparseConvTensor(
            gather(dense, indices), indices, dense.shape[2:], x.batch_size, keys
        )


class SparseInverseConv3d(SubMConv3d):
    def forward(self, x):
        fine, (stride, padding) = x.inputs_by_key[self.key]
        weight = self.weight.movedim(-1, 0)
        dense = functional.conv_transpose3d(
            x.dense(), weight, self.bias, stride, padding, stride - 1
        )
        return fine.replace_feature(gather(dense, fine.indices))


class SparseSequential(nn.Sequential):
    def forward(self, x):
        for module in self:
            is_plain = isinstance(module, nn.BatchNorm1d | nn.ReLU)
            x = x.replace_feature(module(x.features)) if is_plain else module(x)
        return x
