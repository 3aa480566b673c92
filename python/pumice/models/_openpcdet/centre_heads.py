"""From the configs of CenterHead and VoxelNeXtHead to a head."""

from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from pumice.models._detection.backbones import dense_unit
from pumice.models._detection.centres import (
    BRANCH_CHANNELS,
    CentreCoding,
    CentreHead,
    dense_branches,
    sparse_branches,
)
from pumice.models._detection.heads import Group
from pumice.models._openpcdet.config import Count, Fraction, Section
from pumice.models._openpcdet.suppression import read_class_groups, read_group
from pumice.recipe import Recipe


def read_dense_head(
    head: Section, recipe: Recipe, classes: Sequence[str], channels: int
) -> CentreHead:
    head.choose("NAME", "CenterHead")
    head.ignore("CLASS_AGNOSTIC", "IOU_REG_LOSS")
    post = head.read("POST_PROCESSING", Section)
    coding, nms = _read_coding(head, post, classes), post.read("NMS_CONFIG", Section)
    post.ignore("IOU_RECTIFIER")
    if post.read("USE_IOU_TO_RECTIFY_SCORE", bool, False) and "iou" in coding.branches:
        weights = post.read("IOU_RECTIFIER", [Fraction], count=len(classes))
        coding = replace(coding, iou_weights=weights)
    nms.ignore("MULTI_CLASSES_NMS", "SCORE_THRESH")
    if nms.choose("NMS_TYPE", "nms_gpu", "class_specific_nms") == "nms_gpu":
        groups = [read_group(nms, labels) for labels in coding.heads]
    else:
        by_class = _read_class_specific(nms, len(classes))
        groups = [by_class[label] for labels in coding.heads for label in sorted(labels)]
    width = head.read("SHARED_CONV_CHANNEL", Count)
    bias = head.read("USE_BIAS_BEFORE_NORM", bool, False)
    norm = {"eps": head.read("BN_EPS", float, 1e-5), "momentum": head.read("BN_MOM", float, 0.1)}
    shared = dense_unit(nn.Conv2d(channels, width, 3, padding=1, bias=bias), **norm)
    return CentreHead(recipe, dense_branches(width, bias, **norm), coding, groups, shared)


def read_sparse_head(
    head: Section, recipe: Recipe, classes: Sequence[str], channels: int
) -> CentreHead:
    head.choose("NAME", "VoxelNeXtHead")
    head.ignore("INPUT_FEATURES", "GAUSSIAN_RATIO", "GAUSSIAN_TYPE", "RECTIFIER")
    head.choose("DOUBLE_FLIP", False, default=False)
    head.choose("CLASS_AGNOSTIC", False, default=False)
    head.choose("SHARED_CONV_CHANNEL", channels, default=128)
    post = head.read("POST_PROCESSING", Section)
    coding, nms = _read_coding(head, post, classes), post.read("NMS_CONFIG", Section)
    nms.choose("NMS_TYPE", "nms_gpu")
    nms.ignore("MULTI_CLASSES_NMS")
    if head.read("IOU_BRANCH", bool, False):
        if "iou" not in coding.branches:
            raise ValueError(f"{head.name('IOU_BRANCH')} is true, but HEAD_DICT has no iou")
        coding = replace(coding, iou_weights=head.read("RECTIFIER", [Fraction], count=len(classes)))
        groups = read_class_groups(nms, len(classes))
    else:
        groups = [read_group(nms, labels) for labels in coding.heads]
    size, bias = (
        head.read("KERNEL_SIZE_HEAD", Count, 3),
        head.read("USE_BIAS_BEFORE_NORM", bool, False),
    )
    return CentreHead(recipe, sparse_branches(channels, size, bias), coding, groups)


def _read_coding(head: Section, post: Section, classes: Sequence[str]) -> CentreCoding:
    tasks = head.read("CLASS_NAMES_EACH_HEAD", [[str]])
    heads = [[classes.index(name) for name in task if name in classes] for task in tasks]
    if (
        sorted(label for labels in heads for label in labels) != list(range(len(classes)))
        or [] in heads
    ):
        raise ValueError(
            f"{head.name('CLASS_NAMES_EACH_HEAD')} is {tasks}; expected each of CLASS_NAMES once, "
            "and one or more in each head"
        )
    separate = head.read("SEPARATE_HEAD_CFG", Section)
    has_velocity = "vel" in separate.read("HEAD_ORDER", [str])
    listed = separate.read("HEAD_DICT", Section)
    needed = list(BRANCH_CHANNELS)[: 5 if has_velocity else 4]
    branches = {}
    for name in dict.fromkeys([*listed, *needed]):
        if name not in BRANCH_CHANNELS:
            raise ValueError(
                f"{listed.name(name)} is not supported; expected {', '.join(BRANCH_CHANNELS)}"
            )
        branch = listed.read(name, Section)
        outputs = branch.choose("out_channels", BRANCH_CHANNELS[name])
        branches[name] = outputs, branch.read("num_conv", Count)
    assigner = head.read("TARGET_ASSIGNER_CONFIG", Section)
    assigner.ignore(*assigner)
    return CentreCoding(
        heads,
        branches,
        head.read("NUM_HM_CONV", Count),
        post.read("POST_CENTER_LIMIT_RANGE", [float], count=6),
        has_velocity,
        assigner.read("FEATURE_MAP_STRIDE", Count),
        post.read("MAX_OBJ_PER_SAMPLE", Count),
        post.read("SCORE_THRESH", Fraction, None),
    )


def _read_class_specific(nms: Section, classes: int) -> list[Group]:
    if nms.is_list("SCORE_THRESH"):
        thresholds = nms.read("SCORE_THRESH", [float], count=classes)
    else:
        thresholds = [nms.read("SCORE_THRESH", float, None)] * classes
    # In this form, OpenPCDet reads NMS_POST_MAXSIZE but does not apply it.
    return [
        replace(group, boxes=group.candidates, threshold=threshold)
        for group, threshold in zip(read_class_groups(nms, classes), thresholds, strict=True)
    ]
