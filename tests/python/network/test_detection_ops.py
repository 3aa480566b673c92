"""The ops that give boxes, on logits that the tests choose, against NumPy."""

import math

import numpy as np
import pytest
from model_files import Network

import polygon_iou
import pumice

EXTENT = 1, 9, 11
PLACE = {"origin": [-3, 2], "step": [0.75, 0.5]}
ANCHORS = [
    {
        "size": [3, 1.5, 1.4],
        "z": -1,
        "yaw": 0,
        "scores": 0,
        "box": [*range(4, 11)],
        "direction": 18,
    },
    {"size": [1, 0.5, 2], "z": 0.5, "yaw": 1.5, "scores": 2, "box": [*range(17, 10, -1)]},
]
HEADS = [
    {"classes": [2, 0], "scores": 0, "box": [*range(3, 13)], "iou": 19, "iou_weights": [0.5, 0]},
    {"classes": [1], "scores": 2, "box": [*range(9, 19)]},
]
CHANNELS = 20


def network(op, **attributes):
    net = Network(channels=CHANNELS)
    net.metadata = {"version": 1, "voxel_input": {"dims": 3, "channels": CHANNELS}}
    x = net.node("birds_eye_view", "input", depth=1) if op == "anchor_boxes" else "input"
    net.node(op, x, **attributes)
    return net


def anchor_attributes(groups=([0, 1],), threshold=0.3):
    return {
        "anchors": [{**anchor, **PLACE, "classes": [0, 1]} for anchor in ANCHORS],
        "groups": [{"classes": own, "iou": 0.2, "candidates": 50, "boxes": 20} for own in groups],
        "threshold": threshold,
        "direction_offset": 0.7,
        "direction_limit_offset": 0.25,
    }


def centre_attributes(groups=([2, 0], [1])):
    return {
        "heads": [{**head, **PLACE} for head in HEADS],
        "groups": [{"classes": own, "iou": 0.1, "candidates": 25, "boxes": 15} for own in groups],
        "threshold": 0.4,
        "top_k": 40,
        "range": [-2, 0, -0.5, 9, 6, 5],
    }


def logits_on_cells(seed, batches=2, share=1):
    """Multiples of 1/8, which every precision holds, and among which many scores tie."""
    random = np.random.default_rng(seed)
    cells = np.argwhere(random.random((batches, *EXTENT)) < share)
    return cells, (np.round(random.normal(0, 4, (len(cells), CHANNELS))) / 8).astype(np.float32)


def run(net, cells, logits, device="cpu", dtype="float32", **options):
    model = pumice.load(net.to_bytes(), device, dtype)
    (output,) = model.run_voxels(cells, logits, extent=EXTENT, **options).values()
    return output.values.to("cpu").numpy()


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def best(rows, count):
    return sorted(rows, key=lambda row: -row[8])[:count]


def suppressed(rows, group):
    rows = best(rows, group["candidates"])
    kept = polygon_iou.suppress([row[1:8] for row in rows], [row[8] for row in rows], group["iou"])
    return [rows[i] for i in kept[: group["boxes"]]]


def decode_anchor(cell, t, anchor, label):
    x, y, z, *sizes, yaw = t[anchor["box"]]
    diagonal = math.hypot(*anchor["size"][:2])
    xy = np.array([x, y]) * diagonal + cell[[3, 2]] * PLACE["step"] + PLACE["origin"]
    yaw += anchor["yaw"]
    if "direction" in anchor:
        faces_back = t[anchor["direction"] + 1] > t[anchor["direction"]]
        yaw = (yaw - 0.7 + math.pi / 4) % math.pi - math.pi / 4 + 0.7 + math.pi * faces_back
    box = *xy, z * anchor["size"][2] + anchor["z"], *np.exp(sizes) * anchor["size"], yaw
    return [cell[0], *box, sigmoid(t[anchor["scores"] + label]), label]


def expected_anchor_boxes(attributes, cells, logits):
    boxes = []
    for batch in np.unique(cells[:, 0]):
        for group in attributes["groups"]:
            rows = [
                best([decode_anchor(cell, t, anchor, label) for label in group["classes"]], 1)[0]
                for cell, t in zip(cells, logits.astype(float), strict=True)
                for anchor in ANCHORS
                if cell[0] == batch
            ]
            boxes += suppressed([row for row in rows if row[8] >= attributes["threshold"]], group)
    return boxes


def decode_centre(cell, t, head, position):
    """Its last column is the final score."""
    x, y, z, *sizes, cos, sin, vx, vy = t[head["box"]]
    xy = (cell[[3, 2]] + [x, y]) * PLACE["step"] + PLACE["origin"]
    final = score = sigmoid(t[head["scores"] + position])
    if "iou" in head:
        weight = head["iou_weights"][position]
        final = score ** (1 - weight) * np.clip((t[head["iou"]] + 1) / 2, 0, 1) ** weight
    label = head["classes"][position]
    return [cell[0], *xy, z, *np.exp(sizes), math.atan2(sin, cos), score, label, vx, vy, final]


def expected_centre_boxes(attributes, cells, logits):
    boxes, (low, high) = [], np.reshape(attributes["range"], (2, 3))
    for batch in np.unique(cells[:, 0]):
        rows = []
        for head in HEADS:
            own = [
                decode_centre(cell, t, head, position)
                for cell, t in zip(cells, logits.astype(float), strict=True)
                for position in range(len(head["classes"]))
                if cell[0] == batch
            ]
            rows += [
                [*row[:8], row[12], *row[9:12]]
                for row in best(own, attributes["top_k"])
                if row[8] > attributes["threshold"] and all((low <= row[1:4]) & (row[1:4] <= high))
            ]
        for group in attributes["groups"]:
            boxes += suppressed([row for row in rows if row[9] in group["classes"]], group)
    return boxes


