"""Each layer with its gradient. Convolutions can be differentiated any number of times."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from pumice._core import torch_layers as core
from pumice._core import torch_voxelize

type Gradients = tuple[Tensor | None, ...]


def apply(function: type[Function], *args: Any) -> Any:
    if torch._C._are_functorch_transforms_active():
        return function.apply(*args)  # type: ignore[no-untyped-call]
    # What Function adds to its base serves those transforms alone, and visits every argument.
    base: Any = super(Function, function)
    return base.apply(*args)


class Conv(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Any, *layer: Any) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.layer = layer
        return core.conv(features, weight, bias, *layer)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        wants = ctx.needs_input_grad[:3]
        arguments = (*ctx.saved_tensors, gradient, *ctx.layer)
        if not torch.is_grad_enabled():
            return *core.conv_gradients(*arguments, *wants), None, None
        return *apply(ConvGradients, *arguments), gradient.sum(0) if wants[2] else None, None, None


class ConvGradients(Function):
    """The gradients of the features and of the weight. The sum that both come from is linear in
    each of the three arguments, so its derivatives of any order are these and the convolution."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, gradient: Tensor, *layer: Any) -> Any:
        ctx.save_for_backward(features, weight, gradient)
        ctx.layer = kernel_map, settings = layer
        both = core.conv_gradients(
            features, weight, gradient, kernel_map, settings, True, True, False
        )
        return both[:2]

    @staticmethod
    def backward(ctx: Any, of_features: Tensor, of_weight: Tensor) -> Gradients:
        features, weight, gradient = ctx.saved_tensors
        through_features = apply(Conv, of_features, weight, None, *ctx.layer)
        through_weight = apply(Conv, features, of_weight, None, *ctx.layer)
        crossed = apply(ConvGradients, of_features, of_weight, gradient, *ctx.layer)
        return *crossed, through_features + through_weight, None, None


class Pool(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, kernel_map: core.KernelMap, is_max: bool) -> Tensor:
        ctx.save_for_backward(features)
        ctx.layer = kernel_map, is_max
        return core.pool(features, kernel_map, is_max)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        return core.pool_gradient(ctx.saved_tensors[0], gradient, *ctx.layer), None, None


class GlobalPool(Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, sites: core.Coordinates, is_max: bool, batches: int
    ) -> Tensor:
        ctx.save_for_backward(features)
        ctx.layer = sites, is_max
        return core.global_pool(features, sites, is_max, batches)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        result = core.global_pool_gradient(ctx.saved_tensors[0], gradient, *ctx.layer)
        return result, None, None, None


class Prune(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, sites: core.Coordinates, keep: Tensor) -> Any:
        kept, ctx.map = core.prune(features, sites, keep)
        return kept, ctx.map.outputs()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, _sites: None) -> Gradients:
        return core.moved_gradient(gradient, ctx.map), None, None


class Merge(Function):
    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor, *sites: core.Coordinates) -> Any:
        total, *ctx.maps = core.add(first, sites[0], second, sites[1])
        return total, ctx.maps[0].outputs()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, _sites: None) -> Gradients:
        return *(core.moved_gradient(gradient, moved) for moved in ctx.maps), None, None


class ToDense(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, sites: core.Coordinates, batches: int) -> Tensor:
        ctx.sites = sites
        return core.to_dense(features, sites, batches)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        return core.to_dense_gradient(gradient, ctx.sites), None, None


class FromDense(Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor) -> Any:
        features, ctx.sites = core.from_dense(dense)
        ctx.batches = len(dense)
        return features, ctx.sites

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, _sites: None) -> Tensor:
        return core.to_dense(gradient, ctx.sites, ctx.batches)


class Voxelize(Function):
    """Only the features have a gradient."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, positions: Tensor, *options: Any) -> Any:
        means, sites, rows = torch_voxelize.voxelize(positions, features, *options)
        rows = rows.long()
        ctx.save_for_backward(rows)
        ctx.first_channel = means.shape[1] - features.shape[1]
        return means, sites, rows

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_others: None) -> Gradients:
        # Points without a voxel share a first row of zeros.
        rows = ctx.saved_tensors[0] + 1
        padded = torch.nn.functional.pad(gradient[:, ctx.first_channel :], (0, 0, 1, 0))
        return padded[rows] / torch.bincount(rows)[rows, None], None, None, None, None
