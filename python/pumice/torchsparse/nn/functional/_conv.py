"""Convolution, with the geometry of each version and mode."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from torch import Tensor

from pumice._engine import deferred
from pumice._engine.dispatch import uncompiled
from pumice._engine.sites import Sites, Window, make_sites
from pumice.torchsparse import _conventions, backends
from pumice.torchsparse._voxels import CoordinateMaps, Voxels
from pumice.torchsparse.nn.functional.conv_config import _choose
from pumice.torchsparse.tensor import SparseTensor, _assemble, get_allow_negative_coordinates
from pumice.torchsparse.utils import make_ntuple

Sizes: TypeAlias = tuple[int, ...]

_ONES, _ZEROS = (1, 1, 1), (0, 0, 0)
F = TypeVar("F", bound=Callable[..., Any])


class Geometry(NamedTuple):
    """A layer's arguments, checked."""

    # With the padding that centres the kernel.
    centred: Window
    padding: Sizes
    is_generative: bool
    # Whether the window is a submanifold one in every version and mode.
    keeps_voxels: bool
    is_pointwise: bool


def make_geometry(
    size: Any, stride: Any, padding: Any, dilation: Any, transposed: bool, generative: bool
) -> Geometry:
    size, stride, padding, dilation = (make_ntuple(x, 3) for x in (size, stride, padding, dilation))
    if min(size + stride + dilation) < 1 or min(padding) < 0:
        raise ValueError(
            f"got kernel_size={size}, stride={stride}, padding={padding} and dilation={dilation}; "
            "the padding must be at least 0, and the rest at least 1"
        )
    if generative and not transposed:
        raise ValueError("a generative convolution needs transposed=True")
    if dilation != _ONES and size != _ONES:
        warnings.warn(
            "TorchSparse ignores a convolution's dilation, and so does Pumice, since trained "
            "weights depend on that",
            stacklevel=4,
        )
    is_odd = math.prod(size) % 2 == 1
    keeps_voxels = is_odd and stride == _ONES and not transposed
    kind: Any = "submanifold" if keeps_voxels else "transposed" if transposed else "strided"
    centre = tuple((count - 1) // 2 for count in size)
    centred = Window(kind, size, stride, centre, _ONES, first_axis_fastest=is_odd)
    return Geometry(centred, padding, bool(generative), keeps_voxels, size == stride == _ONES)


def positional_in_1_4(first: int, *names: str) -> Callable[[F], F]:
    """In 1.4, which has no `padding`, the arguments from position `first` on have these names."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if not _conventions.is_1_4:
                return function(*args, **kwargs)
            if len(args) > first + len(names) or "padding" in kwargs:
                raise TypeError(f"in TorchSparse 1.4, the arguments after the stride are {names}")
            return function(*args[:first], **dict(zip(names, args[first:], strict=False)), **kwargs)

        return cast(F, call)

    return decorate


@positional_in_1_4(5, "dilation", "transposed")
@uncompiled
def conv3d(
    input: SparseTensor,
    weight: Tensor,
    kernel_size: Any,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    config: Any = None,
    transposed: bool = False,
    generative: bool = False,
    training: bool = False,
) -> SparseTensor:
    """`weight` is [taps, in, out], or [in, out] for one tap."""
    geometry = make_geometry(kernel_size, stride, padding, dilation, transposed, generative)
    taps = math.prod(geometry.centred.size)
    if weight.shape[:-2] != (taps,) and not (taps == 1 and weight.ndim == 2):
        raise ValueError(
            f"conv3d: got a weight of shape {list(weight.shape)}; expected [{taps}, in, out]"
        )
    return convolve(input, weight, bias, geometry, config)


def convolve(
    x: SparseTensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, config: Any
) -> SparseTensor:
    if not isinstance(x, SparseTensor):
        raise TypeError(f"conv3d: got a {type(x).__name__}; expected a SparseTensor")
    voxels = target = x._find_voxels()
    window: Window | None = geometry.centred
    if geometry.is_pointwise:
        window = None
    elif geometry.is_generative:
        window, target = _generate(voxels, geometry)
        weight = weight.flip(0) if weight.ndim == 3 else weight
        x._caches.kmaps[target.stride] = target
    elif not geometry.keeps_voxels:
        window, target = _follow(x._caches.kmaps, voxels, geometry, config)
    if type(cmaps := x._caches.cmaps) is CoordinateMaps:
        cmaps.data.setdefault(target.stride, target)
    sites = voxels.sites
    out = deferred.convolve(x._held, weight, bias, window, sites, target.sites, backends.allow_tf32)
    return _assemble(out, target, x._caches)


class _Link(NamedTuple):
    """What a convolution leaves in `kmaps`."""

    fine: Voxels
    coarse: Voxels
    window: Window
    settings: Any


def _follow(
    links: dict[Any, Any], voxels: Voxels, geometry: Geometry, config: Any
) -> tuple[Window, Voxels]:
    """The window and the outputs of a layer that is not generative."""
    window = geometry.centred
    is_centred = _conventions.is_1_4 or _choose(config, "kmap_mode") == "hashmap"
    if window.stride == _ONES:
        is_odd = window.first_axis_fastest
        return window if is_centred or is_odd else window._replace(padding=_ZEROS), voxels
    if window.kind == "transposed":
        stride = tuple(map(int.__floordiv__, voxels.stride, window.stride))
        if (link := links.get((stride, window.size, window.stride))) is None:
            raise ValueError(
                f"a transposed convolution got a tensor of stride {voxels.stride}, but no "
                f"convolution of size {window.size} and stride {window.stride} has led there; a "
                "tensor that is made by hand needs the earlier one's caches"
            )
        return link.window._replace(kind="transposed", by_cells=False), link.fine
    key = voxels.stride, window.size, window.stride
    settings = geometry.padding, is_centred, _choose(config, "downsample_mode")
    link = links.get(key)
    if link is None or link.fine is not voxels or link.settings != settings:
        window, sites = _downsample(voxels.sites, window, *settings)
        stride = tuple(map(int.__mul__, voxels.stride, window.stride))
        link = links[key] = _Link(voxels, _on(sites, stride, voxels), window, settings)
        links[stride] = link.coarse
    return link.window, link.coarse


def _on(sites: Sites, stride: Sizes, source: Voxels) -> Voxels:
    return Voxels(sites, stride, source.spatial_range and (source.spatial_range[0], *sites.extent))


def _downsample(
    sites: Sites, centred: Window, padding: Sizes, is_centred: bool, mode: str
) -> tuple[Window, Sites]:
    """The window of a strided layer's taps, and its outputs."""
    size, stride, is_1_4 = centred.size, centred.stride, _conventions.is_1_4
    padded = centred._replace(padding=tuple(count // 2 for count in size) if is_1_4 else padding)
    window = centred if is_centred else padded
    if is_centred:
        by_cells = all(step in (1, count) for count, step in zip(size, stride, strict=True))
        by_cells = by_cells or (mode == "minkowski" and not is_1_4)
    else:
        by_cells = size == stride and padding == _ZEROS and not sites.extent
    if by_cells:
        window = window._replace(by_cells=True)
        return window, sites.after(window)
    reached = sites.after(padded)
    return window, reached if sites.extent or not sites.rows else _crop(reached, sites, padded)


def _crop(reached: Sites, inputs: Sites, window: Window) -> Sites:
    """Without a spatial range, TorchSparse bounds the outputs by the inputs' bounding box."""
    cells, given = reached.copy_indices(), inputs.copy_indices()[:, 1:]
    size, stride, padding = (given.new_tensor(each) for each in window[1:4])
    least, greatest = given.aminmax(dim=0)
    positions = cells[:, 1:]
    if _conventions.is_1_4:
        is_inside = positions * stride >= least
    else:
        low = (least - 2 * padding + size - 1).div(stride, rounding_mode="trunc")
        is_inside = positions >= (low if get_allow_negative_coordinates() else 0)
        is_inside &= positions <= (greatest + 2 * padding - size + 1) // stride
    return make_sites(cells[is_inside.all(1)], [])


def _generate(voxels: Voxels, geometry: Geometry) -> tuple[Window, Voxels]:
    """The window is for the taps in reverse, since TorchSparse looks inputs up from the outputs."""
    window = geometry.centred
    stride = tuple(map(int.__floordiv__, voxels.stride, window.stride))
    target = _on(voxels.sites.after(window), stride, voxels)
    return window._replace(padding=tuple(count // 2 for count in window.size)), target


@uncompiled
def spdownsample(
    coords: Tensor, stride: Any = 2, kernel_size: Any = 2, *args: Any, **kwargs: Any
) -> Tensor:
    """The coords of a strided convolution's outputs. The other arguments are `padding`,
    `spatial_range` and `downsample_mode` in 2.1, and `tensor_stride` in 1.4."""

    def in_2_1(padding: Any = 0, spatial_range: Any = None, downsample_mode: str = "spconv") -> Any:
        return padding, spatial_range, downsample_mode, 1

    def in_1_4(tensor_stride: Any = 1) -> Any:
        return 0, None, "spconv", tensor_stride

    padding, limits, mode, unit = (in_1_4 if _conventions.is_1_4 else in_2_1)(*args, **kwargs)
    if limits is not None:
        raise NotImplementedError("spdownsample cannot be given a spatial_range; use a Conv3d")
    geometry = make_geometry(kernel_size, stride, padding, 1, False, False)
    voxels, window = Voxels.at(coords, make_ntuple(unit, 3), None), geometry.centred
    mode = _choose({"downsample_mode": mode}, "downsample_mode")
    _, sites = _downsample(voxels.sites, window, geometry.padding, True, mode)
    return Voxels(sites, tuple(map(int.__mul__, voxels.stride, window.stride)), None).coords
