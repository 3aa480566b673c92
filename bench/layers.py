"""One layer in spconv or a module with its API, and its useful work."""

import functools
from collections.abc import Callable
from types import ModuleType

import torch
from workloads import Voxels


class Layer:
    """A submanifold layer, or for `size` 2 an inverse one, with seeded weights and features."""

    def __init__(
        self,
        spconv: ModuleType,
        voxels: Voxels,
        channels: tuple[int, int],
        dtype: torch.dtype,
        device: str,
        size: int = 3,
    ) -> None:
        torch.manual_seed(0)
        self._spconv = spconv
        self._indices = torch.from_numpy(voxels).to(device)
        self._batches, *self._extent = (voxels.max(axis=0) // 2 * 2 + 2).tolist()
        self.features = torch.randn(len(voxels), channels[0], device=device).to(dtype)
        weight = torch.randn(channels[1], size, size, size, channels[0], device=device) / 30

        def make(kind: type, **options: int) -> torch.nn.Module:
            module = kind(*channels, size, bias=False, indice_key="key", **options)
            module.weight = torch.nn.Parameter(weight.to(dtype))
            return module

        self.features.requires_grad_()
        if size == 2:
            # spconv never reuses a strided map but to undo it, so that is the layer to time.
            first = make(spconv.SparseConv3d, stride=2)(self._fresh_input())
            self.module = make(spconv.SparseInverseConv3d)
            self.features = first.features.detach().requires_grad_()
        else:
            self.module = make(spconv.SubMConv3d)
            first = self.module(self._fresh_input())
        self._input = first.replace_feature(self.features)
        self._gradient = torch.randn(len(voxels), channels[1], device=device).to(dtype)

    def _fresh_input(self) -> object:
        return self._spconv.SparseConvTensor(
            self.features, self._indices, self._extent, self._batches
        )

    def call(self) -> torch.Tensor:
        return self.module(self._input).features

    @torch.no_grad()
    def forward(self) -> list[torch.Tensor]:
        return [self.call()]

    @torch.no_grad()
    def forward_with_new_map(self) -> list[torch.Tensor]:
        return [self.module(self._fresh_input()).features]

    def forward_and_backward(self) -> list[torch.Tensor]:
        out = self.call()
        return [out, *torch.autograd.grad(out, (self.features, self.module.weight), self._gradient)]

    def gradient_calls(self) -> dict[str, Callable[[], object]]:
        """Each computes one gradient alone."""
        calls: dict[str, Callable[[], object]] = {}
        both = {"features": self.features, "filter": self.module.weight}
        for name, wanted in both.items():
            for tensor in both.values():
                tensor.requires_grad_(tensor is wanted)
            calls[name] = functools.partial(
                torch.autograd.grad, self.call(), wanted, self._gradient, retain_graph=True
            )
        self.features.requires_grad_()
        return calls


def count_pairs(spconv: ModuleType, voxels: Voxels, device: str) -> int:
    layer = Layer(spconv, voxels, (1, 1), torch.float32, device)
    layer.features.data.fill_(1)
    layer.module.weight = torch.nn.Parameter(torch.ones_like(layer.module.weight))
    return int(layer.forward()[0].double().sum())
