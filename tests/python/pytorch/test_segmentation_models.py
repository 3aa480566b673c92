"""Pointcept's networks and Sonata: their import, their results and their training."""

import contextlib
import copy
import functools
import io
import json
import operator
import pickle

import numpy as np
import pytest
import segmentation_cases as cases
import torch
from safetensors import safe_open

import pumice
import pumice.torch as pt
from pumice import models
from pumice.models._import import main


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """For a case: its config, checkpoint, upstream result and model file."""
    folder = tmp_path_factory.mktemp("imported")

    @functools.cache
    def make(case):
        *files, expected = cases.write_case(folder, case)
        path = folder / f"{case}.safetensors"
        with contextlib.redirect_stderr(io.StringIO()) as warnings:
            assert main([*(str(file) for file in files if file), "-o", str(path)]) == 0
        assert warnings.getvalue() == ""
        return *files, expected, path

    return make


def cloud_of(case):
    return pumice.PointCloud(cases.make_cloud(case))


@pytest.mark.parametrize("case", cases.CASES)
def test_a_file_gives_the_upstream_result_from_points(imported, device, case):
    *_, expected, path = imported(case)
    model = pumice.load(path, device=device, dtype="float32")
    assert list(model.class_names) == ([] if case == "sonata" else cases.NAMES)
    actual = np.asarray(model(cloud_of(case)))
    np.testing.assert_allclose(actual[:: cases.STEP], expected, rtol=0, atol=1e-3)


