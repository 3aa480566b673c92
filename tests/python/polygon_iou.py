"""Rotated IoU by clipping polygons in float64, and greedy suppression on top of it."""

import math


def corners(box):
    x, y, _, length, width, _, yaw = map(float, box)
    turn = complex(math.cos(yaw), math.sin(yaw))
    signs = (1, 1), (-1, 1), (-1, -1), (1, -1)
    return [complex(x, y) + turn * complex(a * length, b * width) / 2 for a, b in signs]


def edges(polygon):
    return zip(polygon, polygon[1:] + polygon[:1], strict=True)


def cross(a, b):
    return (a.conjugate() * b).imag


def iou(first, second):
    if math.dist(first[:2], second[:2]) > (sum(first[3:5]) + sum(second[3:5])) / 2:
        return 0.0
    polygon = corners(first)
    for start, end in edges(corners(second)):
        clipped = []
        for a, b in edges(polygon):
            side_a, side_b = cross(end - start, a - start), cross(end - start, b - start)
            if side_a >= 0:
                clipped.append(a)
            if (side_a >= 0) != (side_b >= 0):
                clipped.append(a + (b - a) * side_a / (side_a - side_b))
        polygon = clipped
    shared = abs(sum(cross(a - polygon[0], b - polygon[0]) for a, b in edges(polygon))) / 2
    return shared / (first[3] * first[4] + second[3] * second[4] - shared)


def suppress(boxes, scores, threshold):
    """Of equal scores, the earlier wins."""
    kept = []
    for i in sorted(range(len(scores)), key=lambda i: -scores[i]):
        if all(iou(boxes[i], boxes[j]) <= threshold for j in kept):
            kept.append(i)
    return kept
