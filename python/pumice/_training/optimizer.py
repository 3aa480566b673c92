"""Muon for the convolutions, and AdamW for the rest.

Muon (Keller Jordan et al., 2024) makes each layer's momentum orthogonal before it steps. PyTorch's
own takes only matrices, and launches more kernels than the rest of a step does.
"""

import math

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.03
# Five rounds of this polynomial bring any singular value that matters near 1.
_POLYNOMIAL = 3.4445, -4.7750, 2.0315


def _whiteners(grams: Tensor) -> Tensor:
    """For each X^T X, the matrix by which to multiply X to make its columns nearly orthonormal."""
    a, b, c = _POLYNOMIAL
    scale = grams.diagonal(dim1=1, dim2=2).sum(dim=1).clamp_min(1e-30)[:, None, None]
    grams, identity = grams / scale, torch.eye(grams.shape[1], device=grams.device)
    result = identity * scale.rsqrt()
    for _ in range(5):
        factor = torch.baddbmm(grams, grams, grams, beta=b, alpha=c).add_(identity, alpha=a)
        result, grams = result @ factor, factor @ grams @ factor
    return result


class Optimizer:
    def __init__(self, network: nn.Module) -> None:
        self._filters = [weight for weight in network.parameters() if weight.ndim > 2]
        others = [weight for weight in network.parameters() if weight.ndim <= 2]
        self._adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True)
        self._matrices = [weight.detach().view(-1, weight.shape[-1]) for weight in self._filters]
        self._momenta = [torch.zeros_like(matrix) for matrix in self._matrices]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Uses and clears the gradients. `rate` means about what it does for AdamW."""
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        self._adam.zero_grad()
        updates = []
        for weight, matrix in zip(self._filters, self._matrices, strict=True):
            assert weight.grad is not None
            updates.append(weight.grad.reshape(matrix.shape))
            weight.grad = None
        torch._foreach_lerp_(self._momenta, updates, 1 - _MOMENTUM)
        torch._foreach_lerp_(updates, self._momenta, _MOMENTUM)
        for width in {matrix.shape[1] for matrix in self._matrices}:
            pairs = [
                pair
                for pair in zip(self._matrices, updates, strict=True)
                if pair[0].shape[1] == width
            ]
            whiteners = _whiteners(torch.stack([update.T @ update for _, update in pairs]))
            for (matrix, update), whitener in zip(pairs, whiteners, strict=True):
                size = 0.2 * math.sqrt(len(matrix))
                matrix.addmm_(update, whitener, beta=1 - rate * _WEIGHT_DECAY, alpha=-rate * size)
