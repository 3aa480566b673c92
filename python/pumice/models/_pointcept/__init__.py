"""Imports Pointcept's segmentation networks, and Sonata's checkpoints."""

import copy
import dataclasses
import warnings
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from pumice.models._checkpoint import Checkpoint
from pumice.models._network import Network
from pumice.models._pipeline import Pipeline, example_fields
from pumice.models._pointcept.config import Section, Unavailable, read_config
from pumice.models._pointcept.networks import build_segmentor, build_transformer
from pumice.models._pointcept.transforms import read_recipe
from pumice.models._segmentor import Segmentor
from pumice.models._sonata import Sonata
from pumice.models._transformer_blocks import PositionEncoding
from pumice.models._unet import UNet
from pumice.recipe import Center, Feature, Recipe
from pumice.torch import export

# What Sonata's package does to a cloud by default.
_SONATA_RECIPE = Recipe(
    0.02,
    ["position", Feature("color", full_scale=255, divisor=255), "normal"],
    shift=True,
    margin=96,
    max_points=1,
    before=[Center()],
)


class SegmentationPipeline(Pipeline):
    def export(self, path: str | PathLike[str], *, dtype: torch.dtype = torch.float32) -> None:
        # The copy shares the parameters, since folding replaces them and writes to none.
        shared = {id(parameter): parameter for parameter in self.network.parameters()}
        network = copy.deepcopy(self.network, shared)
        for module in network.modules():
            if isinstance(module, PositionEncoding):
                module.fold()
        points = _example_points(self.recipe)
        export(
            network,
            None,
            path,
            recipe=self.recipe,
            points=points,
            classes=self.classes,
            dtype=dtype,
        )


def _example_points(recipe: Recipe) -> np.ndarray:
    """A small, thin slab, so that voxels have neighbours on every grid, and one far point, so
    that every grid has room."""
    random = np.random.default_rng(0)
    cells = np.vstack([random.uniform(0, (40, 40, 3), (1500, 3)), [100] * 3])
    positions = cells * recipe.voxel_size
    return np.hstack([positions, example_fields(recipe, random, len(positions))])


def read_pipeline(config: Path | None, checkpoint: Checkpoint) -> Pipeline:
    try:
        network, pipeline, channels = _from_sonata(checkpoint) if config is None else _read(config)
    except TypeError as error:
        raise ValueError(f"the config has a value of the wrong type: {error}") from None
    if channels != pipeline.recipe.channels:
        raise ValueError(
            f"the network takes {channels} channels, but the config's features are "
            f"{pipeline.recipe.channels}"
        )
    network.load_upstream(checkpoint.tensors)
    return pipeline


def _from_sonata(checkpoint: Checkpoint) -> tuple[Network, Pipeline, int]:
    if checkpoint.config is None or "num_classes" in checkpoint.config:
        raise ValueError(
            f"'{checkpoint.path}' holds no config of a backbone, as Sonata's does; give its "
            "OpenPCDet or Pointcept config before it"
        )
    network, channels = build_transformer(Sonata, Section(checkpoint.config, "config"))
    return network, SegmentationPipeline(network, _SONATA_RECIPE, None), channels


def _read(path: Path) -> tuple[Network, Pipeline, int]:
    config = read_config(path)
    model = config.section("model")
    is_tight = model.section("backbone", keeps=True).take("type", None) == "SpUNet-v1m2"
    network, channels = build_segmentor(model)
    data = config.section("data")
    recipe = read_recipe(data.section("val"))
    if is_tight:
        # This network alone ends its grid at the largest cell.
        recipe = dataclasses.replace(recipe, margin=1)
    return network, SegmentationPipeline(network, recipe, _class_names(network, data)), channels


def _class_names(network: Segmentor, data: Section) -> list[str] | None:
    if network.seg_head is not None:
        count = network.seg_head.out_features
    elif isinstance(backbone := network.backbone, UNet) and backbone.final is not None:
        count = backbone.out_channels
    else:
        return None
    names = data.take("names", None)
    if names is None or isinstance(names, Unavailable):
        reason = "has no data.names" if names is None else f"imports {names}, which was not found"
        warnings.warn(f"the classes are numbered, since the config {reason}", stacklevel=5)
        return [f"class {index}" for index in range(count)]
    if len(names) != count:
        raise ValueError(f"data.names has {len(names)} names, but the network has {count} classes")
    return [str(name) for name in names]
