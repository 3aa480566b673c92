"""Small Pointcept configs, with generated weights and clouds.

upstream_segmentation/ has a file for each case, from Pointcept d74c646 or Sonata's package on the
CPU: the names and shapes of the state dict, the batch norms' statistics on the cloud, and the
result for every `STEP`th point. Attention ran in float32, the orders were not shuffled, and each
voxel took its first point. MinkowskiEngine's layers were written out in PyTorch.
"""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import torch

STEP = 16
RESULTS = Path(__file__).with_name("upstream_segmentation")
ORDERS = "z", "z-trans", "hilbert", "hilbert-trans"
NAMES = ["ground", "wall", "chair", "tree", "other"]


def transformer(head_size, **changes):
    """Three grids. Each stage's blocks use a Hilbert order, and its last patch is not full."""
    return {
        "order": ORDERS[2:] + ORDERS[:2],
        "stride": (2, 4),
        "enc_depths": (1, 2, 4),
        "enc_channels": (head_size, 2 * head_size, 2 * head_size),
        "enc_num_head": (1, 2, 2),
        "enc_patch_size": (64, 48, 32),
        "dec_depths": (2, 1),
        "dec_channels": (2 * head_size, head_size),
        "dec_num_head": (2, 1),
        "dec_patch_size": (64, 48),
    } | changes


def config(backbone, head_inputs, data_set, features, before=(), after=(), grid_size=0.05):
    model = {"type": "DefaultSegmentor", "backbone": backbone}
    if head_inputs:
        head = {"num_classes": len(NAMES), "backbone_out_channels": head_inputs}
        model |= {"type": "DefaultSegmentorV2", **head}
    sample = {"grid_size": grid_size, "return_grid_coord": True, "return_inverse": True}
    transforms = [
        *before,
        {"type": "GridSample", **sample},
        *after,
        {"type": "ToTensor"},
        {"type": "Collect", "keys": ("coord", "grid_coord", "inverse"), "feat_keys": features},
    ]
    return {
        "model": model,
        "data": {"names": NAMES, "val": {"type": data_set, "transform": transforms}},
    }


def outdoor(backbone, head_inputs, data_set, *before):
    return config(
        {"in_channels": 4, **backbone}, head_inputs, data_set, ("coord", "strength"), before
    )


def indoor(backbone, head_inputs, features=("coord", "color", "normal")):
    before = [{"type": "CenterShift", "apply_z": True}]
    after = [{"type": "CenterShift", "apply_z": False}, {"type": "NormalizeColor"}]
    backbone = {"in_channels": 3 * len(features), **backbone}
    return config(backbone, head_inputs, "ScanNetDataset", features, before, after)


# The largest cell is then 62, for which a pooled grid's own curve is deeper than PTv3's.
CLIP = {"type": "PointClip", "point_cloud_range": (-1.02, -9, -0.4, 2.07, 9, 9)}
UNET = {"num_classes": 5, "base_channels": 8, "channels": (8, 16, 16, 12), "layers": (1, 2, 1, 2)}
LITEPT = {
    "enc_conv": (True, True, False),
    "enc_attn": (False, True, True),
    "enc_rope_freq": (100, 100, 30),
    "dec_depths": (0, 1),
    "dec_conv": (False, True),
    "dec_attn": (False, True),
    "dec_rope_freq": (100, 10),
}
CONFIGS = {
    "ptv3": outdoor(transformer(16, type="PT-v3m1"), 32, "NuScenesDataset", CLIP),
    "ptv3_without_flash": indoor(
        transformer(8, type="PT-v3m1", enable_flash=False, pre_norm=False, qk_scale=0.2),
        16,
        ("color", "normal"),
    ),
    "litept": outdoor(transformer(18, type="LitePT-v1", **LITEPT), 36, "WaymoDataset", CLIP),
    "sonata_linear": indoor(transformer(16, type="PT-v3m2", enc_mode=True, stride=(3, 2)), 80),
    "sonata_decoder": indoor(transformer(16, type="PT-v3m2", layer_scale=0.1, qkv_bias=False), 32),
    "spunet": outdoor(
        {"type": "SpUNet-v1m1", **UNET},
        None,
        "SemanticKITTIDataset",
        {"type": "RandomScale", "scale": [0.8, 0.8]},
        {"type": "PositiveShift"},
    ),
    "spunet_v1m2": indoor({"type": "SpUNet-v1m2", **UNET}, None, ("color",)),
    "minkunet": outdoor({"type": "MinkUNet14A", "out_channels": 5}, None, "SemanticKITTIDataset"),
}
# What a checkpoint of Sonata's holds.
SONATA = transformer(8, in_channels=9, enc_mode=True, mask_token=True, traceable=True)
CASES = [*CONFIGS, "sonata"]


