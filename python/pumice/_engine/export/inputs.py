"""What a model file says of its input, and whether that agrees with the example."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pumice._engine.export.example import Example
from pumice._engine.export.recorder import ExportError
from pumice._io import Points
from pumice.recipe import Recipe

_FEATURE_KINDS = {"offset", "position", "intensity", "color", "constant"}


def describe_input(
    example: Example, voxel_size: float | None, features: Sequence[str] | None, axes: str | None
) -> dict[str, Any]:
    """The metadata of a model without a `Recipe`."""
    dims = example.sites.coordinates.dims
    if voxel_size is None and features is None:
        return {"voxel_input": {"dims": dims, "channels": example.features.shape[1]}}
    if voxel_size is None or features is None or isinstance(features, str) or dims != 3:
        raise ValueError(
            "export: to run on points, a model needs `voxel_size`, a list of `features` and 3 axes"
        )
    axes = example.usual_axes if axes is None else axes or "xyz"
    if axes is None:
        raise ValueError(
            "export: give `axes`, the order of the indices' columns; spconv's voxelizers use 'zyx'"
        )
    sizes = list(set(torch.as_tensor(voxel_size, dtype=torch.float64).flatten().tolist()))
    if len(sizes) != 1:
        raise ValueError(
            f"export: got the voxel size {voxel_size}, but without a recipe a file's voxels are "
            "cubes; give `recipe=pumice.Recipe(...)`, with the grid's range too"
        )
    _check_features(example.features, features)
    entries = [
        {"kind": f} if f in _FEATURE_KINDS else {"kind": "field", "name": f} for f in features
    ]
    return {"voxel_size": sizes[0], "features": entries, "axes": axes}


def _check_features(values: Tensor, features: Sequence[str]) -> None:
    widths = [3 if name in ("offset", "position", "color") else 1 for name in features]
    if sum(widths) != values.shape[1]:
        raise ValueError(
            f"export: the features {list(features)} are {sum(widths)} channels, but the example "
            f"has {values.shape[1]}"
        )
    for name, part in zip(features, torch.split(values, widths, 1), strict=True):
        if name in ("intensity", "color") and (highest := float(part.max())) > 1.001:
            warnings.warn(
                f"export: the example's {name} reaches {highest:g}, but the file divides 8-bit and "
                "16-bit values by 255 and 65535; train on values that are scaled in the same way",
                stacklevel=5,
            )


def check_recipe(example: Example, recipe: Recipe) -> None:
    """Checks what can be known without the example's points."""
    dims, channels = example.sites.coordinates.dims, example.features.shape[1]
    if (dims, channels) != (3, recipe.channels):
        raise ValueError(
            f"export: the recipe gives {recipe.channels} channels on 3 axes, but the example has "
            f"{channels} on {dims}"
        )
    if recipe.range is not None:
        _check_extent(example, recipe.extent)


def check_points(example: Example, recipe: Recipe, points: Points) -> None:
    """Checks that the recipe makes the example's voxels of `points`, in any order."""
    made = recipe.voxelize(points)
    cells, features = _sorted(made.coordinates.numpy(), made.features.numpy())
    expected_cells, expected = _sorted(
        example.sites.copy_indices().cpu().numpy(), example.features.float().cpu().numpy()
    )
    if not np.array_equal(cells, expected_cells):
        shared = {*map(tuple, cells.tolist())} & {*map(tuple, expected_cells.tolist())}
        raise ExportError(
            f"export: the recipe makes {len(cells)} voxels of `points`, and the example has "
            f"{len(expected_cells)}, of which {len(shared)} are the same; check its axes, range, "
            "shift, rounding and arithmetic"
        )
    if made.extent is not None:
        _check_extent(example, made.extent)
    tolerance = max(torch.finfo(example.features.dtype).eps, 1e-5)
    errors = np.abs(features - expected).max(0)
    wrong = np.flatnonzero(~(errors <= tolerance * np.abs(expected).max(0).clip(1)))
    if len(wrong) > 0:
        raise ExportError(
            f"export: the recipe's channel {wrong[0]} differs from the example's by up to "
            f"{errors[wrong[0]]:.3g}; check that feature, and `max_points`. If the example took a "
            "random point of each voxel, make it take the first"
        )


def _check_extent(example: Example, extent: tuple[int, ...] | None) -> None:
    if list(extent or ()) != example.sites.extent:
        raise ExportError(
            f"export: the recipe's grid has the extent {extent}, but the example's is "
            f"{tuple(example.sites.extent) or 'unbounded'}; check its axes, range and margin"
        )


def _sorted(cells: Any, features: Any) -> tuple[Any, Any]:
    order = np.lexsort(cells.T)
    return cells[order], features[order]
