"""Small model files that together use every op, attribute and key of version 1."""

import json

import numpy as np
from recordings import seeded, voxel_indices

import pumice

EXTENTS = {1: (40,), 2: (7, 6), 3: (5, 4, 6), 4: (3, 4, 3, 3)}
ACTIVATIONS = """relu gelu gelu_tanh silu mish softplus sigmoid hard_sigmoid hard_swish tanh exp
    leaky_relu elu clip softmax log_softmax normalize layer_norm affine""".split()


def cloud():
    """Points with every field that a feature reads. Two of them are not finite."""
    random = seeded("cloud")
    points = dict(zip("xyz", random.uniform(-0.5, 0.5, (3, 90)), strict=True))
    points |= {name: random.randint(256, size=90).astype("u1") for name in ("red", "green", "blue")}
    points["intensity"] = random.randint(65536, size=90).astype("u2")
    points["ring"] = random.uniform(0, 2, 90).astype("f4")
    points["x"][7], points["ring"][20] = np.nan, np.inf
    return points


def run(path, device):
    """Each output's values and coordinates: from a cloud, or else on a bounded and an open grid."""
    model = pumice.load(path, device)
    if model.voxel_size:
        runs = {"cloud": model.outputs(cloud())}
        results = {"scores": model(cloud()), "classes": model.classify(cloud())}
    else:
        extent = EXTENTS[dims_of(path)]
        indices = voxel_indices(extent, 40)
        features = seeded("features").randn(40, len(model.input_channels)).astype("f4")
        runs, results = (
            {"bounded": model.run_voxels(indices, features, extent=extent, batches=3)},
            {},
        )
        if "dense" not in path.stem:
            indices[:, 1:] -= 2
            runs["open"] = model.run_voxels(indices, features)
    for case, outputs in runs.items():
        for name, output in outputs.items():
            results[f"{case}.{name}"] = output.values.numpy()
            if output.coordinates is not None:
                results[f"{case}.{name}.coordinates"] = output.coordinates.numpy()
    return results


def dims_of(path):
    contents = path.read_bytes()
    header = json.loads(contents[8 : 8 + int.from_bytes(contents[:8], "little")])
    return json.loads(header["__metadata__"]["pumice.voxel_input"])["dims"]


def on_voxels(net, dims=3):
    net.metadata = {"version": 1, "voxel_input": {"dims": dims, "channels": 4}}
    return net


def row_ops(net):
    x = on_voxels(net).layer("linear", "input", 4, size=(), groups=2, bias=False)
    wide = net.node("affine", x, tensors={"weight": [1, 2, 3, -2]})
    both = {"weight": [0.5, 1, 2, -1], "bias": [0.1, -0.2, 0.3, 0]}
    statistics = {"running_mean": [0.2, 0, -0.4, 1], "running_var": [0.5, 1, 0.001, 3]}
    gate = net.node("columns", wide, channels=1, start=2, stop=3)
    parts = [
        *(net.node(op, wide) for op in ACTIVATIONS if op != "exp"),
        net.node("leaky_relu", wide, slope=0.3),
        net.node("elu", wide, alpha=0.6),
        net.node("clip", wide, min=-0.5),
        net.node("clip", wide, max=0.25),
        net.node("clip", wide, min=0, max=1.5),
        net.node("normalize", wide, epsilon=4),
        net.node("layer_norm", wide, epsilon=0.5, tensors=both),
        net.node("affine", wide, tensors=both),
        net.node("affine", wide, tensors={"bias": both["bias"]}),
        net.node("batch_norm", wide, epsilon=0.25, tensors=statistics | both),
        net.node("multiply", x, "input"),
        net.node("multiply", x, gate),
        net.node("multiply", gate, x, channels=4),
        net.node("add", x, "input"),
        net.concatenate(x),
    ]
    # The last two have large values, which would widen the tolerance of the others.
    large = [net.node("exp", x), net.node("batch_norm", wide, tensors=statistics)]
    return [net.concatenate(*parts), *large]


