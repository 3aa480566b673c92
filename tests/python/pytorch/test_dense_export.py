"""Dense 2D layers in a model file, against PyTorch's own."""

import numpy as np
import pytest
import torch
from torch import nn

import pumice
import pumice.torch as pt


class OnPlane(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, x):
        volume = x.dense()
        batches, channels, depth, height, width = volume.shape
        return self.layers(volume.view(batches, channels * depth, height, width))


class Pyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(nn.ZeroPad2d(1), nn.Conv2d(6, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
        self.coarse = nn.Conv2d(8, 4, 3, 2, 1)
        self.same, self.up = nn.ConvTranspose2d(8, 5, 1), nn.ConvTranspose2d(4, 3, 2, 2)
        self.head = nn.Conv2d(8, 8, 1)
        for values in self.fine[2].parameters():
            nn.init.uniform_(values, 0.5, 1.5)

    def forward(self, x):
        fine = self.fine(x)
        joined = torch.cat([self.same(fine), self.up(self.coarse(fine)).relu()], 1)
        return (self.head(joined) + fine).permute(0, 2, 3, 1).contiguous()


def voxels(extent=(2, 8, 10), batches=2):
    indices = (torch.rand(batches, *extent) < 0.4).nonzero()
    return pt.SparseTensor(torch.randn(len(indices), 3), indices, extent, batches)


def run_file(model, x):
    features = x.features.numpy()
    outputs = model.run_voxels(x.indices.numpy(), features, extent=x.extent, batches=x.batch_size)
    return outputs["output"].values.to("cpu").numpy()


LAYERS = {
    "view": nn.Identity,
    "3x3": lambda: nn.Conv2d(6, 7, 3, padding=1),
    "1x1": lambda: nn.Conv2d(6, 40, 1, bias=False),
    "strided": lambda: nn.Conv2d(6, 5, (2, 3), (2, 3), (0, 2)),
    "strided 1x1": lambda: nn.Conv2d(6, 5, 1, 2),
    "dilated": lambda: nn.Conv2d(6, 4, (3, 2), padding="same", dilation=2, groups=2),
    "depthwise": lambda: nn.Conv2d(6, 6, 3, padding="valid", groups=6),
    "transposed": lambda: nn.ConvTranspose2d(6, 5, 2, 2),
    "overlapping": lambda: nn.ConvTranspose2d(
        6, 4, (3, 4), 2, 1, (1, 0), groups=2, dilation=(1, 2)
    ),
    "gaps": lambda: nn.ConvTranspose2d(6, 4, 1, 3, output_padding=2),
    "same size": lambda: nn.ConvTranspose2d(6, 4, 3, padding=1),
    "uneven pad": lambda: nn.Sequential(nn.ZeroPad2d((0, 1, 2, 3)), nn.Conv2d(6, 4, 3, 2)),
    "pyramid": Pyramid,
}


@pytest.mark.parametrize("layers", LAYERS)
def test_matches_pytorch_on_any_extent(device, tmp_path, layers):
    network = OnPlane(LAYERS[layers]()).eval()
    pt.export(network, voxels(), tmp_path / "model")
    model = pumice.load(tmp_path / "model", device)
    for x in voxels(), voxels((2, 6, 4), 3), voxels():
        with torch.no_grad():
            np.testing.assert_allclose(run_file(model, x), network(x), atol=1e-5)


def test_half_precision(device, tmp_path):
    network, x = OnPlane(Pyramid()).eval(), voxels()
    pt.export(network, x, tmp_path / "model")
    actual = run_file(pumice.load(tmp_path / "model", device, "float16"), x)
    np.testing.assert_allclose(actual, network(x).detach(), atol=1e-2)


def test_a_pad_becomes_the_convolutions_own(tmp_path):
    pt.export(OnPlane(Pyramid()), voxels(), tmp_path / "model")
    assert b"zero_pad" not in (tmp_path / "model").read_bytes()


@pytest.mark.parametrize(
    ("extent", "message"),
    [((3, 8, 10), "has 3 cells here; expected 2"), ((2, 7, 10), r"\[2, 8, 10\].*\[2, 7, 10\]")],
)
def test_an_extent_that_does_not_fit(tmp_path, extent, message):
    pt.export(OnPlane(Pyramid()), voxels(), tmp_path / "model")
    with pytest.raises(ValueError, match=message):
        run_file(pumice.load(tmp_path / "model"), voxels(extent))


@pytest.mark.parametrize(
    "layers", [nn.ReflectionPad2d(1), nn.ConstantPad2d(1, 2), nn.ZeroPad2d(-1), nn.MaxPool2d(2)]
)
def test_what_a_file_cannot_hold(tmp_path, layers):
    with pytest.raises(pt.ExportError, match="in module 'layers'"):
        pt.export(OnPlane(layers), voxels(), tmp_path / "model")
