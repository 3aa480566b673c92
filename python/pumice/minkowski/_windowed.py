"""Convolutions and pools."""

import math
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from pumice._engine import deferred, layers
from pumice._engine.dispatch import uncompiled, weight_and_bias
from pumice._engine.sites import Sites, Window
from pumice.minkowski._features import check_same_manager, require
from pumice.minkowski._kernel import KernelGenerator, make_window
from pumice.minkowski._manager import CoordinateManager
from pumice.minkowski._options import ConvolutionMode, PoolingMode
from pumice.minkowski._rows import CoordinateMapKey, Grid
from pumice.minkowski._tensor import SparseTensor, assemble

Outputs: TypeAlias = Tensor | CoordinateMapKey | SparseTensor | None


class MinkowskiModuleBase(nn.Module):
    pass


class _Windowed(MinkowskiModuleBase):
    def __init__(self, kernel: KernelGenerator, is_transpose: bool, expands: bool) -> None:
        super().__init__()
        self.kernel_generator, self.dimension = kernel, kernel.dimension
        self.is_transpose, self._expands = is_transpose, expands
        self._window = make_window(kernel, is_transpose, expands)

    def extra_repr(self) -> str:
        kernel = self.kernel_generator
        size = f"kernel_size={kernel.kernel_size}"
        if self._window.taps:
            size = f"region_type={kernel.region_type.name}, kernel_volume={kernel.kernel_volume}"
        return f"{size}, stride={kernel.kernel_stride}, dilation={kernel.kernel_dilation}"

    def _find_outputs(self, x: SparseTensor, given: Outputs) -> tuple[Window, Grid]:
        """The layer's output voxels, and the window that leads to them."""
        grid, manager, window = require(self, x, SparseTensor)._rows, x._manager, self._window
        if self.dimension != manager.D or 0 in grid.stride:
            raise ValueError(
                f"{type(self).__name__}: got a tensor with the stride {list(grid.stride)}; "
                f"expected voxels with {self.dimension} axes"
            )
        if window.by_cells and given is None:
            return window, manager._coarsen(grid, window)
        if isinstance(given, SparseTensor):
            check_same_manager([x, given])
            given = given.coordinate_key
        if isinstance(given, CoordinateMapKey):
            target = manager._grid(given)
        elif self.is_transpose:
            stride = self._divide(grid.stride, window.stride)
            if given is not None:
                target = manager._insert(given.to(x.device), stride)[0]
            elif not self._expands and (known := manager._grids.get((stride, ""))):
                return window, known
            else:
                return window, manager._add(stride, "", _reach(grid.sites, window))
        else:
            stride = tuple(map(int.__mul__, grid.stride, window.stride))
            if given is None:
                return window, manager._add(stride, "", _reach(grid.sites, window))
            is_coarse = not (given[:, 1:] % given.new_tensor(stride)).any()
            target = manager._insert(given.to(x.device), stride if is_coarse else grid.stride)[0]
        coarse, fine = (grid, target) if self.is_transpose else (target, grid)
        return window._replace(stride=self._divide(coarse.stride, fine.stride)), target

    def _divide(self, coarse: tuple[int, ...], steps: tuple[int, ...]) -> tuple[int, ...]:
        if 0 in coarse + steps or any(map(int.__mod__, coarse, steps)):
            raise ValueError(
                f"{type(self).__name__}: the tensor stride {list(coarse)} is not a multiple of "
                f"{list(steps)}"
            )
        return tuple(map(int.__floordiv__, coarse, steps))


def _reach(sites: Sites, window: Window) -> Sites:
    """Every voxel that a tap links to one of these."""
    box = sites.after(window)
    if not window.taps:
        return box
    ones = torch.ones(sites.rows, 1, device=sites.coordinates.device)
    counts = layers.pool_onto(_sum_op(window), window, ones, sites, box)
    return layers.prune(counts, box, counts[:, 0] > 0)[1]


def _sum_op(window: Window) -> str:
    return "transposed_sum_pool" if window.kind == "transposed" else "sum_pool"


def _choose_kernel(
    given: KernelGenerator | None, size: Any, stride: Any, dilation: Any, dimension: int | None
) -> KernelGenerator:
    if given is None:
        return KernelGenerator(size, stride, dilation, dimension=dimension)
    if dimension not in (None, -1, given.dimension):
        raise ValueError(f"dimension is {dimension}, but the generator's is {given.dimension}")
    return given


