"""MinkUNet (Choy et al., CVPR 2019)."""

import re
from collections.abc import Sequence

from torch import Tensor, nn

from pumice.models._unet import UNet

# The first word of each of MinkowskiEngine's names, and what it is here.
_PARTS = {"conv0p1s1": "conv_input.0", "bn0": "conv_input.1", "final": "final"}
for _level in range(4):
    _PARTS |= {
        f"conv{_level + 1}p{2**_level}s2": f"down.{_level}.0",
        f"bn{_level + 1}": f"down.{_level}.1",
        f"block{_level + 1}": f"enc.{_level}",
        f"convtr{7 - _level}p{2 << _level}s2": f"up.{_level}.0",
        f"bntr{7 - _level}": f"up.{_level}.1",
        f"block{8 - _level}": f"dec.{_level}",
    }
_RESPELLINGS = (
    (r"^((?:enc|dec)\.\d)\.(?=\d)", r"\1.block"),
    (r"\.bn\.", "."),
    (r"\.norm(?=\d)", ".bn"),
    (r"\.downsample\.", ".proj."),
    (r"\.kernel$", ".weight"),
)


class MinkUNet(UNet):
    """By default MinkUNet34C. `load_upstream` takes the names and layouts of MinkowskiEngine's own
    example, which Pointcept has too. MinkUNet50 and MinkUNet101 have `bottleneck` blocks."""

    _widens_on_the_way_down = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        channels: Sequence[int] = (32, 64, 128, 256, 256, 128, 96, 96),
        layers: Sequence[int] = (2, 3, 4, 6, 2, 2, 2, 2),
        bottleneck: bool = False,
    ) -> None:
        super().__init__(
            in_channels, out_channels, 32, channels, layers, nn.BatchNorm1d, bottleneck
        )

    def _rename(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        own, renamed = self.state_dict(), {}
        for name, tensor in tensors.items():
            part, _, rest = name.partition(".")
            new = f"{_PARTS.get(part, part)}.{rest}"
            for pattern, replacement in _RESPELLINGS:
                new = re.sub(pattern, replacement, new)
            if new in own:
                renamed[new] = _from_minkowski(tensor, own[new].shape)
            else:
                renamed[name] = tensor
        return renamed


def _from_minkowski(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """A tensor that does not fit `shape` is returned as it is."""
    if len(shape) == 1:
        return tensor.squeeze(0) if tensor.ndim == 2 else tensor
    if len(shape) != 5:
        return tensor
    size, *channels = shape[2:]
    if list(tensor.shape) == channels and size == 1:
        return tensor.reshape(shape)
    if list(tensor.shape) != [size**3, *channels]:
        return tensor
    # MinkowskiEngine's taps run with the first axis fastest. The result has spconv 2's layout.
    return tensor.reshape(shape).permute(4, 2, 1, 0, 3)
