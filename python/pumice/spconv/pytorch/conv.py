"""Convolutions."""

import math
from typing import Any

import torch
from torch import nn

from pumice._engine import layers
from pumice._engine.dispatch import uncompiled
from pumice._engine.fusion import Stretch
from pumice._engine.graph import Layer
from pumice._engine.sites import PerAxis, Sites
from pumice.spconv import constants
from pumice.spconv.core import ConvAlgo
from pumice.spconv.pytorch._windowed import WindowedModule
from pumice.spconv.pytorch.core import SparseConvTensor, expand_nd
from pumice.spconv.pytorch.modules import _FUSION


class SparseConvolution(WindowedModule):
    """`weight` is [out, *kernel_size, in / groups]. As in spconv, a pointwise layer reads its
    elements as a row-major [in, out] matrix instead, which trained checkpoints rely on."""

    # spconv's fused activation and quantization, as they are when unused.
    act_alpha = act_beta = 0.0
    scale, zero_point = 1.0, 0

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: PerAxis = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        records = record_voxel_count and not subm and not inverse
        super().__init__(
            ndim, kernel_size, stride, padding, dilation, indice_key, algo, records, name
        )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.subm, self.transposed, self.inverse = subm, transposed, inverse
        self.output_padding = expand_nd(ndim, output_padding)
        self.fp32_accum = fp32_accum
        self.conv1x1 = math.prod(self.kernel_size) == 1 and (subm or math.prod(self.stride) == 1)
        self._check_arguments()
        self.weight_shape = [out_channels, *self.kernel_size, in_channels // groups]
        self.weight = nn.Parameter(torch.empty(self.weight_shape, device=device, dtype=dtype))
        self.bias: nn.Parameter | None
        biases = nn.Parameter(torch.empty(out_channels, device=device, dtype=dtype))
        self.register_parameter("bias", biases if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(math.prod(self.weight_shape[1:]))
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -bound, bound)

    def is_inverseable(self) -> bool:
        return self.indice_key is not None and not self.subm

    def extra_repr(self) -> str:
        text = f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}"
        return text + (", bias=False" if self.bias is None else "")

    @uncompiled
    def forward(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None = None
    ) -> SparseConvTensor:
        if not isinstance(input, SparseConvTensor):
            raise TypeError(
                f"{type(self).__name__}: got a {type(input).__name__}; expected a SparseConvTensor"
            )
        (layer, parameters), target = self._describe(input)
        sites = None if self.conv1x1 else input._find_sites()
        features, sites = layers.convolve(input._features, layer, parameters, sites, target)
        if add_input is not None:
            features = features + add_input.features
        return self._wrap(input, layer, features, sites)

    def _describe(self, x: SparseConvTensor) -> tuple[tuple[Layer, Any], Sites | None]:
        """The layer, its parameters, and for an inverse one the voxels that it leads back to."""
        target = window = None
        if self.inverse and not self.conv1x1:
            data = x.find_indice_pair(self.indice_key)
            if data is None or data.is_subm:
                raise ValueError(
                    f"{type(self).__name__}: no earlier strided convolution or pool has the "
                    f"indice_key {self.indice_key!r}"
                )
            layers.check_inverse(data._origin, tuple(self.kernel_size))
            target, window = data._origin
        elif not self.conv1x1:
            kind = "submanifold" if self.subm else "transposed" if self.transposed else "strided"
            window = self._window(kind)
        tf32, reference = constants.SPCONV_ALLOW_TF32, "from" if target else None
        return layers.describe_conv(self, window, tf32, not self.conv1x1, reference), target

    def _wrap(
        self, x: SparseConvTensor, layer: Layer, features: torch.Tensor, sites: Sites
    ) -> SparseConvTensor:
        if layer.window is None:
            return x.replace_feature(features)
        if self.record_voxel_count:
            self._record_rows(sites.rows)
        if self.inverse:
            return x._moved(features, sites)
        return x._after(layer.window, features, sites, self.indice_key)

    def _check_arguments(self) -> None:
        problem = None
        if self.groups < 1 or self.in_channels % self.groups or self.out_channels % self.groups:
            problem = f"{self.groups} groups do not divide both counts of channels"
        elif self.subm and not all(size % 2 for size in self.kernel_size):
            problem = f"the kernel size is {self.kernel_size}; a submanifold layer's must be odd"
        elif self.conv1x1 and not self.subm and any(self.padding):
            problem = f"the padding is {self.padding}; a pointwise layer's must be 0"
        elif any(self.output_padding):
            problem = f"the output padding is {self.output_padding}; only 0 is supported"
        if problem is not None:
            raise ValueError(f"{type(self).__name__}: {problem}")

    def _upgrade_state(self, state: dict[str, Any], prefix: str) -> None:
        super()._upgrade_state(state, prefix)
        layout, key = constants.SAVED_WEIGHT_LAYOUT, prefix + "weight"
        if layout not in ("", "KRSC", "RSKC", "RSCK"):
            raise ValueError(f"the saved weight layout is {layout!r}; expected KRSC, RSKC or RSCK")
        if layout in ("", "KRSC") or key not in state:
            return
        if self.conv1x1:
            # Every release has read these elements in the same order.
            state[key] = state[key].reshape(self.weight_shape)
        else:
            state[key] = state[key].movedim(-1 if layout == "RSCK" else -2, 0)


