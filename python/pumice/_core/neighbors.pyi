from enum import Enum

from pumice._core import Tensor

class Method(Enum):
    fused = 0
    im2col = 1

class Metric(Enum):
    L1 = 0
    L2 = 1
    Linf = 2

class Neighbors:
    def __init__(
        self, index: Tensor, kernel_index: Tensor, row_splits: Tensor, importance: Tensor, /
    ) -> None: ...

class Gathering:
    def __init__(self, inp_importance: Tensor, normalize: bool, /) -> None: ...

class Scattering:
    def __init__(
        self, out_importance: Tensor, normalize: bool, inp_sum: Tensor, inp_splits: Tensor, /
    ) -> None: ...

class Options:
    def __init__(self, method: Method, megabytes: int, allow_tf32: bool, /) -> None: ...

class SearchOptions:
    def __init__(
        self,
        metric: Metric,
        ignore_query_point: bool,
        return_distances: bool,
        points_splits: Tensor,
        queries_splits: Tensor,
        kernel_size: int,
        voxel_size: float,
        /,
    ) -> None: ...

type _Weighting = Gathering | Scattering

def conv(
    filters: Tensor, features: Tensor, edges: Neighbors, weighting: _Weighting, options: Options, /
) -> Tensor: ...
def filter_gradient(
    filters: Tensor,
    features: Tensor,
    gradient: Tensor,
    edges: Neighbors,
    weighting: _Weighting,
    options: Options,
    /,
) -> Tensor: ...
def feature_gradient(
    filters: Tensor,
    features: Tensor,
    gradient: Tensor,
    edges: Neighbors,
    weighting: _Weighting,
    options: Options,
    /,
) -> Tensor: ...
def columns(
    features: Tensor, edges: Neighbors, taps: int, begin: int, end: int, weighting: _Weighting, /
) -> Tensor: ...
def invert(
    points: int, index: Tensor, splits: Tensor, attributes: Tensor, /
) -> tuple[Tensor, Tensor, Tensor]: ...
def search(
    points: Tensor, queries: Tensor, radius: float, options: SearchOptions, /
) -> tuple[Tensor, Tensor, Tensor, Tensor]: ...
