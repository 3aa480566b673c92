"""IoU, suppression and the pooling of regions, against polygons in float64."""

import numpy as np
import pytest
from point_samples import assert_same, on

import polygon_iou
from pumice import ops

GROUND = [0, 2, 3, 5, 6]


def random_boxes(seed, count):
    """x, the bottom's y, z, the sizes along those, and the angle."""
    low, high = [-4, -1, -4, 0.5, 0.5, 0.5, -4], [4, 1, 4, 5, 2, 3, 4]
    return np.random.default_rng(seed).uniform(low, high, (count, 7)).astype(np.float32)


def upright(boxes):
    return [
        (x, z, 0, length, width, 0, -angle)
        for x, z, length, width, angle in boxes[:, GROUND].tolist()
    ]


def test_ious(device):
    a, b = random_boxes(0, 30), random_boxes(1, 20)
    b[0] = a[0]
    flat = np.array([[polygon_iou.iou(p, q) for q in upright(b)] for p in upright(a)])
    np.testing.assert_allclose(on(device, ops.iou_bev, a[:, GROUND], b[:, GROUND]), flat, atol=1e-5)

    p, q = a.T[..., None], b.T[:, None]
    heights = (np.minimum(p[1], q[1]) - np.maximum(p[1] - p[4], q[1] - q[4])).clip(0)
    shared = flat / (1 + flat) * (p[3] * p[5] + q[3] * q[5]) * heights
    solid = shared / (p[3:6].prod(0) + q[3:6].prod(0) - shared)
    assert (solid > 0.05).sum() > 10
    np.testing.assert_allclose(on(device, ops.iou_3d, a, b), solid, atol=1e-5)


def test_a_box_that_is_flat_or_not_finite_overlaps_nothing(device):
    boxes = np.ones((16, 7), np.float32)
    boxes[range(7), range(7)], boxes[range(7, 14), range(7)] = np.nan, np.inf
    boxes[14, 4] = 0
    expected = np.zeros((16, 16), np.float32)
    expected[15, 15] = 1
    np.testing.assert_allclose(on(device, ops.iou_3d, boxes, boxes), expected, atol=1e-6)
    assert on(device, ops.iou_3d, boxes[:0], boxes).shape == (0, 16)


@pytest.mark.parametrize(("count", "threshold"), [(0, 0.5), (150, 0.01), (150, 0.4)])
def test_nms(device, count, threshold):
    boxes = random_boxes(2, count)
    centres, halves = boxes[:, [0, 2]], boxes[:, [3, 5]] / 2
    corners = np.hstack([centres - halves, centres + halves, boxes[:, 6:]])
    scores = np.random.default_rng(3).integers(-9, 9, count).astype(np.float32)
    expected = polygon_iou.suppress(upright(boxes), scores, threshold)
    assert_same(on(device, ops.nms, corners, scores, threshold), np.int64(expected))


@pytest.mark.parametrize(
    ("count", "boxes", "channels", "samples"),
    [(1000, 9, 2, 16), (1000, 9, 0, 300), (0, 2, 1, 3), (50, 0, 1, 3), (50, 2, 1, 0)],
)
def test_roi_pool(device, count, boxes, channels, samples):
    rng = np.random.default_rng(4)
    points = np.sort(rng.uniform(-1, 1, (2, count, 3)) * [14, 2, 4], axis=1).astype(np.float32)
    points[..., 1:] = rng.permuted(points[..., 1:], axis=1)
    points[:, 7::50, 0] = np.nan
    features = rng.standard_normal((2, count, channels), np.float32)
    regions = random_boxes(5, 2 * boxes).reshape(2, boxes, 7)
    regions[0, :1, 1], regions[1, :1, 5:] = 50, (40, 0)

    expected = np.zeros((2, boxes, samples, 3 + channels), np.float32)
    flags = np.ones((2, boxes), np.int32)
    for batch, box in np.ndindex(2, boxes):
        x, bottom, z, height, width, length, angle = regions[batch, box].tolist()
        offsets = points[batch] - [x, bottom - height / 2, z]
        turned = (offsets[:, 0] + 1j * offsets[:, 2]) * np.exp(1j * angle)
        inside = (abs(offsets) <= [10, height / 2, 10]).all(1)
        inside &= (abs(turned.real) <= length / 2) & (abs(turned.imag) <= width / 2)
        if inside.any():
            rows = np.resize(np.flatnonzero(inside), samples)
            expected[batch, box] = np.hstack([points[batch, rows], features[batch, rows]])
            flags[batch, box] = 0
    pooled = on(device, ops.roi_pool, points, regions, features, samples)
    assert_same(pooled.features, expected)
    assert_same(pooled.flags, flags)


FIVE, SEVEN, POINTS = np.ones((2, 5)), np.ones((1, 2, 7)), np.ones((1, 4, 3))


@pytest.mark.parametrize(
    ("op", "arguments", "error", "message"),
    [
        (ops.iou_3d, (FIVE, FIVE), ValueError, r"here \[any, 7\]"),
        (ops.iou_bev, (FIVE, FIVE.astype(int)), TypeError, "expected floats"),
        (ops.nms, (FIVE, np.ones(3), 0.5), ValueError, r"here \[2\]"),
        (ops.nms, (FIVE, np.array([1, np.nan]), 0.5), ValueError, "a score is NaN"),
        (ops.nms, (FIVE, np.ones(2), -1), ValueError, "threshold is -1"),
        (ops.nms, (np.ones((65537, 5)), np.ones(65537), 0.5), ValueError, "limit is 65536"),
        (ops.roi_pool, (POINTS, SEVEN, POINTS[:, :2], 1), ValueError, r"here \[1, 4, any\]"),
        (ops.roi_pool, (POINTS, SEVEN, POINTS, -1), ValueError, "samples is -1"),
    ],
)
def test_bad_arguments(device, op, arguments, error, message):
    with pytest.raises(error, match=message):
        on(device, op, *arguments)
