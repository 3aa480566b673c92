from torch import Tensor

from pumice._core.torch_layers import Coordinates

def voxelize(
    positions: Tensor, features: Tensor, batch: Tensor | None, size: float, offsets: bool
) -> tuple[Tensor, Coordinates, Tensor]: ...
def list_points(
    positions: Tensor,
    features: Tensor,
    size: list[float],
    origin: list[float],
    extent: list[int],
    axes: list[int],
    max_voxels: int,
    max_points: int,
    /,
) -> tuple[Tensor, Tensor, Tensor, Tensor]: ...
