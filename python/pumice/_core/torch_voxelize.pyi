from torch import Tensor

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
