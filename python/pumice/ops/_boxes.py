"""Ops on rotated boxes, with Open3D's columns. They compute in float32.

The frame is a camera's: y points down, and an angle turns a box from z towards x.
"""

from operator import index
from typing import NamedTuple

from pumice._arrays import asarray
from pumice._core import Tensor
from pumice._core import points as _core
from pumice.ops._arguments import Array


class _Regions(NamedTuple):
    features: Tensor
    flags: Tensor


def iou_bev(boxes_a: Array, boxes_b: Array) -> Tensor:
    """The IoU of each pair as seen from above. A box is x, z, its sizes along them, and angle."""
    return _core.iou_bev(asarray(boxes_a), asarray(boxes_b))


def iou_3d(boxes_a: Array, boxes_b: Array) -> Tensor:
    """The IoU of each pair's volumes. A box is x, its bottom's y, z, its three sizes, and angle."""
    return _core.iou_3d(asarray(boxes_a), asarray(boxes_b))


def nms(boxes: Array, scores: Array, nms_overlap_thresh: float) -> Tensor:
    """The int64 indices of the boxes that greedy suppression keeps, best first.

    A box is its least x and z and its greatest x and z before it turns, and its angle. Of equal
    scores, the earlier is better. It takes up to 65,536 boxes.
    """
    return _core.nms(asarray(boxes), asarray(scores), float(nms_overlap_thresh))


def roi_pool(xyz: Array, boxes3d: Array, pts_feature: Array, sampled_pts_num: int) -> _Regions:
    """The positions and features of the first points in each box, repeated if there are too few.

    Takes [batches, points, 3], [batches, boxes, 7] and [batches, points, channels]. A box is x, its
    bottom's y, z, its sizes along y, z and x, and its angle. An empty one gets 1 and zeros.
    """
    return _Regions(
        *_core.roi_pool(
            asarray(xyz), asarray(boxes3d), asarray(pts_feature), index(sampled_pts_num)
        )
    )
