"""Networks written against spconv's API. Each function takes the module that provides it."""

import torch
from torch import nn
from torch.nn import functional


def second_backbone(spconv):
    """SECOND's, on (batch, z, y, x)."""

    def unit(kind, inputs, outputs, size, key, **window):
        conv = kind(inputs, outputs, size, bias=False, indice_key=key, **window)
        return spconv.SparseSequential(conv, nn.BatchNorm1d(outputs, eps=1e-3), nn.ReLU())

    def stage(level, inputs, outputs, padding):
        return spconv.SparseSequential(
            unit(
                spconv.SparseConv3d, inputs, outputs, 3, f"down{level}", stride=2, padding=padding
            ),
            unit(spconv.SubMConv3d, outputs, outputs, 3, f"subm{level}", padding=1),
            unit(spconv.SubMConv3d, outputs, outputs, 3, f"subm{level}", padding=1),
        )

    return spconv.SparseSequential(
        unit(spconv.SubMConv3d, 4, 16, 3, "subm1", padding=1),
        unit(spconv.SubMConv3d, 16, 16, 3, "subm1", padding=1),
        stage(2, 16, 32, 1),
        stage(3, 32, 64, 1),
        stage(4, 64, 64, (0, 1, 1)),
        unit(spconv.SparseConv3d, 64, 128, (3, 1, 1), "out", stride=(2, 1, 1)),
    )


def _residual_block(spconv, inputs, outputs, key, epsilon, shortcut_norm):
    class Block(spconv.SparseModule):
        def __init__(self):
            super().__init__()
            shortcut = [spconv.Identity()]
            if inputs != outputs:
                shortcut = [spconv.SubMConv3d(inputs, outputs, 1, padding=1, bias=False)]
                shortcut += [nn.BatchNorm1d(outputs, epsilon)] * shortcut_norm
            self.identity = spconv.SparseSequential(*shortcut)
            self.sequence = spconv.SparseSequential(
                spconv.SubMConv3d(inputs, outputs, 3, padding=1, bias=False, indice_key=key),
                nn.BatchNorm1d(outputs, epsilon),
                nn.ReLU(),
                spconv.SubMConv3d(outputs, outputs, 3, padding=1, bias=False, indice_key=key),
                nn.BatchNorm1d(outputs, epsilon),
            )

        def forward(self, x):
            out = self.sequence(x)
            return out.replace_feature(functional.relu(out.features + self.identity(x).features))

    return Block()


def _named_sequence(spconv, *modules):
    class Named(spconv.SparseModule):
        def __init__(self):
            super().__init__()
            self.sequence = spconv.SparseSequential(*modules)

        def forward(self, x):
            return self.sequence(x)

    return Named()


def _unet(spconv, widths, size, padding, epsilon, shortcut_norm):
    """With the attribute names of Smart-Tree's checkpoint."""
    width, key = widths[0], len(widths)

    def block(inputs):
        return _residual_block(spconv, inputs, width, f"subm{key}", epsilon, shortcut_norm)

    def resample(kind, inputs, outputs, **window):
        conv = kind(inputs, outputs, size, indice_key=f"down{key}", bias=False, **window)
        return _named_sequence(spconv, conv, nn.BatchNorm1d(outputs, epsilon), nn.ReLU(True))

    class Level(spconv.SparseModule):
        def __init__(self):
            super().__init__()
            self.Head = block(width)
            if len(widths) > 1:
                self.Encode = resample(spconv.SparseConv3d, *widths[:2], stride=2, padding=padding)
                self.U = _unet(spconv, widths[1:], size, padding, epsilon, shortcut_norm)
                self.Decode = resample(spconv.SparseInverseConv3d, widths[1], width)
                self.Tail = block(2 * width)

        def forward(self, x):
            skip = self.Head(x)
            if len(widths) == 1:
                return skip
            x = self.Decode(self.U(self.Encode(skip)))
            return self.Tail(x.replace_feature(torch.cat([skip.features, x.features], dim=1)))

    return Level()


def spunet(spconv):
    """In the style of Pointcept's."""
    return spconv.SparseSequential(
        spconv.SubMConv3d(4, 8, 5, padding=1, bias=False, indice_key="stem"),
        nn.BatchNorm1d(8, 1e-3),
        nn.ReLU(),
        _unet(spconv, [8, 12, 20], 2, 0, 1e-3, shortcut_norm=True),
        spconv.SubMConv3d(8, 5, 1, padding=1),
    )


def smart_tree(spconv):
    """Smart-Tree (UC Vision), as its checkpoint noble-elevator-58 was trained."""
    epsilon = 1e-4

    def pointwise(inputs, outputs):
        conv = spconv.SubMConv3d(inputs, outputs, 1, bias=False)
        return conv, nn.BatchNorm1d(outputs, epsilon), nn.ReLU()

    def head(outputs):
        return _named_sequence(spconv, *pointwise(8, 8), *pointwise(8, 4), pointwise(4, outputs)[0])

    class SmartTree(nn.Module):
        def __init__(self):
            super().__init__()
            self.input_conv = _named_sequence(spconv, *pointwise(3, 8))
            self.UNet = _unet(spconv, [8, 16, 32, 64], 3, 1, epsilon, shortcut_norm=False)
            self.radius_head, self.direction_head, self.class_head = head(1), head(3), head(2)

        def forward(self, x):
            x = self.UNet(self.input_conv(x))
            return {
                "radius": self.radius_head(x).features,
                "direction": functional.normalize(self.direction_head(x).features),
                "class": self.class_head(x).features,
            }

    return SmartTree()
