"""Builds a detector from one of OpenPCDet's configs and checkpoints."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import torch
from torch import nn

from pumice.models._centerpoint import CenterPoint
from pumice.models._checkpoint import Checkpoint
from pumice.models._detection.backbones import PlaneBackbone, VoxelBackbone
from pumice.models._detection.detector import Detector, grid_of
from pumice.models._openpcdet.anchor_heads import read_anchor_head
from pumice.models._openpcdet.centre_heads import read_dense_head, read_sparse_head
from pumice.models._openpcdet.config import Count, Section, read_config
from pumice.models._openpcdet.data import read_recipe
from pumice.models._pipeline import Pipeline
from pumice.models._second import SECOND
from pumice.models._voxelnext import VoxelNeXt, VoxelNeXtBackbone
from pumice.recipe import Recipe


@dataclass
class DetectionPipeline(Pipeline):
    network: Detector

    def export(self, path: str | PathLike[str], *, dtype: torch.dtype = torch.float32) -> None:
        self.network.export(path, dtype=dtype)


def read_pipeline(config: Path, checkpoint: Checkpoint) -> Pipeline:
    detector = build_detector(config)
    detector.load_upstream(checkpoint.tensors)
    return DetectionPipeline(detector.eval(), detector.recipe, detector.classes)


def build_detector(config: Path) -> Detector:
    """With random weights."""
    try:
        return _read_detector(read_config(config))
    except ValueError as error:
        raise ValueError(f"'{config}': {error}") from None


def _read_detector(config: Section) -> Detector:
    model = config.read("MODEL", Section)
    kind = model.choose("NAME", "SECONDNet", "CenterPoint", "VoxelNeXt")
    model.read("VFE", Section).choose("NAME", "MeanVFE")
    classes = config.read("CLASS_NAMES", [str])
    recipe = read_recipe(config.read("DATA_CONFIG", Section))
    head, post = (
        model.read("DENSE_HEAD", Section),
        model.read("POST_PROCESSING", Section, Section({})),
    )
    head.ignore("LOSS_CONFIG")
    post.ignore("RECALL_THRESH_LIST", "EVAL_METRIC")
    if kind != "SECONDNet":
        # A head of centres has its own section for this, and OpenPCDet reads no other.
        post.ignore("SCORE_THRESH", "OUTPUT_RAW_SCORE", "NMS_CONFIG")
    detector: Detector
    if kind == "VoxelNeXt":
        backbone = _read_voxelnext_backbone(model.read("BACKBONE_3D", Section), recipe)
        centres = read_sparse_head(head, recipe, classes, backbone.out_channels)
        detector = VoxelNeXt._from_parts(recipe, classes, backbone, nn.Identity(), centres)
    else:
        sparse = _read_voxel_backbone(model, recipe)
        dense = _read_plane_backbone(model.read("BACKBONE_2D", Section), sparse.out_channels)
        if kind == "SECONDNet":
            anchors = read_anchor_head(head, post, recipe, classes, dense.out_channels)
            detector = SECOND._from_parts(recipe, classes, sparse, dense, anchors)
        else:
            centres = read_dense_head(head, recipe, classes, dense.out_channels)
            detector = CenterPoint._from_parts(recipe, classes, sparse, dense, centres)
    if unused := model.unused():
        raise ValueError(f"{', '.join(unused)} {'is' if len(unused) == 1 else 'are'} not supported")
    return detector


def _read_voxel_backbone(model: Section, recipe: Recipe) -> VoxelBackbone:
    section, view = model.read("BACKBONE_3D", Section), model.read("MAP_TO_BEV", Section)
    backbone = VoxelBackbone(
        recipe.channels,
        grid_of(recipe),
        residual=section.choose("NAME", "VoxelBackBone8x", "VoxelResBackBone8x")
        != "VoxelBackBone8x",
        bias=section.read("USE_BIAS", bool, True),
        last_padding=section.read("last_pad", [int] if section.is_list("last_pad") else int, 0),
    )
    view.choose("NAME", "HeightCompression")
    if (channels := view.read("NUM_BEV_FEATURES", Count)) != backbone.out_channels:
        raise ValueError(
            f"{view.name('NUM_BEV_FEATURES')} is {channels}, but the range and the voxel size "
            f"along z give {backbone.out_channels}"
        )
    return backbone


def _read_plane_backbone(section: Section, channels: int) -> PlaneBackbone:
    section.choose("NAME", "BaseBEVBackbone")
    layers = section.read("LAYER_NUMS", [int])
    strides = section.read("UPSAMPLE_STRIDES", [float])
    whole = all(stride > 0 and (stride < 1 or stride == round(stride)) for stride in strides)
    if not whole or len(strides) - len(layers) not in (0, 1):
        raise ValueError(
            f"{section.name('UPSAMPLE_STRIDES')} is {strides}; expected a whole number or a "
            f"fraction for each of the {len(layers)} stages"
        )
    return PlaneBackbone(
        channels,
        layers,
        section.read("LAYER_STRIDES", [Count], count=len(layers)),
        section.read("NUM_FILTERS", [Count], count=len(layers)),
        strides,
        section.read("NUM_UPSAMPLE_FILTERS", [int], count=len(strides)),
        transposes_stride_one=not section.read("USE_CONV_FOR_NO_STRIDE", bool, False),
    )


def _read_voxelnext_backbone(section: Section, recipe: Recipe) -> VoxelNeXtBackbone:
    section.choose("NAME", "VoxelResBackBone8xVoxelNeXt")
    channels = section.read("CHANNELS", [Count], [16, 32, 64, 128, 128], 5)
    if channels[3] != channels[4]:
        raise ValueError(f"{section.name('CHANNELS')} is {channels}; the last two must be equal")
    sizes = section.read("SPCONV_KERNEL_SIZES", [Count], [3, 3, 3, 3], 4)
    return VoxelNeXtBackbone(
        recipe.channels, channels, sizes, section.read("OUT_CHANNEL", Count, 128)
    )
