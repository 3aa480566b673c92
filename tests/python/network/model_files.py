"""Writes model files from the format's description, without Pumice."""

import json

import numpy as np

OFFSET_AND_INTENSITY = [{"kind": "offset"}, {"kind": "intensity"}]


def pack(header, data):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def unpack(contents):
    end = 8 + int.from_bytes(contents[:8], "little")
    return json.loads(contents[8:end]), contents[end:]


class Network:
    """Each method adds a node with seeded weights, and returns its name."""

    def __init__(self, seed=0, channels=4, features=OFFSET_AND_INTENSITY):
        self.random = np.random.default_rng(seed)
        self.nodes, self.tensors, self.channels = [], {}, {"input": channels}
        self.metadata = {"version": 1, "voxel_size": 0.25, "features": features}

    def node(self, op, *inputs, channels=None, tensors=None, **attributes):
        name = f"{op}{len(self.nodes)}"
        self.nodes.append({"name": name, "op": op, "inputs": list(inputs), **attributes})
        self.channels[name] = channels or self.channels[inputs[0]]
        for role, values in (tensors or {}).items():
            self.tensors[f"{name}.{role}"] = np.asarray(values, np.float32)
        return name

    def layer(self, op, x, channels, size=(3, 3, 3), bias=True, **attributes):
        inputs = self.channels[x] // attributes.get("groups", 1)
        scale = (inputs * np.prod(size) ** 0.5) ** -0.5
        tensors = {"weight": self.random.normal(0, scale, (*size, inputs, channels))}
        if bias:
            tensors["bias"] = self.random.normal(0, 0.3, channels)
        return self.node(op, x, channels=channels, tensors=tensors, **attributes)

    def conv(self, x, channels, **options):
        return self.layer("submanifold_conv", x, channels, **options)

    def linear(self, x, channels):
        return self.layer("linear", x, channels, size=())

    def batch_norm(self, x):
        values = self.random.uniform(0.5, 1.5, (4, self.channels[x])) - [[0], [1], [1], [0]]
        roles = ["weight", "bias", "running_mean", "running_var"]
        return self.node("batch_norm", x, tensors=dict(zip(roles, values, strict=True)))

    def concatenate(self, *inputs):
        return self.node("concatenate", *inputs, channels=sum(self.channels[x] for x in inputs))

    def to_bytes(self, *outputs):
        graph = {"nodes": self.nodes, "outputs": list(outputs) or [self.nodes[-1]["name"]]}
        entries = {**self.metadata, "graph": graph}
        header = {"__metadata__": {f"pumice.{key}": json.dumps(entries[key]) for key in entries}}
        data = b""
        for name, values in self.tensors.items():
            offsets = [len(data), len(data) + values.nbytes]
            header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": offsets}
            data += values.tobytes()
        return pack(header, data)


def small_unet(width=8):
    net = Network()
    skip = net.node("relu", net.batch_norm(net.conv("input", width, bias=False)))
    down = net.layer("strided_conv", skip, width, size=(2, 2, 2), stride=2)
    x = net.node("relu", net.node("add", net.batch_norm(net.conv(down, width)), down))
    x = net.layer("inverse_conv", x, width, size=(2, 2, 2), of=down)
    net.linear(net.concatenate(x, skip), 3)
    net.metadata["classes"] = ["ground", "tree", "roof"]
    return net


def widened(net, x, width=256):
    """Makes a voxel take enough memory that a small cloud needs many tiles."""
    net.linear(net.node("tanh", net.linear(x, width)), 3)
    return net


def scene(count=3000, seed=0):
    """x, y, z and intensity on a wavy sheet around the origin."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(-4, 4, (2, count))
    z = np.sin(x) * np.cos(y) + random.normal(0, 0.1, count)
    return np.stack([x, y, z, random.random(count)], 1).astype(np.float32)


def banded(classes):
    """A model whose class is a voxel's field `band`, rounded: 0, 1 or 2."""
    net = Network(channels=1, features=[{"kind": "field", "name": "band"}])
    tensors = {"weight": [[0, 2, 4]], "bias": [0, -1, -4]}
    net.node("linear", "input", channels=3, tensors=tensors)
    net.metadata["classes"] = classes
    return net


def bands(count, seed=0):
    """A flat cloud of 30 by 20 m for `banded`, and its classes, which change every 10 m along x."""
    x, y = np.random.default_rng(seed).integers(0, [3000, 2000], (count, 2)).T / 100
    classes = (x // 10).astype(int)
    # The model is the less sure, the further north a point lies.
    band = classes + np.floor(y) / 50
    return {"x": x, "y": y, "z": np.zeros(count), "band": band.astype(np.float32)}, classes
