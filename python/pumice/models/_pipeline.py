"""A network together with what leads to it from raw points."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import nn

from pumice.recipe import Feature, Recipe


@dataclass
class Pipeline(ABC):
    """What `load` makes of a config and a checkpoint. Train `network` further if you like, and then
    `export` it."""

    network: nn.Module
    # How points become the network's input.
    recipe: Any
    # None for a network that gives features.
    classes: list[str] | None

    @abstractmethod
    def export(self, path: str | PathLike[str], *, dtype: torch.dtype = torch.float32) -> None:
        """Writes the model file, with its weights in `dtype`, after checking it against the network
        on a generated cloud."""


def example_fields(recipe: Recipe, random: np.random.Generator, count: int) -> np.ndarray:
    """Columns for `recipe.fields`, in the lower half of the range that the model expects."""
    scales = {each.name: each.full_scale for each in recipe.features if isinstance(each, Feature)}
    scales |= dict.fromkeys(("red", "green", "blue"), scales.get("color"))
    highest = [(scales.get(field) or 1) / 2 for field in recipe.fields]
    return random.uniform(0, highest, (count, len(highest)))
