"""Exporting models as projects write them: with dicts, several arguments and their voxelizer."""

import numpy as np
import pytest
import torch
from test_export import Lambda, check_export, cloud, with_statistics
from torch import nn

import pumice
import pumice.spconv.pytorch as spconv
import pumice.torch as pt
from pumice.spconv.pytorch.utils import PointToVoxel

SIZE, RANGE, EXTENT = [0.2, 0.25, 0.5], [-3, -4, -1, 3, 4, 1], [5, 32, 30]
OPTIONS = {"axes": "zyx", "range": RANGE, "margin": [0, 0, 1], "arithmetic": "float32"}


def recipe(**changes):
    return pumice.Recipe(SIZE, ["position", "intensity"], **OPTIONS | {"max_points": 2} | changes)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def scan():
    return torch.randn(2000, 4) * torch.tensor([1.5, 2, 0.5, 0.1])


def batch_of(points):
    lists, cells, counts = PointToVoxel(SIZE, RANGE, 4, 10_000, 2)(points)
    indices = nn.functional.pad(cells, (1, 0)).float()
    return {"features": lists.sum(1) / counts[:, None], "cells": indices, "batch_size": 1}


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = spconv.SparseSequential(spconv.SubMConv3d(4, 8, 3), nn.BatchNorm1d(8))
        self.down = spconv.SparseConv3d(8, 8, 3, 2, 1)

    def stages(self, features, cells, batch_size):
        fine = self.stem(spconv.SparseConvTensor(features, cells.int(), EXTENT, batch_size))
        return fine, self.down(fine)


class FillsItsDict(Backbone):
    def forward(self, batch):
        fine, coarse = self.stages(batch["features"], batch["cells"], batch["batch_size"])
        batch.update({"grid": coarse.dense(), "stride": 2, "scales": {"fine": fine}})
        return batch


class TakesThree(Backbone):
    def forward(self, features, cells, batch_size):
        return self.stages(features, cells, batch_size)[1].dense()


def assert_close(output, expected):
    np.testing.assert_allclose(output.values.numpy(), expected.detach(), rtol=1e-4, atol=2e-5)


def test_a_model_that_fills_a_dict_runs_from_raw_points(path, device):
    model, points = with_statistics(FillsItsDict()), scan()
    example = batch_of(points)
    pt.export(model, example, path, recipe=recipe(), points=points)
    assert list(example) == ["features", "cells", "batch_size"]
    loaded = pumice.load(path, device)
    assert loaded.output_names == ["grid", "scales.fine"]
    assert loaded.output_kinds == ["dense", "points"]
    other = scan()
    assert_close(loaded.outputs(other)["grid"], model.eval()(batch_of(other))["grid"])


def test_a_model_with_several_arguments(path, device):
    model, other = with_statistics(TakesThree()), scan()
    pt.export(model, tuple(batch_of(scan()).values()), path, recipe=recipe())
    output = pumice.load(path, device).outputs(other)["output"]
    assert_close(output, model.eval()(*batch_of(other).values()))


def test_outputs_are_chosen_by_name(path):
    pt.export(FillsItsDict(), batch_of(scan()), path, outputs=["scales.fine"])
    assert pumice.load(path).output_names == ["scales.fine"]
    with pytest.raises(ValueError, match=r"returns no 'fine', but only .*'scales\.fine'"):
        pt.export(FillsItsDict(), batch_of(scan()), path, outputs=["fine"])


def test_an_output_that_the_file_cannot_hold_gets_a_warning(path):
    class ReturnsCells(Backbone):
        def forward(self, batch):
            coarse = self.stages(*batch.values())[1]
            return {"coarse": coarse, "centres": coarse.indices * 0.5}

    with pytest.warns(UserWarning, match=r"lacks the outputs \['centres'\]"):
        pt.export(ReturnsCells(), batch_of(scan()), path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_points": None}, "channel 0 differs"),
        ({"rounding": "nearest"}, "voxels of `points`, and the example has"),
        ({"margin": None}, r"extent \(4, 32, 30\), but the example's is \(5, 32, 30\)"),
        ({"axes": "xyz"}, "check its axes"),
    ],
)
def test_a_recipe_that_is_not_the_examples_is_refused(path, changes, message):
    points = scan()
    with pytest.raises(pt.ExportError, match=message):
        pt.export(FillsItsDict(), batch_of(points), path, recipe=recipe(**changes), points=points)
    assert not path.exists()


def test_the_example_can_come_from_the_recipe(path, device):
    model = pt.Sequential(pt.SubmanifoldConv(4, 3))
    pt.export(model, None, path, recipe=recipe(), points=scan())
    points = scan()
    x, rows = pt.SparseTensor.from_points(points, recipe())
    expected = model(x).features[rows].masked_fill(rows[:, None] < 0, torch.nan)
    assert_close(pumice.load(path, device).outputs(points)["output"], expected)


def test_clouds_become_a_batch(torch_device):
    shifted = pumice.Recipe(0.5, ["position"], shift=True, margin=3)
    clouds = [scan()[:, :3].to(torch_device) * factor for factor in (1, 2)]
    x, rows = pt.SparseTensor.from_points(clouds, shifted)
    cells = [torch.floor(points / 0.5) for points in clouds]
    cells = [nn.functional.pad(c - c.amin(0), (1, 0), value=i) for i, c in enumerate(cells)]
    assert torch.equal(x.indices[rows], torch.cat(cells).int())
    assert list(x.extent) == (x.indices.amax(0)[1:] + 3).tolist()
    assert x.batch_size == 2


def test_chunks_sums_of_groups_and_cast_constants(path, device):
    constant = torch.rand(12, dtype=torch.float64)

    def function(x, conv):
        f = conv(x).features
        first, second, third = f.chunk(3, dim=1)
        return {
            "chunks": first * second - third,
            "split": torch.cat(f.split([5, 7], 1)[::-1], 1),
            "within": f.view(len(f), 4, -1).sum(2),
            "across": f.unflatten(1, (4, 3)).mean(1),
            "all": f.sum(-1, keepdim=True),
            "cast": f * constant.to(f) + constant.type_as(f) - constant.to(f.device, f.dtype) / 2,
        }

    check_export(Lambda(function, pt.SubmanifoldConv(4, 12)), path, device)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda f: f.chunk(2)[0], "only its form along the channels"),
        (lambda f: f.sum(0), "only its form along the channels"),
        (lambda f: f.view(-1, 2, 2).relu(), "can only be summed or averaged"),
        (lambda f: f.view(-1, 2, 2), "can only be summed or averaged"),
    ],
)
def test_other_uses_of_chunks_and_groups_are_named(path, function, message):
    with pytest.raises(pt.ExportError, match=message):
        pt.export(Lambda(lambda x: function(x.features)), cloud(), path)


def test_bad_arguments(path):
    model = pt.Sequential(pt.SubmanifoldConv(4, 3))
    with pytest.raises(ValueError, match="a recipe has its own"):
        pt.export(model, cloud(), path, recipe=recipe(), voxel_size=1)
    with pytest.raises(ValueError, match="it needs the `recipe`"):
        pt.export(model, cloud(), path, points=scan())
    with pytest.raises(ValueError, match="gives 3 channels on 3 axes, but the example has 4"):
        pt.export(model, cloud(), path, recipe=pumice.Recipe(1, ["offset"]))
    with pytest.raises(ValueError, match="2 sparse tensors"):
        pt.export(model, (cloud(), cloud()), path)
    with pytest.raises(pt.ExportError, match="none of Pumice's layers"):
        pt.export(nn.Linear(4, 3), (scan(),), path)
