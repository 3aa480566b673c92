"""Calls that run alike on Open3D and on the drop-in. As a script, stores Open3D's results:

    python open3d_cases.py OUT.pt

A case takes the module `open3d.ml.torch` and a device, and returns tensors in an order that both
libraries must agree on. Row splits and other small arguments stay on the CPU, as Open3D allows.
"""

import inspect
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch

UNAVAILABLE = 77
CASES = {}
NONE = torch.empty(0)


def case(**variants):
    """Lists a function once, or once for each set of options."""

    def add(function):
        for name, options in (variants or {"": {}}).items():
            CASES[f"{function.__name__} {name}".strip()] = partial(function, **options)

    return add


def run(name, ml3d, device):
    torch.manual_seed(0)
    return [torch.as_tensor(x).detach().cpu() for x in CASES[name](ml3d, device)]


def rand(device, *shape):
    return torch.rand(shape).to(device)


def lattice():
    return torch.cartesian_prod(*[torch.arange(3.0)] * 3)


def row_order(rows):
    return torch.from_numpy(np.lexsort(torch.as_tensor(rows).detach().cpu().numpy().T))


def sorted_edges(index, splits, *attributes):
    order = row_order(torch.stack([index, torch.repeat_interleave(splits.diff())], 1))
    return index[order], splits, *(x[order] if len(x) else x for x in attributes)


def with_gradients(y, *inputs):
    return y, *torch.autograd.grad(y.sin().sum(), inputs)


def layer_results(layer, y, x):
    return *with_gradients(y, x, *layer.parameters()), *layer.state_dict().values()


@case(
    plain={},
    l1={"metric": "L1", "return_distances": True, "index_dtype": torch.int64},
    others={"ignore_query_point": True},
    others_with_distances={"ignore_query_point": True, "return_distances": True},
)
def searches(ml3d, device, **options):
    points = rand(device, 90, 3)
    queries, splits = points[:60], [torch.tensor([0, 40, 40, n]) for n in (90, 60)]
    layers, radii = ml3d.layers, 0.1 + 0.3 * rand(device, 60)
    within = layers.RadiusSearch(normalize_distances=True, **options)
    return [
        *sorted_edges(*layers.FixedRadiusSearch(**options)(points, queries, 0.3, *splits)),
        *sorted_edges(*within(points, queries, radii, *splits)),
        *layers.KNNSearch(**options)(points, queries, 5, *splits),
        *layers.KNNSearch(**options)(points[:3], queries, torch.tensor(5)),
    ]


@case(l1={"metric": "L1"}, l2={"metric": "L2"})
def points_at_exactly_the_radius(ml3d, device, **options):
    points = lattice().to(device)
    radii = torch.arange(len(points)).to(device) % 4 * 1.0
    yield from sorted_edges(*ml3d.layers.FixedRadiusSearch(**options)(points, points, 2.0))
    yield from sorted_edges(*ml3d.layers.RadiusSearch(**options)(points, points, radii))
    yield ml3d.ops.ball_query(points[None], points[None], 1.0, 3)


@case()
def search_with_a_table(ml3d, device):
    points, splits = rand(device, 90, 3), torch.tensor([0, 30, 90])
    table = ml3d.ops.build_spatial_hash_table(points, 0.3, splits, 1 / 8)
    found = ml3d.ops.fixed_radius_search(points, points, 0.3, splits, splits, **table._asdict())
    inverted = ml3d.ops.invert_neighbors_list(90, *found[:2], NONE)
    return *sorted_edges(*found), *sorted_edges(*inverted)


def window(squared_distances):
    return (1 - squared_distances).clamp(0, 1) ** 3


@case(
    plain={},
    fluids={
        "coordinate_mapping": "ball_to_cube_volume_preserving",
        "normalize": False,
        "window_function": window,
        "radius_search_ignore_query_points": True,
        "use_dense_layer_for_center": True,
    },
    box={
        "coordinate_mapping": "identity",
        "align_corners": False,
        "interpolation": "linear_border",
        "radius_search_metric": "Linf",
        "offset": torch.tensor([0.2, -0.3, 0.1]),
        "window_function": torch.cos,
        "activation": torch.tanh,
        "bias_initializer": torch.nn.init.normal_,
    },
    own_extents={"has_own_extents": True, "use_bias": False},
)
def continuous_layer(ml3d, device, has_own_extents=False, **options):
    layer = ml3d.layers.ContinuousConv(3, 5, [4, 3, 2], **options).to(device)
    points, x = rand(device, 120, 3), rand(device, 120, 3).requires_grad_()
    extents = 0.4 + 0.3 * rand(device, 120) if has_own_extents else 0.6
    y = layer(x, points, points, extents, rand(device, 120))
    return layer_results(layer, y, x)