# Storing each layer's result in 16 bits alone costs these random networks 0.008 and 0.020.
@pytest.mark.parametrize(("case", "tolerance"), [("ptv3", 0.02), ("litept", 0.03)])
def test_float16_is_close(imported, device, case, tolerance):
    *_, expected, path = imported(case)
    actual = np.asarray(pumice.load(path, device=device, dtype="float16")(cloud_of(case)))
    assert np.linalg.norm(actual[:: cases.STEP] - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("case", ["ptv3", "litept", "sonata_linear", "spunet"])
def test_a_cloud_in_a_batch_gives_the_upstream_result(imported, torch_device, case):
    config, checkpoint, expected, _ = imported(case)
    pipeline = models.load(config, checkpoint)
    network = pickle.loads(pickle.dumps(pipeline.network)).to(torch_device)
    other = pumice.PointCloud({name: x[:500] for name, x in cases.make_cloud(case).items()})
    x, rows = pt.SparseTensor.from_points([other, cloud_of(case)], pipeline.recipe, torch_device)
    with torch.no_grad():
        actual = network(x).features[rows][500:].cpu()
    np.testing.assert_allclose(actual[:: cases.STEP], expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("autocasts", [False, True])
@pytest.mark.parametrize("case", ["ptv3", "litept", "sonata_linear", "spunet"])
def test_training_further(imported, tmp_path, torch_device, case, autocasts):
    pipeline = models.load(*imported(case)[:2])
    network = pipeline.network.to(torch_device).train()
    cloud = pumice.PointCloud({name: x[:300] for name, x in cases.make_cloud(case).items()})
    x, _ = pt.SparseTensor.from_points([cloud, cloud], pipeline.recipe, torch_device)
    labels = (x.indices[:, 1] > 25).long()
    optimizer, losses = torch.optim.Adam(network.parameters(), 3e-3), []
    for _ in range(8):
        optimizer.zero_grad()
        with torch.autocast(torch_device.type, torch.bfloat16, autocasts):
            loss = torch.nn.functional.cross_entropy(network(x).features, labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.8 * losses[0]
    assert [name for name, x in network.named_parameters() if not x.grad.any()] == []
    if not autocasts:
        before = copy.deepcopy(network.state_dict())
        pipeline.export(tmp_path / "tuned.safetensors")
        torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
        assert network.training


@pytest.mark.parametrize(
    ("drop_path", "shuffles", "is_random"), [(0, False, False), (0.5, False, True), (0, True, True)]
)
def test_only_training_is_random(drop_path, shuffles, is_random):
    network = models.Sonata(4, **cases.transformer(8), drop_path=drop_path, shuffle_orders=shuffles)
    cells = (torch.randint(0, 12, (300, 4)) * torch.tensor([0, 1, 1, 1])).unique(dim=0)
    x = pt.SparseTensor(torch.randn(len(cells), 4), cells)
    assert torch.equal(network(x).features, network(x).features) != is_random
    assert torch.equal(network.eval()(x).features, network(x).features)


def test_a_file_sorts_each_order_once_and_folds_the_position_encoding(imported):
    with safe_open(imported("ptv3")[-1], "numpy") as file:
        ops = [node["op"] for node in json.loads(file.metadata()["pumice.graph"])["nodes"]]
    blocks, pools = 10, 2
    assert ops.count("serialize") == 2 + 2 + 4
    assert ops.count("linear") == 4 * blocks + 3 * pools + 1


def changed(case, path, value):
    settings = copy.deepcopy(cases.CONFIGS[case])
    *parents, key = (int(word) if word.isdigit() else word for word in path.split("."))
    functools.reduce(operator.getitem, parents, settings)[key] = value
    return settings


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("model.type", "PPT-v1m1", "model.type is 'PPT-v1m1', which is not supported"),
        ("model.backbone.type", "OACNNs", "model.backbone.type is 'OACNNs', which is not"),
        ("model.backbone.enable_rpe", True, "model.backbone.enable_rpe is True, which is not"),
        ("model.backbone.pdnorm_bn", True, "model.backbone.pdnorm_bn is True, which is not"),
        ("model.backbone.window", 3, "the config sets model.backbone.window, which is not"),
        ("model.backbone.order", ["peano"], "the order is 'peano'"),
        ("model.backbone.stride", (2, 3), "expected powers of two"),
        ("model.backbone.stride", (2,), "expected 2 entries in `stride`"),
        ("model.backbone.enc_depths", (1, 2), "the `enc_` lists have the lengths [2, 3, 3, 3]"),
        ("model.backbone.enc_depths", (1, 2, 3), "left over (backbone.enc.enc2.block3."),
        ("model.backbone.enc_depths", (2, 2, 4), "missing (backbone.enc.enc0.block1."),
        ("model.backbone.dec_patch_size", (32, 48), "dec_patch_size is (32, 48), which is not"),
        ("model.backbone.in_channels", 6, "takes 6 channels, but the config's features are 4"),
        ("model.backbone_out_channels", 64, "is 64, but the backbone gives 32 channels"),
        ("model.use_lora", True, "the config sets model.use_lora"),
        ("data.names", ["one"], "data.names has 1 names, but the network has 5 classes"),
        ("data.val", None, "data.val is None; expected a dict"),
        ("data.val.type", "MyDataset", "data.val.type is 'MyDataset', which is not supported"),
        ("data.val.timestamp", (0, -1), "data.val.timestamp is (0, -1), which is not"),
        ("data.val.sweeps", 10, "the config sets data.val.sweeps"),
        ("data.val.transform.0", {"type": "SphereCrop"}, "transform[0].type is 'SphereCrop'"),
        ("data.val.transform.0", {"type": "RandomScale"}, "transform[0].scale is (0.95, 1.05)"),
        ("data.val.transform.0", {"type": "RandomDropColor"}, "transform[0].drop_ratio is 0.2"),
        ("data.val.transform.0", {"type": "Copy", "keys_dict": {"normal": "coord"}}, "keys_dict"),
        ("data.val.transform.0.point_cloud_range", 3, "a value of the wrong type"),
        ("data.val.transform.1.mode", "test", "transform[1].mode is 'test'"),
        ("data.val.transform.2", {"type": "GridSample"}, "a second GridSample"),
        ("data.val.transform.3.feat_keys", ["displacement"], "feat_keys is ['displacement']"),
        ("data.val.transform.3", {"type": "ToTensor"}, "has no Collect"),
    ],
)
def test_what_is_not_supported_is_named(imported, tmp_path, capsys, path, value, message):
    config = cases.write_config(tmp_path / "config.py", changed("ptv3", path, value))
    assert main([str(config), str(imported("ptv3")[1]), "-o", str(tmp_path / "model")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "model").exists()


def test_only_a_checkpoint_of_sonatas_needs_no_config(imported):
    with pytest.raises(ValueError, match="holds no config of a backbone"):
        models.load(None, imported("ptv3")[1])


def test_a_config_inherits_from_its_bases(imported, tmp_path):
    config, checkpoint, *_ = imported("spunet")
    settings = changed("spunet", "model.backbone.layers", (1, 1, 1, 1))
    (tmp_path / "bases").mkdir()
    cases.write_config(tmp_path / "bases/model.py", {"model": settings["model"]})
    cases.write_config(
        tmp_path / "bases/data.py", {"data": {"val": {"sweeps": 3}, "names": "abcde"}}
    )
    changes = {
        "_base_": ["bases/model.py", "bases/data.py"],
        "model": {"backbone": {"layers": cases.UNET["layers"]}},
        "data": {"val": {"_delete_": True, **settings["data"]["val"]}},
    }
    child = cases.write_config(tmp_path / "child.py", changes)
    child.write_bytes(b"\xef\xbb\xbf" + child.read_bytes().replace(b"\n", b"\r\n"))
    pipeline = models.load(child, checkpoint)
    assert pipeline.classes == list("abcde")
    assert pipeline.recipe == models.load(config, checkpoint).recipe


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("_base_ = 'config.py'", "is its own base"),
        ("_base_ = ['absent.py']", "names the base config .*absent.py', which does not exist"),
        ("model = dict(", "raised SyntaxError"),
        ("import absent_package", "raised ModuleNotFoundError"),
        ("epoch = 3", "the config has no model"),
    ],
)
def test_a_broken_config(imported, tmp_path, text, message):
    (tmp_path / "config.py").write_text(text)
    with pytest.raises(ValueError, match=message):
        models.load(tmp_path / "config.py", imported("spunet")[1])


def test_class_names_that_a_config_imports_from_pointcept(imported, tmp_path):
    config, checkpoint, *_ = imported("spunet")
    for folder in "configs", "pointcept/datasets":
        (tmp_path / folder).mkdir(parents=True)
    path = tmp_path / "configs/config.py"
    text = "from pointcept.datasets.labels import LABELS\n{}data['names'] = LABELS\n"
    path.write_text(text.format(config.read_text()))
    with pytest.warns(UserWarning, match="numbered.*pointcept.datasets.labels.LABELS"):
        assert models.load(path, checkpoint).classes[4] == "class 4"
    (tmp_path / "pointcept/__init__.py").write_text("import flash_attn")
    (tmp_path / "pointcept/datasets/labels.py").write_text("LABELS = tuple('vwxyz')")
    assert models.load(path, checkpoint).classes == list("vwxyz")