class MinkowskiConvolutionBase(_Windowed, deferred.DeferredLayer):
    """`kernel` is [taps, in, out], or [in, out] for one tap and no stride. `bias` is [1, out]."""

    # Set this on a layer to let a GPU round the factors of its float32 products to 10 bits.
    allow_tf32 = False
    _is_channelwise = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        is_transpose: bool = False,
        expand_coordinates: bool = False,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
    ) -> None:
        kernel = _choose_kernel(kernel_generator, kernel_size, stride, dilation, dimension)
        super().__init__(kernel, is_transpose, expand_coordinates)
        kernel.expand_coordinates = expand_coordinates
        if min(in_channels, out_channels) < 1:
            raise ValueError(f"got {in_channels} and {out_channels} channels; expected at least 1")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.convolution_mode = convolution_mode
        self._groups = in_channels if self._is_channelwise else 1
        window = self._window
        is_pointwise = set(window.size + window.stride) == {1} and kernel.kernel_volume == 1
        self.use_mm = is_pointwise and not self._is_channelwise
        # The window to use where the outputs are the inputs, if the kernel is centred.
        self._submanifold: Window | None = None
        spans = zip(window.size, window.dilation, strict=True)
        is_centred = window.padding == tuple((size - 1) // 2 * step for size, step in spans)
        if is_centred and window.by_cells and kernel.requires_strided_coordinates:
            self._submanifold = window._replace(kind="submanifold", by_cells=False)
        taps = () if self.use_mm else (kernel.kernel_volume,)
        channels = (out_channels,) if self._is_channelwise else (in_channels, out_channels)
        self.kernel = nn.Parameter(torch.empty(*taps, *channels))
        self.bias: nn.Parameter | None
        self.register_parameter(
            "bias", nn.Parameter(torch.empty(1, out_channels)) if bias else None
        )
        self.reset_parameters(is_transpose)

    def reset_parameters(self, is_transpose: bool = False) -> None:
        channels = self.out_channels if is_transpose else self.in_channels
        bound = 1 / math.sqrt(channels * self.kernel_generator.kernel_volume)
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"in={self.in_channels}, out={self.out_channels}, {super().extra_repr()}"

    @uncompiled
    def forward(self, input: SparseTensor, coordinates: Outputs = None) -> SparseTensor:
        window = self._submanifold
        if self.use_mm and coordinates is None:
            window, target = None, require(self, input, SparseTensor)._rows
        elif (
            window and coordinates is None and type(input) is SparseTensor and input._rows.stride[0]
        ):
            target = input._rows
        else:
            window, target = self._find_outputs(input, coordinates)
        kernel, bias = weight_and_bias(self, "kernel")
        sites = input._rows.sites
        out = deferred.convolve(
            input._held, kernel, bias, window, sites, target.sites, self.allow_tf32, self._groups
        )
        return assemble(out, target, input._manager)

    @staticmethod
    def _make_input(features: Tensor, sites: Sites) -> SparseTensor:
        manager = CoordinateManager(sites.coordinates.dims)
        return assemble(features, manager._add((1,) * manager.D, "", sites), manager)


class MinkowskiConvolution(MinkowskiConvolutionBase):
    """The outputs are the coarse cells that hold an input, or with `expand_coordinates` all that a
    tap links to one. `forward` may be given them instead."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
    ) -> None:
        shared = in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator
        super().__init__(*shared, False, expand_coordinates, convolution_mode, dimension)


class MinkowskiConvolutionTranspose(MinkowskiConvolutionBase):
    """The outputs are the manager's first voxels of the finer stride. Without any, or with
    `expand_coordinates`, they are all that a tap reaches."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
    ) -> None:
        shared = in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator
        super().__init__(*shared, True, expand_coordinates, convolution_mode, dimension)


class MinkowskiGenerativeConvolutionTranspose(MinkowskiConvolutionBase):
    """The outputs are all voxels that a tap reaches."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        convolution_mode: ConvolutionMode = ConvolutionMode.DEFAULT,
        dimension: int | None = None,
    ) -> None:
        shared = in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator
        super().__init__(*shared, True, True, convolution_mode, dimension)


class MinkowskiChannelwiseConvolution(MinkowskiConvolutionBase):
    """`kernel` is [taps, channels]."""

    _is_channelwise = True

    def __init__(
        self,
        in_channels: int,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = None,
    ) -> None:
        shared = in_channels, in_channels, kernel_size, stride, dilation, bias, kernel_generator
        super().__init__(*shared, dimension=dimension)


class MinkowskiPoolingBase(_Windowed):
    """Has a convolution's outputs and window, unless the size equals the stride: then each input
    goes to the cell that holds it."""

    pooling_mode: PoolingMode
    _op: str

    def __init__(
        self,
        kernel_size: Any = -1,
        stride: Any = 1,
        dilation: Any = 1,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = None,
    ) -> None:
        kernel = _choose_kernel(kernel_generator, kernel_size, stride, dilation, dimension)
        super().__init__(kernel, False, False)
        self._fit_to_cells()

    def _fit_to_cells(self) -> None:
        window, axes = self._window, self.dimension
        if self.kernel_generator.kernel_size == self.kernel_generator.kernel_stride:
            box = window.stride, window.stride, (0,) * axes, (1,) * axes
            window = Window(window.kind, *box, window.by_cells)
        # No weight orders a pool's taps.
        self._window = window._replace(first_axis_fastest=False)

    @uncompiled
    def forward(self, input: SparseTensor, coordinates: Outputs = None) -> SparseTensor:
        window, target = self._find_outputs(input, coordinates)
        out = layers.pool_onto(self._op, window, input.F, input._rows.sites, target.sites)
        return assemble(out, target, input._manager)


class MinkowskiAvgPooling(MinkowskiPoolingBase):
    """Empty cells do not count."""

    pooling_mode, _op = PoolingMode.LOCAL_AVG_POOLING, "average_pool"


class MinkowskiSumPooling(MinkowskiPoolingBase):
    pooling_mode, _op = PoolingMode.LOCAL_SUM_POOLING, "sum_pool"


class MinkowskiMaxPooling(MinkowskiPoolingBase):
    pooling_mode, _op = PoolingMode.LOCAL_MAX_POOLING, "max_pool"


class MinkowskiPoolingTranspose(MinkowskiPoolingBase):
    """Each output, chosen as by a transposed convolution, gets the sum of its inputs."""

    pooling_mode, _op = PoolingMode.LOCAL_AVG_POOLING, "transposed_sum_pool"

    def __init__(
        self,
        kernel_size: Any,
        stride: Any,
        dilation: Any = 1,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        dimension: int | None = None,
    ) -> None:
        kernel = _choose_kernel(kernel_generator, kernel_size, stride, dilation, dimension)
        _Windowed.__init__(self, kernel, True, expand_coordinates or kernel.expand_coordinates)
        self._fit_to_cells()
