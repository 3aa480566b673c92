"""OpenPCDet's detectors: their import, their boxes, their training and their files."""

import csv
import functools
import json
import operator

import detector_cases as cases
import numpy as np
import pytest
import torch

import pumice
import pumice.torch as pt
from c_programs import build, run_frames
from command import refuse, report
from pumice import models
from pumice.models._import import main

CPU = ["--device", "cpu"]


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """For a case: its config, checkpoint and model file."""
    folder = tmp_path_factory.mktemp("imported")

    @functools.cache
    def make(case):
        config, checkpoint = cases.write_config(folder, case), folder / f"{case}.pth"
        torch.save({"model_state": cases.state_dict(case), "epoch": 80}, checkpoint)
        path = folder / f"{case}.safetensors"
        assert main([str(config), str(checkpoint), "-o", str(path)]) == 0
        return config, checkpoint, path

    return make


def assert_upstream_boxes(table, case):
    """Within a millimetre, and in any order. The batch is left out."""
    expected = cases.stored(case)["boxes"][:, 1:]
    distances = abs(np.asarray(table)[:, None, 1:] - expected).max(axis=2)
    assert sorted(distances.argmin(axis=1)) == list(range(len(expected)))
    assert distances.min(axis=1).max() < 1e-3


@pytest.mark.parametrize("case", cases.MODELS)
def test_a_file_gives_the_upstream_boxes_from_points(imported, device, case):
    model = pumice.load(imported(case)[2], device=device)
    with pytest.warns(UserWarning, match="more voxels than the model takes"):
        boxes, again = (model.detect(cases.scan(case)) for _ in range(2))
    assert boxes.class_names == cases.CLASSES
    assert_upstream_boxes(boxes.table, case)
    assert boxes.table.tobytes() == again.table.tobytes()
    nothing, outside = (
        model.detect(x).table for x in (cases.scan(case)[:0], cases.scan(case) + 99)
    )
    np.testing.assert_array_equal(nothing, outside)


def test_live_frames_give_the_same_boxes_and_each_runner_warns_once(imported, device, tmp_path):
    program = build("tests/interop/packed_frames.c", "c99", tmp_path)
    model, points = imported("centerpoint")[2], cases.scan("centerpoint")
    lines, found = run_frames(program, model, device, points, tmp_path)
    with pytest.warns(UserWarning, match="more voxels"):
        expected = pumice.load(model, device=device).detect(points).table
    assert len(expected) > 0
    assert np.frombuffer(found, "f4").reshape(-1, 12)[:, :8].tolist() == expected[:, 1:9].tolist()
    assert np.frombuffer(found, "i4")[8::12].tolist() == expected[:, 9].tolist()
    assert sum(line.startswith("warning: the frame has more voxels") for line in lines) == 2


@pytest.mark.parametrize("case", cases.MODELS)
def test_a_cloud_in_a_batch_gives_the_upstream_logits_and_boxes(imported, torch_device, case):
    pipeline = models.load(*imported(case)[:2])
    network, logits = pipeline.network.to(torch_device), {}
    clouds = [cases.scan(case, seed=1)[:900], cases.scan(case)]
    x, _ = pt.SparseTensor.from_points(clouds, pipeline.recipe, torch_device)
    with torch.no_grad(), torch.backends.cudnn.flags(allow_tf32=False):
        outputs = network(x)
    for index, head in enumerate(outputs):
        for name, values in head.items():
            if isinstance(values, pt.SparseTensor):
                logits[index, name] = values.features[values.indices[:, 0] == 1]
            else:
                logits[index, name] = values[1].flatten(1).T
    found = torch.cat(list(logits.values()), 1).cpu().numpy()
    expected = np.hstack([x for key, x in cases.stored(case).items() if key.startswith("logits")])
    np.testing.assert_allclose(np.sort(cases.sample(found)), np.sort(expected), rtol=0, atol=1e-3)
    boxes = network.decode(outputs).cpu()
    assert_upstream_boxes(boxes[boxes[:, 0] == 1], case)