def window_ops(net):
    on_voxels(net)
    window = {"stride": [2, 1, 3], "padding": [1, 0, 2], "dilation": [1, 2, 1]}
    down = net.layer("strided_conv", "input", 2, size=(3, 2, 3), **window)
    cells = net.layer("strided_conv", "input", 2, stride=2, padding=1, rule="cells", groups=2)
    pooled = net.node("max_pool", "input", size=2, stride=2, rule="reached")
    up = net.layer("transposed_conv", cells, 2, size=(2, 1, 2), stride=2, groups=2, bias=False)
    return [
        net.conv("input", 2),
        net.conv("input", 2, size=(2, 3, 4), dilation=[2, 1, 1], groups=2, bias=False),
        net.conv("input", 2, size=(1, 1, 1), dilation=2),
        net.layer("strided_conv", "input", 1, size=(2, 1, 1)),
        down,
        cells,
        pooled,
        up,
        net.layer("strided_conv", "input", 2, stride=2, padding=1, dilation=2, onto=pooled),
        net.layer("transposed_conv", down, 1, size=(2, 1, 1), **window),
        net.layer("transposed_conv", cells, 2, stride=2, padding=1, onto="input"),
        net.layer("inverse_conv", down, 2, size=(3, 2, 3), of=down, groups=2),
        net.layer("inverse_conv", pooled, 2, size=(2, 2, 2), of=pooled, bias=False),
        net.layer("inverse_conv", up, 2, size=(2, 1, 2), of=up),
        net.node("max_pool", "input", size=3, stride=2, padding=1, onto=cells),
        net.node("max_pool", "input", size=[3, 2, 3], rule="cells", **window),
        net.node("average_pool", "input", size=[3, 2, 3], **window),
        net.node("average_pool", "input", size=2, stride=2, rule="cells"),
        net.node("average_pool", "input", size=3, stride=2, onto=pooled),
    ]


def changing_rows(net):
    x = on_voxels(net).conv("input", 2)
    score = net.linear(x, 1)
    kept = net.node("prune", x, score)
    pooled = net.node("global_max_pool", x)
    return [
        kept,
        net.node("prune", x, score, threshold=-0.25),
        net.conv(kept, 2),
        net.node("add", kept, net.node("prune", net.linear(x, 2), net.linear(x, 1))),
        pooled,
        net.linear(net.concatenate(pooled, net.node("global_average_pool", kept)), 3),
    ]


def dense_ops(net):
    dense = on_voxels(net, 2).node("to_dense", net.layer("linear", "input", 2, size=()))
    sparse = net.node("from_dense", net.node("relu", dense))
    first = {"name": "channels first", "node": dense, "channels_first": True}
    return [dense, first, {"name": "renamed", "node": net.conv(sparse, 2, size=(3, 3))}]


def unet(net, dims):
    """Has the patterns that the planner fuses, and values with a second reader that it must not."""
    three, two = (3,) * min(dims, 3) + (1,) * (dims - 3), (2,) * dims
    skip = net.node("relu", net.batch_norm(net.conv("input", 3, size=three, bias=False)))
    down = net.layer("strided_conv", skip, 3, size=two, stride=2)
    x = net.node("relu", net.node("add", net.batch_norm(net.conv(down, 3, size=three)), down))
    x = net.layer("inverse_conv", x, 3, size=two, of=down)
    x = net.node("add", net.node("gelu", net.batch_norm(x)), x)
    return [net.linear(net.concatenate(x, skip), 3), down]


def from_points(net):
    kinds = ["constant", "color", "offset", "position", "intensity"]
    net.metadata["features"] = [*({"kind": x} for x in kinds), {"kind": "field", "name": "ring"}]
    net.metadata |= {"axes": "zyx", "classes": ["ground", "tree", "roof"], "trained": False}
    net.channels["input"] = 12
    return [*unet(net, 3), "input"]


# Each function adds nodes to a `model_files.Network`, and returns the outputs.
GRAPHS = {
    "row_ops": row_ops,
    "window_ops": window_ops,
    "changing_rows": changing_rows,
    "dense_ops": dense_ops,
    "from_points": from_points,
    "float16_1d": lambda net: unet(on_voxels(net, 1), 1),
    "bfloat16_4d": lambda net: unet(on_voxels(net, 4), 4),
}