@pytest.mark.parametrize(
    ("groups", "threshold", "dtype"),
    [([[0, 1]], 0.3, "float32"), ([[1], [0]], 0.7, "float16"), ([[1], [0]], 0, "bfloat16")],
)
def test_anchors(device, groups, threshold, dtype):
    attributes, (cells, logits) = anchor_attributes(groups, threshold), logits_on_cells(0, 3)
    actual = run(network("anchor_boxes", **attributes), cells, logits, device, dtype)
    assert len(actual) > 30
    np.testing.assert_allclose(actual, expected_anchor_boxes(attributes, cells, logits), atol=1e-5)


@pytest.mark.parametrize(("groups", "share"), [([[2, 0], [1]], 0.8), ([[0], [1], [2]], 0.15)])
def test_centres_on_voxels_in_any_order(device, groups, share):
    attributes, (cells, logits) = centre_attributes(groups), logits_on_cells(1, 3, share)
    cells = np.random.default_rng(0).permutation(cells)
    actual = run(network("center_boxes", **attributes), cells, logits, device)
    assert len(actual) > 30
    np.testing.assert_allclose(actual, expected_centre_boxes(attributes, cells, logits), atol=1e-5)


def test_an_anchor_passes_at_the_threshold_and_a_centre_above_it(device):
    cells, logits = np.zeros((1, 4), int), np.zeros((1, CHANNELS), np.float32)
    anchors = network("anchor_boxes", **anchor_attributes(threshold=0.5), raw_scores=True)
    assert set(run(anchors, cells, logits, device)[:, 8]) == {0}
    everywhere = centre_attributes() | {"range": [-9] * 3 + [9] * 3}
    for threshold, count in (0.5, 0), (0.49, 2):
        centres = network("center_boxes", **everywhere | {"threshold": threshold})
        assert run(centres, cells, logits, device).shape == (count, 12)


@pytest.mark.parametrize("batches", [0, 2])
def test_no_voxels(device, batches):
    cells, logits = logits_on_cells(0, share=0)
    anchors = network("anchor_boxes", **anchor_attributes(threshold=0.6))
    assert run(anchors, cells, logits, device, batches=batches).shape == (0, 10)
    centres = network("center_boxes", **centre_attributes())
    assert run(centres, cells, logits, device, batches=batches).shape == (0, 12)


@pytest.mark.parametrize("column", [0, 1, 4])
@pytest.mark.parametrize("op", ["anchor_boxes", "center_boxes"])
def test_nan_is_an_error_and_not_a_lost_box(device, op, column):
    net = network(op, **(anchor_attributes() if op == "anchor_boxes" else centre_attributes()))
    cells, logits = logits_on_cells(0)
    logits[5, :2], logits[5, column] = 9, np.nan
    with pytest.raises(ValueError, match="a score or a box is NaN"):
        run(net, cells, logits, device)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("anchors", {"box": [0] * 6}, "6 columns; expected 7 to 10"),
        ("anchors", {"box": [0] * 8}, "7 columns, but the first had 8"),
        ("anchors", {"box": [20] * 7}, "expected an integer from 0 to 19"),
        ("anchors", {"scores": 19}, "expected an integer from 0 to 18"),
        ("anchors", {"direction": 19}, "expected an integer from 0 to 18"),
        ("anchors", {"classes": [5]}, "class 5 is in no group"),
        ("anchors", {"size": [1, 1]}, "not a list of 3"),
        ("anchors", {"margin": 1}, "entry 1 of 'anchors': unknown attribute 'margin'"),
        ("heads", {"iou": 20}, "expected an integer from 0 to 19"),
        ("heads", {"iou_weights": [1]}, "not a list of 2"),
        ("heads", {"classes": [1, 0]}, "classes of two heads"),
        ("groups", {"classes": [0, 1, 2]}, "class 1 is in two groups"),
        ("groups", {"candidates": 1 << 20}, "expected an integer from 1 to 65536"),
        ("groups", {"iou": -1}, "expected a number from 0 to 1"),
    ],
)
def test_bad_attributes(key, change, message):
    attributes = anchor_attributes() if key == "anchors" else centre_attributes()
    attributes[key][0] |= change
    net = network("anchor_boxes" if key == "anchors" else "center_boxes", **attributes)
    with pytest.raises(OSError, match=message):
        pumice.load(net.to_bytes())


@pytest.mark.parametrize("extent", [(), (4, 12, 12)])
def test_join_scales(device, extent):
    net = Network(channels=11)
    net.metadata = {"version": 1, "voxel_input": {"dims": 3, "channels": 11}}
    coarse = net.node("max_pool", "input", size=2, stride=2)
    joined = net.node("join_scales", "input", coarse, scales=[1, 2])
    random = np.random.default_rng(0)
    cells = np.argwhere(random.random((2, 4, 12, 12)) < 0.1) - ([0] * 4 if extent else [0, 2, 6, 6])
    features = random.normal(size=(len(cells), 11)).astype(np.float32)
    outputs = pumice.load(net.to_bytes(coarse, joined), device).run_voxels(
        cells, features, extent=extent
    )
    pooled, (actual, actual_cells) = ([x.to("cpu").numpy() for x in y] for y in outputs.values())
    flat = np.vstack([cells * [1, 0, 1, 1], pooled[1] * [1, 0, 2, 2]])
    expected_cells, rows = np.unique(flat, axis=0, return_inverse=True)
    expected = np.zeros((len(expected_cells), 11))
    np.add.at(expected, rows, np.vstack([features, pooled[0]]))
    np.testing.assert_array_equal(actual_cells, expected_cells)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