@pytest.mark.parametrize("case", ["second", "centerpoint", "voxelnext"])
def test_every_parameter_can_be_trained(imported, torch_device, case):
    pipeline = models.load(*imported(case)[:2])
    network = pipeline.network.to(torch_device).train()
    x, _ = pt.SparseTensor.from_points(cases.scan(case)[:800], pipeline.recipe, torch_device)
    optimizer, losses = torch.optim.Adam(network.parameters(), 1e-3), []
    for _ in range(4):
        optimizer.zero_grad()
        parts = [getattr(y, "features", y) for head in network(x) for y in head.values()]
        loss = sum(part.square().mean() for part in parts)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    assert [name for name, x in network.named_parameters() if x.grad is None] == []


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [(models.SECOND, 5_325_576), (models.CenterPoint, 8_941_590), (models.VoxelNeXt, 7_981_398)],
)
def test_the_defaults_have_the_upstream_size(kind, parameters):
    assert sum(parameter.numel() for parameter in kind().parameters()) == parameters


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("MODEL.NAME", "PVRCNN", "MODEL.NAME is PVRCNN, which is not supported"),
        ("MODEL.VFE.NAME", "PillarVFE", "MODEL.VFE.NAME is PillarVFE, which is not"),
        ("MODEL.ROI_HEAD", {"NAME": "SECONDHead"}, "MODEL.ROI_HEAD is not supported"),
        ("MODEL.MAP_TO_BEV.NUM_BEV_FEATURES", 128, "is 128, but the range and the voxel size"),
        ("MODEL.BACKBONE_2D.LAYER_NUMS", [1, 1], "left over (backbone_2d.blocks.1."),
        ("MODEL.BACKBONE_2D.LAYER_NUMS", [2, 2], "missing (backbone_2d.blocks.0."),
        ("MODEL.BACKBONE_2D.NUM_FILTERS", [24, "32"], "NUM_FILTERS[1] is '32'; expected an int"),
        ("MODEL.POST_PROCESSING.NMS_CONFIG.NMS_TYPE", "circle_nms", "circle_nms, which is not"),
        ("DATA_CONFIG.DATA_PROCESSOR", [{"NAME": "sample_points"}], "sample_points, which is not"),
        ("DATA_CONFIG._BASE_CONFIG_", "cfgs/absent.yaml", "cannot find its base config"),
        ("CLASS_NAMES", None, "CLASS_NAMES is missing"),
    ],
)
def test_what_is_not_supported_is_named(imported, tmp_path, capsys, path, value, message):
    *parents, key = path.split(".")

    def change(config):
        functools.reduce(operator.getitem, parents, config)[key] = value

    config, checkpoint = cases.write_config(tmp_path, "second", change), imported("second")[1]
    assert main([str(config), str(checkpoint), "-o", str(tmp_path / "model")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_an_editor_on_windows_saves_it(imported, tmp_path, encoding):
    config = cases.write_config(tmp_path, "second")
    config.write_text("# Größe\n" + config.read_text(), encoding, newline="\r\n")
    checkpoint = imported("second")[1]
    assert models.load(config, checkpoint).recipe == models.load(*imported("second")[:2]).recipe


@pytest.fixture
def detector(imported, tmp_path, monkeypatch):
    """A model file, in a folder that has `in/scan.bin`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    cases.scan("centerpoint").tofile("in/scan.bin")
    return imported("centerpoint")[2]


def read_table(path):
    with open(path, newline="") as file:
        rows = json.load(file) if path.endswith("json") else list(csv.DictReader(file))
    for row in rows:
        row["class"] = cases.CLASSES.index(row["class"])
    return np.float32([[0, *row.values()] for row in rows])


@pytest.mark.parametrize(
    ("words", "path"),
    [
        ("in/scan.bin -o boxes.csv", "boxes.csv"),
        ("in/scan.bin -o boxes.json", "boxes.json"),
        ("in/scan.bin -o boxes.npz", "boxes.npz"),
        ("in -o out", "out/scan.csv"),
        ("in -o out --format json", "out/scan.json"),
    ],
)
def test_the_command_writes_the_boxes(detector, words, path):
    found = report("run", detector, *words.split(), *CPU)
    table = np.load(path)["boxes"] if path.endswith("npz") else read_table(path)
    assert_upstream_boxes(table, "centerpoint")
    assert found["boxes"] == len(table)
    assert found["box_counts"] == np.bincount(table[:, 9].astype(int), minlength=3).tolist()
    points = cases.scan("centerpoint")[:, :3]
    is_inside = ((points >= [0, -6.4, -3]) & (points < [16, 6.4, 1])).all(axis=1)
    assert found["outside_points"] == np.sum(~is_inside)
    assert f"so {found['capped_points']} point(s) in the last" in " ".join(found["warnings"])


def test_a_folder_of_boxes_is_resumed(detector):
    counts = [report("run", detector, "in", "-o", "in/out", "--resume", *CPU) for _ in range(2)]
    assert [found["files_written"] for found in counts] == [1, 0]


def test_the_picture_outlines_each_class(detector):
    image = pytest.importorskip("PIL.Image")
    found = report("run", detector, "in/scan.bin", "-o", "a.csv", "--png", "a.png", *CPU)
    pixels = np.asarray(image.open("a.png"))[:-60]
    colors = [0xD9, 0x48, 0x3B], [0x3D, 0x85, 0xDD], [0xE8, 0xC5, 0x20]
    for color, boxes in zip(colors, found["box_counts"], strict=True):
        assert ((pixels == color).all(axis=2).sum() > 50) == (boxes > 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in/scan.bin -o a.ply", "the model finds boxes; use .csv or .json"),
        ("in -o out --format laz", "the model finds boxes; use .csv or .json"),
        ("in/scan.bin -o a.csv --max-memory 1GB", "a memory limit needs an output with a value"),
        ("in/scan.bin -o a.csv --confidence", "an option for classes needs"),
        ("in -o out --margins", "margins need outputs with a value for each point"),
        ("scan.csv -o scan.csv", "would hold boxes and no points"),
    ],
)
def test_what_boxes_cannot_do_is_refused(detector, tmp_path, words, message):
    pumice.write_cloud("scan.csv", cases.scan("centerpoint"))
    assert message in refuse("run", detector, *words.split(), *CPU)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "scan.csv"]


def test_the_other_commands_know_a_detector(detector):
    found = report("info", detector)
    assert (found["output_kinds"], found["classes"]) == (["boxes"], cases.CLASSES)
    timed = report("bench", detector, "in/scan.bin", "--runs", 1, "--warmup", 0, *CPU)
    assert timed["voxels"] == 2000
    assert timed["from_points_median_ms"] > 0
    assert "finds boxes" in refuse("evaluate", detector, "in/scan.bin", *CPU)