class _RegularConv(SparseConvolution):
    _dims: int
    _is_transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self._dims, in_channels, out_channels, kernel_size, stride, padding, dilation),
            groups=groups,
            bias=bias,
            transposed=self._is_transposed,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            record_voxel_count=record_voxel_count,
            name=name,
        )


class _TransposedConv(_RegularConv):
    _is_transposed = True


class _SubmanifoldConv(SparseConvolution):
    """The stride and the padding are ignored."""

    _dims: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self._dims, in_channels, out_channels, kernel_size, stride, padding, dilation),
            groups=groups,
            bias=bias,
            subm=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
        )


class _InverseConv(SparseConvolution):
    _dims: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        indice_key: str,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self._dims, in_channels, out_channels, kernel_size),
            bias=bias,
            inverse=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
        )


class SparseConv1d(_RegularConv):
    _dims = 1


class SparseConv2d(_RegularConv):
    _dims = 2


class SparseConv3d(_RegularConv):
    _dims = 3


class SparseConv4d(_RegularConv):
    _dims = 4


class SparseConvTranspose1d(_TransposedConv):
    _dims = 1


class SparseConvTranspose2d(_TransposedConv):
    _dims = 2


class SparseConvTranspose3d(_TransposedConv):
    _dims = 3


class SparseConvTranspose4d(_TransposedConv):
    _dims = 4


class SubMConv1d(_SubmanifoldConv):
    _dims = 1


class SubMConv2d(_SubmanifoldConv):
    _dims = 2


class SubMConv3d(_SubmanifoldConv):
    _dims = 3


class SubMConv4d(_SubmanifoldConv):
    _dims = 4


class SparseInverseConv1d(_InverseConv):
    _dims = 1


class SparseInverseConv2d(_InverseConv):
    _dims = 2


class SparseInverseConv3d(_InverseConv):
    _dims = 3


class SparseInverseConv4d(_InverseConv):
    _dims = 4


SparseConvolutionBase = SparseConvolution
DEFAULT_SPARSE_CONV_TYPES = {
    kind
    for family in (_RegularConv, _TransposedConv, _SubmanifoldConv, _InverseConv)
    for kind in family.__subclasses__()
    if kind is not _TransposedConv
}


def _add_conv(stretch: Stretch, conv: SparseConvolution, value: int) -> int | None:
    # An inverse layer's key may come from a layer that has not run yet, and a layer in a side
    # branch would not get to record its count.
    if conv.record_voxel_count or (conv.inverse and stretch.steps):
        return None
    (layer, parameters), target = conv._describe(stretch.x)
    stretch.target = target or stretch.target
    value = stretch.add(layer, (value,), parameters, -1 if target else None)
    stretch.pending += ((conv, layer, value),)
    return value


_FUSION.rules[SparseConvolution.forward] = _add_conv
