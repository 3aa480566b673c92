from torch import nn


class Identity(nn.Module):
    def forward[T](self, input: T) -> T:
        return input

    def input_spatial_size[T](self, out_size: T) -> T:
        return out_size
