"""Overlaps of rotated boxes."""

import torch
from torch import Tensor

from pumice._engine.autograd import run_layer
from pumice._engine.dispatch import uncompiled
from pumice._engine.layers import points_layer


def _checked(op: str, boxes: Tensor) -> Tensor:
    if not isinstance(boxes, Tensor):
        raise TypeError(f"{op}: got a {type(boxes).__name__}; expected a tensor of boxes")
    if boxes.ndim != 2 or boxes.shape[1] != 7:
        raise ValueError(
            f"{op}: got boxes of shape {list(boxes.shape)}; expected [boxes, 7]: x, y, z, length, "
            "width, height and yaw"
        )
    return boxes.detach().float()


@uncompiled
def rotated_iou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of each pair of boxes as seen from above: float32 [len(first), len(second)].

    A box is x, y, z, length, width, height and yaw, which turns its length from x towards y. One
    that has no area, or is not finite, overlaps nothing. It computes in float32, with no gradient.
    """
    first, second = _checked("rotated_iou", first), _checked("rotated_iou", second)
    return run_layer(first, points_layer("rotated_iou", 2), (None, None), (second,))[0][0]


@uncompiled
def rotated_nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The int64 indices of the boxes that greedy suppression keeps, best first.

    A box goes if its `rotated_iou` with a better one that is kept exceeds the threshold. Of equal
    scores, the earlier is better. It takes up to 65,536 boxes, and waits for the device.
    """
    boxes = _checked("rotated_nms", boxes)
    if scores.shape != (len(boxes),):
        raise ValueError(
            f"rotated_nms: got scores of shape {list(scores.shape)}; expected [{len(boxes)}]"
        )
    if not 0 <= iou_threshold <= 1:
        raise ValueError(f"rotated_nms: the threshold is {iou_threshold}; expected 0 to 1")
    if scores.isnan().any():
        raise ValueError("rotated_nms: a score is NaN, so the boxes have no order")
    order = torch.argsort(scores, descending=True, stable=True)
    layer = points_layer("rotated_nms", 1, iou=float(iou_threshold))
    return order[run_layer(boxes[order], layer, (None,))[0][0]]
