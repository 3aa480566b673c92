from typing import TypeVar

from torch import nn

T = TypeVar("T")


class Identity(nn.Module):
    def forward(self, input: T) -> T:
        return input

    def input_spatial_size(self, out_size: T) -> T:
        return out_size
