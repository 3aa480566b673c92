"""Writes a network as a model file, and reads one back to tune it."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

import pumice.torch as pt
from pumice._core import training
from pumice._core.model import Model as ModelFile
from pumice._training.batches import VoxelSize, on_device, voxelize
from pumice._training.classes import Classes
from pumice._training.network import FEATURES, FLATNESS, make_network
from pumice._training.samples import Group
from pumice.recipe import Recipe

_DTYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
_EXAMPLE_POINTS = 3000


@dataclass(frozen=True)
class Classifier:
    """A network, and what its model file says besides. `voxel` is a voxel's side in metres."""

    network: pt.Sequential
    classes: Classes
    voxel: float

    @property
    def voxel_size(self) -> VoxelSize:
        return self.voxel, self.voxel, self.voxel / FLATNESS

    def save(self, path: Path, example: Group) -> None:
        """Replaces `path` whole or not at all, once the file has been checked on the example."""
        order = (
            abs(example.positions - example.positions[0]).max(axis=1).argsort()[:_EXAMPLE_POINTS]
        )
        small = Group(example.positions[order], example.labels[order], example.clouds[order], 1)
        device = next(self.network.parameters()).device
        x, _, _ = voxelize([on_device(small, device)], self.voxel_size, 0)
        pt.export(
            self.network,
            x,
            path,
            recipe=Recipe(self.voxel_size, FEATURES),
            classes=self.classes.codes,
            dtype=torch.float16,
        )

    def network_for(self, classes: Classes) -> pt.Sequential:
        """A new class starts from the old one that has its first code, if any does."""
        old = self.network[-1]
        assert isinstance(old, nn.Linear)
        head = nn.Linear(old.in_features, len(classes))
        with torch.no_grad():
            for index, codes in enumerate(classes.codes.values()):
                for source, own in enumerate(self.classes.codes.values()):
                    if codes[0] in own:
                        head.weight[index], head.bias[index] = old.weight[source], old.bias[source]
        return pt.Sequential(*list(self.network)[:-1], head)


def _tensors(contents: bytes) -> dict[str, Tensor]:
    """By the names that the network has for them. The file has been checked."""
    start = 8 + int.from_bytes(contents[:8], "little")
    entries, tensors = json.loads(contents[8:start]), {}
    entries.pop("__metadata__")
    for name, entry in entries.items():
        first, end = (start + offset for offset in entry["data_offsets"])
        values = torch.frombuffer(bytearray(contents[first:end]), dtype=_DTYPES[entry["dtype"]])
        module, _, op_and_role = name.partition("/")
        op, _, role = op_and_role.partition(".")
        values = values.reshape(entry["shape"])
        tensors[f"{module}.{role}"] = values.T if op == "linear" and role == "weight" else values
    return tensors


def load_classifier(model: str) -> Classifier:
    file = ModelFile.load(model)
    network, tensors = make_network(max(len(file.class_names), 1)), _tensors(file.to_bytes())
    state = {k: v for k, v in network.state_dict().items() if "num_batches_tracked" not in k}
    codes = training.class_codes(file)
    shapes = [{name: values.shape for name, values in each.items()} for each in (state, tensors)]
    if shapes[0] != shapes[1] or not codes or not all(codes):
        raise ValueError(
            f"cannot tune '{model}', whose network is not the one that this command trains; "
            "expected 'aerial' or a model that 'pumice train' made"
        )
    network.load_state_dict(tensors, strict=False)
    classes = Classes(dict(zip(file.class_names, codes, strict=True)))
    return Classifier(network, classes, file.voxel_size)