@case(plain={}, normalized={"normalize": True, "align_corners": True})
def continuous_transpose(ml3d, device, **options):
    inputs, outputs = rand(device, 30, 3), rand(device, 80, 3)
    index, splits, _ = sorted_edges(*ml3d.layers.FixedRadiusSearch()(outputs, inputs, 0.3))
    importance = rand(device, len(index))
    edges = ml3d.ops.invert_neighbors_list(80, index, splits, importance)
    filters, x = rand(device, 3, 3, 3, 2, 4).requires_grad_(), rand(device, 30, 2).requires_grad_()
    y = ml3d.ops.continuous_conv_transpose(
        *(filters, outputs, rand(device, 80), torch.tensor([[0.6]]), torch.zeros(3), inputs, x),
        *(index, ml3d.ops.reduce_subarrays_sum(importance, splits), splits),
        *(edges.neighbors_index, edges.neighbors_attributes, edges.neighbors_row_splits),
        **options,
    )
    return with_gradients(y, x, filters)


@case(
    one={"size": 1},
    odd={"size": 3, "normalize": True},
    even={"size": 2, "bias_initializer": torch.nn.init.normal_},
    shifted={"size": 4, "offset": torch.tensor([0.5, -0.5, 0.5])},
    between_taps={"size": 2, "offset": torch.zeros(3)},
    off_the_grid={"size": 3, "noise": 0.25},
    ragged={"size": 3, "is_ragged": True, "activation": torch.tanh},
)
def grid_layers(ml3d, device, size, noise=0, is_ragged=False, **options):
    def rows(values):
        splits = [0, len(values) // 3, len(values)]
        return ml3d.classes.RaggedTensor.from_row_splits(values, splits) if is_ragged else values

    for kind in (ml3d.layers.SparseConv, ml3d.layers.SparseConvTranspose):
        layer = kind(3, 4, [size] * 3, **options).to(device)
        # Some cells come twice.
        cells = [torch.randint(6, (90, 3)).to(device) for _ in range(2)]
        positions = [rows(0.25 * (x + 0.5) + noise * rand(device, 90, 3)) for x in cells]
        x = rand(device, 90, 3).requires_grad_()
        y = layer(rows(x), *positions, 0.25, rand(device, 90))
        yield from layer_results(layer, y.values if is_ragged else y, x)


@case(plain={}, capped={"max_points_per_voxel": 2, "max_voxels": 9})
def voxelize(ml3d, device, **options):
    grid = torch.tensor([[0.3, 0.2, 0.4], [0.1, 0, 0], [1, 0.9, 2]])
    splits = torch.tensor([0, 70, 200]).to(device)
    found = ml3d.ops.voxelize(rand(device, 200, 4)[:, :3], splits, *grid, **options)
    lists = found.voxel_point_indices, found.voxel_point_row_splits
    return (
        *found,
        ml3d.ops.ragged_to_dense(*lists, 3, torch.tensor(-1)),
        ml3d.ops.reduce_subarrays_sum(*lists),
        ml3d.ops.reduce_subarrays_sum(NONE.to(device), splits),
    )


@case(
    plain={},
    average={"position_fn": "average", "feature_fn": "average"},
    nearest={"position_fn": "nearest_neighbor", "feature_fn": "nearest_neighbor"},
)
def voxel_pooling(ml3d, device, **options):
    x = rand(device, 100, 4).requires_grad_()
    pooled = ml3d.layers.VoxelPooling(**options)(rand(device, 100, 3) - 0.5, x, 0.3)
    order = row_order((pooled.pooled_positions / 0.3).floor())
    return pooled.pooled_positions[order], *with_gradients(pooled.pooled_features[order], x)


@case()
def pointnet(ml3d, device):
    points, queries, weights = (
        rand(device, 2, 150, 3),
        rand(device, 2, 20, 3),
        rand(device, 2, 20, 3),
    )
    nearest = ml3d.ops.three_nn(queries, points)
    values = ml3d.ops.three_interpolate(rand(device, 2, 5, 150), nearest.idx, weights)
    return (
        *nearest,
        values,
        ml3d.ops.three_interpolate_grad(values, nearest.idx, weights, 150),
        ml3d.ops.furthest_point_sampling(points, torch.tensor(40)),
        ml3d.ops.ball_query(points, queries, 0.2, 4),
    )


@case()
def boxes(ml3d, device):
    corners = 4 * rand(device, 50, 2)
    flat = torch.cat([corners, corners + 1 + rand(device, 50, 2), 3 * rand(device, 50, 1)], 1)
    regions = 1.5 * rand(device, 2, 6, 7)
    pooled = ml3d.ops.roi_pool(rand(device, 2, 200, 3), regions, rand(device, 2, 200, 2), 8)
    return ml3d.ops.nms(flat, rand(device, 50), 0.3), pooled.features, pooled.flags


@case()
def contrib(ml3d, device):
    points, features, solids = torch.rand(300, 3), torch.rand(300, 2), torch.rand(8, 7) + 0.5
    # One class for each voxel, since a tie has no set winner.
    points, features, solids = points.numpy(), features.numpy(), solids.numpy()
    classes, lengths = (points[:, 0] // 0.25).astype("i4"), np.array([100, 200], "i4")
    means = ml3d.contrib.subsample(points, sampleDl=0.25)
    yield means[row_order(means)]
    parts = ml3d.contrib.subsample(points, features, classes, 0.25)
    yield from (part[row_order(parts[0])] for part in parts)
    means, lengths, classes = ml3d.contrib.subsample_batch(points, lengths, None, classes, 0.25)
    order = row_order(np.c_[means, np.repeat([0, 1], lengths)])
    yield from (means[order], lengths, classes[order])
    yield ml3d.contrib.iou_3d_cpu(solids, solids[:5] + 0.1)
    yield ml3d.contrib.iou_bev_cpu(solids[:, :5].copy(), solids[:3, 2:].copy())


def core_searches(core):
    random = np.random.default_rng(0)
    points, queries, radii = (
        core.Tensor.from_numpy(random.random(shape, "f4")) for shape in [(40, 3), (9, 3), 9]
    )
    # In the second set, each point is at exactly the radius from the next.
    line = core.Tensor.from_numpy(np.outer(range(9), [1, 0, 0]).astype("f4"))
    ones = core.Tensor.from_numpy(np.ones(9, "f4"))
    found = []
    for cloud, centres, radius, each in [(points, queries, 0.3, radii), (line, line, 1.0, ones)]:
        search = core.nns.NearestNeighborSearch(cloud)
        assert search.knn_index() and search.hybrid_index(radius)
        assert search.fixed_radius_index(radius) and search.multi_radius_index()
        found += search.knn_search(queries, 4) + search.knn_search(queries, 50)
        found += search.hybrid_search(centres, radius, 4)
        found += search.fixed_radius_search(centres, radius)
        found += search.multi_radius_search(centres, each)
    return [torch.tensor(tensor.numpy()) for tensor in found]


def signatures(ml3d):
    """The names of the arguments of each op and layer, with the defaults that are plain values."""
    functions = {name: getattr(ml3d.ops, name) for name in dir(ml3d.ops)}
    for name in dir(ml3d.layers):
        if isinstance(layer := getattr(ml3d.layers, name), type):
            functions |= {name: layer.__init__, f"{name}.forward": layer.forward}
    return {
        name: [
            (x.name, "" if callable(x.default) else str(x.default))
            for x in inspect.signature(function).parameters.values()
        ]
        for name, function in functions.items()
        if inspect.isfunction(function) and not name.startswith("_")
    }


def load_open3d():
    """The real package, less the parts that need a GUI's dependencies. Exits if there is none."""
    sys.path.append(str(Path(__file__).parents[3] / "bench"))
    try:
        import files

        compiled = files.load_open3d()
        from open3d._build_config import _build_config
    except (ImportError, OSError) as error:
        print(error)
        sys.exit(UNAVAILABLE)
    sys.modules["open3d"]._build_config = _build_config
    return compiled


if __name__ == "__main__":
    core = load_open3d().core
    try:
        import open3d.ml.torch as real
    except (OSError, RuntimeError) as error:  # It works with one version of PyTorch.
        print(error)
        sys.exit(UNAVAILABLE)
    results = {name: run(name, real, "cpu") for name in CASES}
    torch.save(results | {"core": core_searches(core), "signatures": signatures(real)}, sys.argv[1])
    # Open3D's radius index leaks, and a normal exit would report that as a failure.
    os._exit(0)
