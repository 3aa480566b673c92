import math

import numpy as np
import pytest
import torch

import polygon_iou
from pumice.torch.ops import rotated_iou, rotated_nms


def random_boxes(count, seed, side=6, origin=0):
    low, high = [0, 0, -1, 0.2, 0.2, 1, -7], [side, side, 1, 5, 2, 2, 7]
    boxes = np.random.default_rng(seed).uniform(low, high, (count, 7))
    boxes[:, :2] += origin
    return torch.tensor(boxes, dtype=torch.float32)


def expected_ious(first, second):
    return [[polygon_iou.iou(a, b) for b in second.tolist()] for a in first.tolist()]


@pytest.mark.parametrize("origin", [0, 1e4])
def test_iou_matches_polygon_clipping(torch_device, origin):
    first, second = random_boxes(40, 0, origin=origin), random_boxes(50, 1, origin=origin)
    ious = rotated_iou(first.to(torch_device), second.to(torch_device))
    assert (ious > 0).sum() > 400
    np.testing.assert_allclose(ious.cpu(), expected_ious(first, second), atol=2e-5)


@pytest.mark.parametrize("yaw", [0, 0.3, math.pi / 4])
def test_iou_of_boxes_that_share_edges_and_corners(torch_device, yaw):
    turn = complex(math.cos(yaw), math.sin(yaw))
    centres = [turn * complex(x, y) for x in (0, 1, 2) for y in (0, 0.5, 1)]
    shapes = (2, 1, 0), (2, 1, math.pi), (1, 2, math.pi / 2), (2, 2, 1e-7), (4, 1, 1e-4)
    boxes = torch.tensor(
        [[c.real, c.imag, 0, a, b, 1, yaw + t] for c in centres for a, b, t in shapes]
    )
    ious = rotated_iou(boxes.to(torch_device), boxes.to(torch_device)).cpu()
    np.testing.assert_allclose(ious, expected_ious(boxes, boxes), atol=2e-5)
    assert ious.max() <= 1


def test_boxes_without_area_or_not_finite_overlap_nothing(torch_device):
    boxes = torch.tensor([0.0, 0, 0, 2, 2, 2, 0], device=torch_device).repeat(8, 1)
    faults = (
        (0, math.nan),
        (1, math.inf),
        (3, 0),
        (3, -1),
        (4, math.nan),
        (4, math.inf),
        (6, math.nan),
    )
    for row, (column, value) in enumerate(faults, 1):
        boxes[row, column] = value
    ious = rotated_iou(boxes, boxes)
    assert ious.nonzero().tolist() == [[0, 0]]
    assert rotated_nms(boxes, torch.ones(8, device=torch_device), 0).tolist() == list(range(8))


@pytest.mark.parametrize(("count", "threshold"), [(1, 0.5), (32, 0), (33, 0.1), (300, 0.3)])
def test_nms_matches_a_greedy_loop(torch_device, each_allocator, count, threshold):
    boxes, scores = random_boxes(count, count, side=12), torch.randint(-3, 4, (count,)).float()
    kept = rotated_nms(boxes.to(torch_device), scores.to(torch_device), threshold)
    assert kept.dtype == torch.int64
    assert kept.tolist() == polygon_iou.suppress(boxes.tolist(), scores.tolist(), threshold)


def test_nms_settles_a_long_chain(torch_device):
    """Each verdict hangs on the one before, for more links than a GPU tries in parallel."""
    boxes = torch.tensor([0.0, 0, 0, 1.5, 1, 1, 0], device=torch_device).repeat(3000, 1)
    boxes[:, 0] = torch.arange(3000)
    assert rotated_nms(boxes, -boxes[:, 0], 0.1).tolist() == list(range(0, 3000, 2))


def test_no_boxes(torch_device):
    none, some = torch.zeros(0, 7, device=torch_device), random_boxes(3, 0).to(torch_device)
    assert rotated_iou(none, some).shape == (0, 3)
    assert rotated_iou(some, none).shape == (3, 0)
    assert rotated_nms(none, none[:, 0], 0.5).shape == (0,)


def test_other_dtypes_and_strides(torch_device):
    boxes = random_boxes(9, 0).half().to(torch_device)
    columns = boxes.double().T.contiguous().T.requires_grad_()
    assert torch.equal(rotated_iou(boxes, columns), rotated_iou(boxes.float(), boxes.float()))


def test_bad_arguments():
    boxes, scores = random_boxes(3, 0), torch.ones(3)
    with pytest.raises(ValueError, match=r"shape \[3, 5\]; expected \[boxes, 7\]"):
        rotated_iou(boxes, boxes[:, :5])
    with pytest.raises(ValueError, match=r"scores of shape \[2\]; expected \[3\]"):
        rotated_nms(boxes, scores[:2], 0.5)
    with pytest.raises(ValueError, match="the threshold is nan"):
        rotated_nms(boxes, scores, math.nan)
    with pytest.raises(ValueError, match="a score is NaN"):
        rotated_nms(boxes, scores * math.nan, 0.5)
    with pytest.raises(ValueError, match="65537 boxes; the limit is 65536"):
        rotated_nms(torch.ones(65537, 7), torch.ones(65537), 0.5)
