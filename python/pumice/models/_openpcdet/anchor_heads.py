"""From the configs of AnchorHeadSingle and AnchorHeadMulti to a head."""

import itertools
from collections.abc import Sequence

from torch import nn

from pumice.models._detection.anchors import (
    Anchor,
    AnchorBranches,
    AnchorCoding,
    AnchorHead,
    Towers,
)
from pumice.models._openpcdet.config import Count, Fraction, Section
from pumice.models._openpcdet.suppression import read_group
from pumice.recipe import Recipe


def read_anchor_head(
    head: Section, post: Section, recipe: Recipe, classes: Sequence[str], channels: int
) -> AnchorHead:
    is_multi = head.choose("NAME", "AnchorHeadSingle", "AnchorHeadMulti") == "AnchorHeadMulti"
    head.choose("USE_MULTIHEAD", is_multi, default=False)
    labels = [0] if head.read("CLASS_AGNOSTIC", bool, False) else list(range(len(classes)))
    nms = post.read("NMS_CONFIG", Section)
    nms.choose("NMS_TYPE", "nms_gpu")
    is_per_class = nms.read("MULTI_CLASSES_NMS", bool, False)
    coding = _read_coding(head, post, is_multi, is_per_class)
    anchors = [_read_anchors(s, is_multi) for s in head.read("ANCHOR_GENERATOR_CONFIG", [Section])]
    shared = None
    if is_multi:
        if width := head.read("SHARED_CONV_NUM_FILTER", Count, None):
            shared, channels = nn.Conv2d(channels, width, 3, padding=1, bias=False), width
        heads = _read_heads(head, anchors, classes, labels, coding, channels)
    else:
        heads = [AnchorBranches(channels, list(itertools.chain(*anchors)), labels, coding)]
    scored = list(dict.fromkeys(label for branches in heads for label in branches.labels))
    members = [[label] for label in scored] if is_per_class else [scored]
    return AnchorHead(recipe, heads, coding, [read_group(nms, own) for own in members], shared)


def _read_anchors(entry: Section, is_multi: bool) -> list[Anchor]:
    entry.ignore("class_name", "matched_threshold", "unmatched_threshold")
    sizes = entry.read("anchor_sizes", [[float]])
    if any(len(size) != 3 for size in sizes):
        raise ValueError(f"{entry.name('anchor_sizes')} is {sizes}; expected triples")
    yaws = entry.read("anchor_rotations", [float])
    # With one head, OpenPCDet pairs the anchors of several heights with the wrong sites.
    bottoms = entry.read("anchor_bottom_heights", [float], count=None if is_multi else 1)
    grid = entry.read("feature_map_stride", Count), entry.read("align_center", bool, False)
    return [Anchor(size, z, yaw, *grid) for size, yaw, z in itertools.product(sizes, yaws, bottoms)]


def _read_coding(head: Section, post: Section, is_multi: bool, is_per_class: bool) -> AnchorCoding:
    assigner = head.read("TARGET_ASSIGNER_CONFIG", Section)
    assigner.ignore(*assigner)
    assigner.choose("BOX_CODER", "ResidualCoder")
    coder = assigner.read("BOX_CODER_CONFIG", Section, Section({}))
    codes = coder.choose("code_size", 7, 9, default=7)
    codes += coder.read("encode_angle_by_sincos", bool, False)
    head.ignore("NUM_DIR_BINS", "DIR_OFFSET", "DIR_LIMIT_OFFSET")
    post.ignore("MULTI_CLASSES_NMS")
    threshold = post.read("SCORE_THRESH", Fraction, 0)
    raw_scores = post.read("OUTPUT_RAW_SCORE", bool, False) and not is_per_class
    if (wanted := head.read("USE_DIRECTION_CLASSIFIER", bool, None)) is None:
        return AnchorCoding(codes, None, threshold=threshold, raw_scores=raw_scores)
    # Even when this is false, OpenPCDet makes the classifier, and a single head uses it.
    bins, is_used = head.read("NUM_DIR_BINS", Count), wanted or not is_multi
    offsets = head.read("DIR_OFFSET", float), head.read("DIR_LIMIT_OFFSET", float)
    return AnchorCoding(codes, bins, is_used, *offsets, threshold, raw_scores)


def _read_heads(
    head: Section,
    anchors: list[list[Anchor]],
    classes: Sequence[str],
    all_labels: list[int],
    coding: AnchorCoding,
    channels: int,
) -> list[AnchorBranches]:
    """The heads take the sets of anchors in turn, one for each of their classes."""
    tasks = [entry.read("HEAD_CLS_NAME", [str]) for entry in head.read("RPN_HEAD_CFGS", [Section])]
    names = list(itertools.chain(*tasks))
    if len(set(names) & set(classes)) != len(names) or len(names) != len(anchors):
        raise ValueError(
            f"{head.name('RPN_HEAD_CFGS')} has the classes {names}; expected one of CLASS_NAMES "
            f"for each of the {len(anchors)} sets of anchors"
        )
    is_separate, towers = head.read("SEPARATE_MULTIHEAD", bool, False), _read_towers(head, coding)
    heads = []
    for task in tasks:
        own = [anchor for name in task for anchor in anchors[names.index(name)]]
        labels = [classes.index(name) for name in task] if is_separate else all_labels
        heads.append(AnchorBranches(channels, own, labels, coding, towers))
    return heads


def _read_towers(head: Section, coding: AnchorCoding) -> Towers | None:
    if (section := head.read("SEPARATE_REG_CONFIG", Section, None)) is None:
        return None
    listed = section.read("REG_LIST", [str])
    pairs = [entry.partition(":")[::2] for entry in listed]
    parts = {name: int(count) for name, count in pairs if name.isidentifier() and count.isdecimal()}
    if len(parts) != len(listed) or sum(parts.values()) != coding.codes or 0 in parts.values():
        raise ValueError(
            f"{section.name('REG_LIST')} is {listed}; expected entries such as 'size:3', whose "
            f"numbers add up to {coding.codes}"
        )
    return Towers(
        section.read("NUM_MIDDLE_CONV", int), section.read("NUM_MIDDLE_FILTER", Count), parts
    )
