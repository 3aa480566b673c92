"""Small networks that use every layer of pumice.torch and of the drop-in for spconv.

Stored pickles name these classes, and stored results depend on their code. So add new ones, and
leave these as they are.
"""

from collections import OrderedDict

import numpy as np
import torch
from recordings import seeded, voxel_indices
from torch import nn

import pumice.spconv.pytorch as spconv
import pumice.torch as pt
from pumice.spconv.pytorch.conv import SparseConvolution
from pumice.spconv.pytorch.functional import sparse_add
from pumice.spconv.pytorch.pool import SparseMaxPool
from pumice.spconv.pytorch.tables import AddTableMisaligned

EXTENTS = {1: (40,), 2: (7, 6), 3: (6, 4, 6), 4: (3, 4, 3, 3)}
ROWS = 40


def indices_for(features, dims=3):
    return torch.from_numpy(voxel_indices(EXTENTS[dims], ROWS)).to(features.device)


def sparse_tensor(features, dims=3):
    return pt.SparseTensor(features, indices_for(features, dims), EXTENTS[dims])


def spconv_tensor(features, dims=3):
    return spconv.SparseConvTensor(features, indices_for(features, dims), EXTENTS[dims], 2)


def normed(conv, *after, container=pt.Sequential, **options):
    return container(conv, nn.BatchNorm1d(conv.out_channels, **options), *after)


class UNet(nn.Module):
    """Runs of convolutions and batch norms, with both kinds of residual."""

    def __init__(self):
        super().__init__()
        self.stem = normed(pt.SubmanifoldConv(4, 2, bias=False), nn.ReLU())
        flat = (3, 1, 3)
        self.body = pt.Sequential(
            *normed(pt.StridedConv(2, 2, 2, 2), nn.ReLU(), momentum=0.3, eps=0.01),
            pt.Residual(
                pt.Sequential(
                    *normed(pt.SubmanifoldConv(2, 3, flat), nn.ReLU(inplace=True)),
                    *normed(pt.SubmanifoldConv(3, 3, flat, bias=False)),
                ),
                normed(pt.SubmanifoldConv(2, 3, 1, bias=False)),
            ),
            nn.ReLU(),
            pt.Residual(normed(pt.SubmanifoldConv(3, 3, groups=3), affine=False)),
            nn.BatchNorm1d(3, track_running_stats=False),
            *normed(pt.InverseConv(3, 2, 2), nn.GELU(), momentum=None),
        )
        self.head = pt.Sequential(nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 3))

    def forward(self, features):
        x = self.stem(sparse_tensor(features))
        return [self.head(pt.cat([self.body(x), x]))]


class Layers(nn.Module):
    """The other layers and functions of pumice.torch."""

    def __init__(self):
        super().__init__()
        self.dilated = pt.SubmanifoldConv(4, 2, (2, 3, 1), dilation=(1, 2, 1), groups=2)
        self.cells = pt.StridedConv(2, 2, (3, 2, 2), 2, (1, 0, 0), rule="cells")
        self.down = pt.StridedConv(2, 2, 2, 2, 1, dilation=2, bias=False)
        self.up = pt.TransposedConv(2, 2, (2, 1, 2), 2, (1, 0, 0), dilation=(1, 1, 2))
        self.max, self.average = pt.MaxPool(2), pt.AveragePool(3, 2, 1, rule="cells")
        self.unpool = pt.InverseConv(2, 2, 2, groups=2)
        self.whole = nn.ModuleList([pt.GlobalMaxPool(), pt.GlobalAveragePool()])
        self.line = pt.Sequential(pt.SubmanifoldConv(4, 1, dims=1), pt.MaxPool(3, 2, dims=1))
        self.frames = pt.StridedConv(4, 1, (1, 2, 1, 3), (1, 2, 1, 3), dims=4)

    def forward(self, features):
        x = self.dilated(sparse_tensor(features))
        cells, pooled = self.cells(x), self.max(x)
        kept = pt.prune(x, features[:, 0] > 0)
        voxels, rows = pt.voxelize(features[:, :3].detach(), features, 1.5, offsets=True)
        return [
            self.down(x) + pooled,
            self.down(x, onto=cells) + cells,
            self.up(self.average(kept)),
            self.up(cells, onto=x) + self.unpool(pooled),
            *(pool(kept) for pool in self.whole),
            cells.dense(),
            pt.SparseTensor.from_dense(pooled.dense(False).relu(), channels_first=False),
            self.line(sparse_tensor(features, 1)),
            self.frames(sparse_tensor(features, 4)),
            voxels,
            rows,
        ]


class NeighborLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = pt.NeighborConv(4, 2, 5, normalize=True)
        self.transposed = pt.NeighborConvTranspose(2, 2, 5, bias=False)

    def forward(self, features):
        random = seeded("neighbors")
        splits = np.concatenate([[0], random.randint(5, size=ROWS).cumsum()])
        lists = random.randint(ROWS, size=splits[-1]), random.randint(5, size=splits[-1]), splits
        edges = [torch.from_numpy(x).to(features.device) for x in lists]
        importance = features.new_tensor(random.uniform(0.5, 1.5, splits[-1]))
        x = self.conv(features, *edges, neighbors_importance=importance)
        return [x, self.transposed(x, *edges)]


def spconv_normed(conv, *after, **options):
    return normed(conv, *after, container=spconv.SparseSequential, **options)


class SpconvBlock(spconv.SparseModule):
    """A residual block as detectors write it, with each norm called by hand."""

    def __init__(self):
        super().__init__()
        self.conv1 = spconv.SubMConv3d(2, 2, (3, 1, 3), indice_key="coarse")
        self.conv2 = spconv.SubMConv3d(2, 2, (3, 1, 3), bias=False, indice_key="coarse")
        self.bn1, self.bn2, self.relu = nn.BatchNorm1d(2), nn.BatchNorm1d(2), nn.ReLU()

    def forward(self, x):
        out = self.conv1(x)
        out = out.replace_feature(self.relu(self.bn1(out.features)))
        out = self.conv2(out)
        out = out.replace_feature(self.bn2(out.features))
        return out.replace_feature(self.relu(out.features + x.features))


class SpconvUNet(nn.Module):
    def __init__(self):
        super().__init__()
        stem = spconv.SubMConv3d(4, 2, 3, padding=1, bias=False, indice_key="fine")
        self.stem = spconv_normed(stem, nn.ReLU(), momentum=0.01, eps=1e-3)
        down = spconv.SparseConv3d(2, 2, 2, 2, indice_key="down", record_voxel_count=True)
        self.body = spconv.SparseSequential(
            spconv_normed(down, nn.ReLU(inplace=True)),
            SpconvBlock(),
            *spconv_normed(spconv.SubMConv3d(2, 3, 1), nn.ReLU(), affine=False),
            *spconv_normed(spconv.SparseConv3d(3, 3, 1), nn.LeakyReLU(0.2), momentum=None),
            up=spconv.SparseInverseConv3d(3, 2, 2, "down"),
            norm=spconv.SparseBatchNorm(2),
            relu=spconv.SparseReLU(),
        )
        head = {"join": spconv.JoinTable(), "norm": nn.BatchNorm1d(4), "linear": nn.Linear(4, 3)}
        self.head = spconv.SparseSequential(OrderedDict(head))

    def forward(self, features):
        x = self.stem(spconv_tensor(features))
        return [self.head([self.body(x), x])]


class SpconvLayers(nn.Module):
    """The other layers of the drop-in."""

    def __init__(self):
        super().__init__()
        self.first = SparseConvolution(3, 4, 2, (3, 1, 3), dilation=2, groups=2, subm=True)
        branches = spconv.ConcatTable().add(spconv.Identity()).add(spconv.SubMConv3d(2, 2, 1))
        self.sum = spconv.SparseSequential(branches, spconv.AddTable(), spconv.RemoveGrid())
        self.same = spconv.SparseIdentity()
        self.pool = spconv.SparseMaxPool3d(2, indice_key="pool", record_voxel_count=True)
        self.unpool = spconv.SparseInverseConv3d(2, 2, 2, "pool", bias=False)
        self.average = spconv.SparseAvgPool3d(3, 2, 1)
        self.widest = SparseMaxPool(3, 3, subm=True)
        self.union, self.dense = AddTableMisaligned(), spconv.ToDense()
        self.whole = nn.ModuleList([spconv.SparseGlobalMaxPool(), spconv.SparseGlobalAvgPool()])
        self.up = spconv.SparseConvTranspose3d(2, 1, (2, 1, 2), 2, (1, 0, 0))

    def forward(self, features):
        x = self.same(self.sum(self.first(spconv_tensor(features))))
        pooled, average = self.pool(x), self.average(x)
        return [
            self.unpool(pooled) + self.widest(x),
            self.union([pooled, average]),
            sparse_add(average, pooled.minus()),
            self.dense(average),
            spconv.SparseConvTensor.from_dense(pooled.dense(False).relu()),
            self.up(pooled),
            *(pool(x) for pool in self.whole),
        ]


class SpconvOtherDims(nn.ModuleDict):
    def __init__(self):
        super().__init__()
        for dims in (1, 2, 4):

            def layer(name, *arguments, dims=dims, **options):
                return getattr(spconv, f"{name}{dims}d")(*arguments, **options)

            along_last = (1,) * (dims - 1)
            self[str(dims)] = spconv.SparseSequential(
                layer("SubMConv", 4, 2, (*along_last, 3)),
                layer("SparseConv", 2, 2, (*along_last, 3), (*along_last, 2), indice_key="down"),
                layer("SparseInverseConv", 2, 2, (*along_last, 3), "down"),
                layer("SparseMaxPool", 2),
                layer("SparseConvTranspose", 2, 1, (*along_last, 2), 2),
                layer("SparseAvgPool", 2, 2, 1) if dims < 4 else spconv.Identity(),
            )

    def forward(self, features):
        return [layers(spconv_tensor(features, int(dims))) for dims, layers in self.items()]


