"""Times continuous convolution beside Open3D's on the CPU, and prints Markdown tables.

    python bench/continuous_conv.py SCANS [SECTION ...]

SCANS holds kitti_000000.bin, each point of which is an input and an output. "Backward" is both
gradients. Each result is checked against Open3D's.
"""

from pathlib import Path

import numpy as np
import open3d_peer
import torch
from sections import run_sections
from timing import heading, require_close, row, wall_times

from pumice import ops

COLUMNS = "Forward, ms", "Open3D", "Speed-up", "Backward, ms", "Open3D", "Speed-up"
NEAR, MIDDLE, FAR = 0.11, 0.2, 0.26


class Suite:
    def __init__(self, scans: Path, runs: str) -> None:
        scan = np.fromfile(scans / "kitti_000000.bin", np.float32).reshape(-1, 4)
        self._points = torch.from_numpy(scan[:, :3].copy())
        self._peer = open3d_peer.load_ops()
        self._runs = int(runs)

    def _compare(
        self,
        radius: float,
        size: int,
        channels: int,
        name: str = "continuous_conv",
        mapping: str = "ball_to_cube_radial",
        interpolation: str = "linear",
    ) -> list[float]:
        """The neighbours of a point, and then the figures of COLUMNS."""
        torch.manual_seed(0)
        points = self._points
        index, splits = map(torch.from_dlpack, ops.fixed_radius_search(points, points, radius)[:2])
        filters = torch.randn(size, size, size, channels, channels)
        features, gradient = torch.randn(2, len(points), channels)
        extents, offset, ones = torch.tensor([[2 * radius]]), torch.zeros(3), torch.empty(0)
        options = False, mapping, True, interpolation

        def arguments(w: torch.Tensor, x: torch.Tensor, *inverse: torch.Tensor) -> list[object]:
            if name == "continuous_conv":
                return [w, points, extents, offset, points, x, ones, index, ones, splits]
            # The list is its own inverse.
            lists = *inverse, ones, splits, index, ones, splits
            return [w, points, ones, extents, offset, points, x, *lists]

        def forward() -> object:
            return getattr(ops, name)(*arguments(filters, features, index), *options)

        def backward() -> list[object]:
            gradients = [getattr(ops, f"{name}_backprop_{x}") for x in ("filter", "features")]
            return [op(*arguments(filters, features), gradient, *options) for op in gradients]

        leaves = [tensor.detach().requires_grad_() for tensor in (filters, features)]

        def peer_forward() -> torch.Tensor:
            return getattr(self._peer, name)(*arguments(*leaves, index), *options)

        out = peer_forward()

        def peer_backward() -> tuple[torch.Tensor, ...]:
            return torch.autograd.grad(out, leaves, gradient, retain_graph=True)

        # An edge that is halfway between two taps may round to either.
        tolerance = 1e-2 if interpolation == "nearest_neighbor" else 1e-4
        results = map(torch.from_dlpack, [forward(), *backward()])
        require_close(results, [out, *peer_backward()], tolerance)
        figures = [len(index) / len(points)]
        for calls in [(forward, peer_forward), (backward, peer_backward)]:
            ours, theirs = wall_times({"ours": calls[0], "theirs": calls[1]}, "cpu", self._runs)
            figures += [ours / 1000, theirs / 1000, theirs / ours]
        return figures

    def _shapes(self, title: str, shapes: list[tuple[float, int, int]]) -> None:
        heading(title, "Filter", "Channels", "Neighbours", *COLUMNS)
        for radius, size, channels in shapes:
            row(f"{size}³", channels, *self._compare(radius, size, channels))

    def narrow(self) -> None:
        shapes = [(radius, size, 8) for radius in (NEAR, FAR) for size in (3, 4)]
        self._shapes("Narrow layers", [*shapes, (MIDDLE, 3, 16)])

    def wide(self) -> None:
        shapes = [(NEAR, 3, 32), (MIDDLE, 4, 32), (NEAR, 4, 64), (FAR, 3, 64)]
        self._shapes("Wide layers", shapes)

    def rules(self) -> None:
        heading("Other rules, at 3³ and 8 channels", "Rule", "Neighbours", *COLUMNS)
        for label, rule in {
            "Transposed": {"name": "continuous_conv_transpose"},
            "Volume preserving": {"mapping": "ball_to_cube_volume_preserving"},
            "Zero border": {"interpolation": "linear_border"},
            "Identity, nearest": {"mapping": "identity", "interpolation": "nearest_neighbor"},
        }.items():
            row(label, *self._compare(MIDDLE, 3, 8, **rule))


if __name__ == "__main__":
    run_sections(Suite, __doc__, runs="5")