def make_cloud(case):
    """A wavy floor and a wall, with several points in some voxels."""
    random, count = np.random.RandomState(0), 2400
    x, y, z = random.uniform((-1.2, -0.7, -0.5), (2.3, 0.6, 0.8), (count, 3)).T
    is_wall = np.arange(count) % 4 == 0
    y, z = np.where(is_wall, 0.2 * x, y), np.where(is_wall, z, 0.2 * np.sin(3 * x) * y - 0.35)
    data_set = "ScanNetDataset" if case == "sonata" else CONFIGS[case]["data"]["val"]["type"]
    fields = {"x": x, "y": y, "z": z}
    if data_set == "ScanNetDataset":
        fields |= {name: random.randint(0, 256, count) for name in ("red", "green", "blue")}
        fields |= {name: random.uniform(-1, 1, count) for name in ("nx", "ny", "nz")}
    else:
        fields["intensity"] = random.uniform(0, 255 if data_set == "NuScenesDataset" else 1, count)
    return {name: values.astype(np.float32) for name, values in fields.items()}


def make_weights(shapes):
    """Each tensor depends only on its name and shape. Layers keep the scale of their input."""
    tensors = {}
    for name, shape in shapes.items():
        values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        if len(shape) > 1:
            outputs = shape[-1 if name.endswith("kernel") else 0]
            values *= math.sqrt((9 if "qkv" in name else 3) * outputs / values.size)
        else:
            values = 0.3 * values + (0 if name.endswith(("bias", "mean")) else 1)
        is_count = name.endswith("num_batches_tracked")
        tensors[name] = torch.tensor(values, dtype=torch.int64 if is_count else torch.float32)
    return tensors


def write_config(path, settings):
    path.write_text("".join(f"{key} = {value!r}\n" for key, value in settings.items()))
    return path


def write_case(folder, case):
    """Returns the case's config or None, its checkpoint, and the upstream result."""
    stored = dict(np.load(RESULTS / f"{case}.npz"))
    tensors = make_weights(json.loads(stored["shapes"].tobytes()))
    running = [name for name in tensors if ".running_" in name]
    statistics = torch.tensor(stored["statistics"]).split([len(tensors[name]) for name in running])
    tensors |= zip(running, statistics, strict=False)
    checkpoint = folder / f"{case}.pth"
    if case == "sonata":
        torch.save({"config": SONATA, "state_dict": tensors}, checkpoint)
        return None, checkpoint, stored["result"]
    state = {f"module.{name}": tensor for name, tensor in tensors.items()}
    torch.save({"state_dict": state, "best_metric_value": np.float64(0.5)}, checkpoint)
    return write_config(folder / f"{case}.py", CONFIGS[case]), checkpoint, stored["result"]


# The largest cell of each set in orders.npz, which has Pointcept's order of the rows.
LARGEST_CELLS = 6, 7, 1500, 4095, 60000


def make_cells(largest):
    """Distinct [batch, x, y, z] in no order, half of them close together. z has fewer bits."""
    random = np.random.RandomState(largest)
    cells = random.randint(0, (3, largest + 1, largest // 2, largest // 5 + 1), (200, 4))
    cells[:100, 1:] %= 6
    cells[0, 1] = largest
    return random.permutation(np.unique(cells, axis=0)).astype(np.int32)