NETWORKS = {
    "unet": UNet,
    "layers": Layers,
    "neighbor_layers": NeighborLayers,
    "spconv_unet": SpconvUNet,
    "spconv_layers": SpconvLayers,
    "spconv_other_dims": SpconvOtherDims,
}


def build(name):
    """The network, with a state that depends only on the keys and shapes of its state dict."""
    network = NETWORKS[name]()
    state = network.state_dict()
    for key, value in state.items():
        if value.is_floating_point():
            is_scale = value.ndim == 1 and key.endswith(("weight", "running_var"))
            # A bias is mostly positive, so that no ReLU blocks all of a gradient.
            centre = 1 if is_scale else 0.4 if key.endswith("bias") else 0
            values = seeded(key).uniform(-0.5, 0.5, value.shape) + centre
            state[key] = torch.from_numpy(values)
    network.load_state_dict(state)
    return network


def seeded_like(name, tensor):
    return tensor.new_tensor(seeded(name).standard_normal(tensor.shape))


def input_features():
    return seeded_like("features", torch.empty(ROWS, 4))


def flatten(outputs, prefix):
    results = {}
    for number, output in enumerate(outputs):
        results[f"{prefix}{number}"] = getattr(output, "features", output)
        if not torch.is_tensor(output):
            extent = output.extent if hasattr(output, "extent") else output.spatial_shape
            results[f"{prefix}{number}.indices"] = output.indices
            results[f"{prefix}{number}.grid"] = torch.tensor([output.batch_size, *(extent or ())])
    return results


def as_arrays(tensors):
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def run(network, device):
    """The outputs and gradients of a step in training mode, and the buffers after it. A network
    with batch norms then takes a step in eval mode, and a pass without gradients."""
    network.to(device)
    has_norms = any(isinstance(module, nn.BatchNorm1d) for module in network.modules())
    results = {}
    for mode in ["train", "eval"] if has_norms else ["train"]:
        network.train(mode == "train").zero_grad()
        features = input_features().to(device).requires_grad_()
        outputs = flatten(network(features), f"{mode}.output")
        terms = [(x * seeded_like(name, x)).sum() for name, x in outputs.items() if x.requires_grad]
        (sum(terms) / ROWS**0.5).backward()
        leaves = {"input": features, **dict(network.named_parameters())}
        results |= as_arrays(outputs | {f"{mode}.{key}.grad": x.grad for key, x in leaves.items()})
    if has_norms:
        with torch.no_grad():
            results |= as_arrays(flatten(network(features), "no_grad.output"))
    return results | as_arrays(dict(network.named_buffers()))


def attributes_of(value):
    """An object's public instance attributes, with the values of those that JSON can hold."""
    return {
        name: held if isinstance(held, bool | int | float | str | list | None) else "an object"
        for name, held in vars(value).items()
        if not name.startswith("_")
    }


def layout_of(network):
    """The state dict's keys and shapes in order, and the attributes of Pumice's modules."""
    return {
        "state": [f"{key} {list(x.shape)} {x.dtype}" for key, x in network.state_dict().items()],
        "attributes": {
            name: attributes_of(module)
            for name, module in network.named_modules()
            if type(module).__module__.startswith("pumice")
        },
    }


def coarse_tensors():
    """A sparse tensor of each kind that remembers the strided layer that made it."""
    features = input_features()[:, :2]
    drop_in = build("spconv_layers").pool(spconv_tensor(features))
    subm = spconv.SubMConv3d(2, 2, 3, indice_key="subm")
    drop_in = subm(drop_in).replace_feature(drop_in.features)
    return build("layers").max(sparse_tensor(features)), drop_in


def undo_pooling(own, drop_in, device):
    """Runs inverse convolutions on the two results of `coarse_tensors`."""
    outputs = [
        own,
        drop_in,
        build("layers").to(device).unpool(own),
        build("spconv_layers").to(device).unpool(drop_in),
    ]
    results = flatten(outputs, "output")
    for key, data in drop_in.indice_dict.items():
        results |= {f"{key}.indices": data.indices, f"{key}.out_indices": data.out_indices}
    return as_arrays(results)


def drop_in_objects(tensor):
    """The attributes of the drop-in's objects that are not modules."""
    voxelizer = spconv.utils.PointToVoxel([0.5, 0.5, 1], [0, 0, 0, 4, 3, 2], 4, 100, 5)
    objects = {"tensor": tensor, "voxelizer": voxelizer, **tensor.indice_dict}
    return {name: attributes_of(value) for name, value in objects.items()}
