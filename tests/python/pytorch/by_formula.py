"""Layers on dicts of coordinates, in plain PyTorch, for the drop-ins' tests."""

import torch


def random_cells(device, dims=3, rows=60, low=-4, high=5, batches=2):
    """Distinct, batch first, in no order."""
    cells = torch.cat(
        [torch.randint(batches, (rows, 1)), torch.randint(low, high, (rows, dims))], 1
    )
    cells = cells.unique(dim=0)
    return cells[torch.randperm(len(cells))].int().to(device)


def random_features(cells, channels=3):
    values = torch.randn(len(cells), channels, dtype=torch.float64)
    return values.to(cells.device).requires_grad_()


def as_set(cells):
    listed = list(map(tuple, cells.tolist()))
    assert len(set(listed)) == len(listed)
    return set(listed)


def moved(cell, offset, scale=1):
    """`cell * scale + offset`, in the same batch."""
    scales = [scale] * len(offset) if isinstance(scale, int) else scale
    return (cell[0], *(c * s + o for c, s, o in zip(cell[1:], scales, offset, strict=True)))


def links(inputs, outputs, offsets, scale=1):
    """[taps, outputs, inputs]: 1 where the input is at `output * scale + offset`."""
    row_of = {tuple(cell): row for row, cell in enumerate(inputs.tolist())}
    found = torch.zeros(len(offsets), len(outputs), len(inputs), dtype=torch.float64)
    for tap, offset in enumerate(offsets):
        for row, cell in enumerate(outputs.tolist()):
            if (source := row_of.get(moved(cell, offset, scale))) is not None:
                found[tap, row, source] = 1
    return found.to(inputs.device)


def convolve(linked, features, kernel, bias=None):
    kernel = kernel.reshape(len(linked), features.shape[1], -1)
    return torch.einsum("toi,ic,tcd->od", linked, features, kernel) + (0 if bias is None else bias)


def assert_same_with_gradients(actual, expected, sources, tolerance=1e-9):
    close = {"rtol": tolerance, "atol": tolerance}
    torch.testing.assert_close(actual, expected, **close)
    probe = torch.randn(expected.shape, dtype=expected.dtype).to(expected.device)
    ours, theirs = (torch.autograd.grad(y, sources, probe) for y in (actual, expected))
    torch.testing.assert_close(ours, theirs, **close)


def standardize_batches(features, batches, groups, epsilon):
    out = torch.zeros_like(features)
    for batch in batches.unique():
        rows = batches == batch
        planes = torch.nn.functional.group_norm(features[rows].T[None], groups, eps=epsilon)
        out[rows] = planes[0].T
    return out
