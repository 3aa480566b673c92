"""Small detectors in OpenPCDet's format, a scan for them, and what OpenPCDet made of both.

detector_results.npz holds, for each case, results of OpenPCDet 8caccce with spconv 2.3.8 on the
CPU, in float32 and without `shuffle_points`:

- `CASE/tensors`: JSON with each tensor's name, shape, spread and mean, which calibrate the layers.
- `CASE/boxes`: the boxes, in the columns of `decode`.
- `CASE/logits/MODULE`: `sample` of the output of each branch's last convolution.
"""

import copy
import json
import zlib
from pathlib import Path

import numpy as np
import torch
import yaml

RESULTS = Path(__file__).with_name("detector_results.npz")
CLASSES = ["car", "walker", "bike"]

DATA = {
    "DATASET": "KittiDataset",
    "POINT_CLOUD_RANGE": [0, -6.4, -3, 16, 6.4, 1],
    "POINT_FEATURE_ENCODING": {
        "encoding_type": "absolute_coordinates_encoding",
        "used_feature_list": ["x", "y", "z", "intensity"],
        "src_feature_list": ["x", "y", "z", "intensity"],
    },
    "DATA_PROCESSOR": [
        {"NAME": "mask_points_and_boxes_outside_range", "REMOVE_OUTSIDE_BOXES": True},
        {
            "NAME": "transform_points_to_voxels",
            "VOXEL_SIZE": [0.1, 0.1, 0.1],
            "MAX_POINTS_PER_VOXEL": 2,
            "MAX_NUMBER_OF_VOXELS": {"train": 500, "test": 2000},
        },
    ],
}
FIVE_COLUMNS = ["x", "y", "z", "intensity", "elongation"]
WAYMO = {
    "DATASET": "WaymoDataset",
    "DISABLE_NLZ_FLAG_ON_POINTS": True,
    "POINT_FEATURE_ENCODING": {"used_feature_list": FIVE_COLUMNS, "src_feature_list": FIVE_COLUMNS},
}


def nms(threshold, before, after, **more):
    limits = {"NMS_THRESH": threshold, "NMS_PRE_MAXSIZE": before, "NMS_POST_MAXSIZE": after}
    return {"NMS_TYPE": "nms_gpu", **limits, **more}


def dense_model(name, backbone, head, post=None, upsampling=(1, 2)):
    plane = {
        "NAME": "BaseBEVBackbone",
        "LAYER_NUMS": [1, 2],
        "LAYER_STRIDES": [1, 2],
        "NUM_FILTERS": [24, 32],
        "UPSAMPLE_STRIDES": list(upsampling),
        "NUM_UPSAMPLE_FILTERS": [16, 24],
    }
    return {
        "NAME": name,
        "VFE": {"NAME": "MeanVFE"},
        "BACKBONE_3D": {"NAME": backbone},
        "MAP_TO_BEV": {"NAME": "HeightCompression", "NUM_BEV_FEATURES": 256},
        "BACKBONE_2D": plane,
        "DENSE_HEAD": head,
        "POST_PROCESSING": {"RECALL_THRESH_LIST": [0.5], **(post or {})},
    }


def sparse_model(backbone, head):
    return {
        "NAME": "VoxelNeXt",
        "VFE": {"NAME": "MeanVFE"},
        "BACKBONE_3D": {"NAME": "VoxelResBackBone8xVoxelNeXt", "OUT_CHANNEL": 24, **backbone},
        "DENSE_HEAD": {**head, "INPUT_FEATURES": 24},
        "POST_PROCESSING": {"RECALL_THRESH_LIST": [0.5]},
    }


def anchor_head(name, coder=None, is_centred=False, **more):
    sizes = [[[4.1, 1.7, 1.5], [5.5, 2.2, 2.4]], [[0.7, 0.7, 1.8]], [[1.9, 0.6, 1.6]]]
    anchors = [
        {
            "class_name": class_name,
            "anchor_sizes": size,
            "anchor_rotations": [0, 1.57],
            "anchor_bottom_heights": [bottom],
            "align_center": is_centred,
            "feature_map_stride": 8,
            "matched_threshold": 0.6,
            "unmatched_threshold": 0.4,
        }
        for class_name, size, bottom in zip(CLASSES, sizes, [-1.7, -0.5, -0.9], strict=True)
    ]
    assigner = {
        "NAME": "AxisAlignedTargetAssigner",
        "POS_FRACTION": -1,
        "SAMPLE_SIZE": 64,
        "NORM_BY_NUM_EXAMPLES": False,
        "MATCH_HEIGHT": False,
        "BOX_CODER": "ResidualCoder",
        "BOX_CODER_CONFIG": coder or {},
    }
    return {
        "NAME": name,
        "CLASS_AGNOSTIC": False,
        "ANCHOR_GENERATOR_CONFIG": anchors,
        "TARGET_ASSIGNER_CONFIG": assigner,
        "LOSS_CONFIG": {"LOSS_WEIGHTS": {"code_weights": [1] * 7}},
        **more,
    }


def centre_head(name, tasks, suppression, layers, stride=8, post=None, **more):
    channels = {"center": 2, "center_z": 1, "dim": 3, "rot": 2, "vel": 2, "iou": 1}
    branches = {key: {"out_channels": channels[key], "num_conv": n} for key, n in layers.items()}
    return {
        "NAME": name,
        "CLASS_AGNOSTIC": False,
        "CLASS_NAMES_EACH_HEAD": tasks,
        "SHARED_CONV_CHANNEL": 24,
        "NUM_HM_CONV": 2,
        "SEPARATE_HEAD_CFG": {"HEAD_ORDER": list(layers), "HEAD_DICT": branches},
        "TARGET_ASSIGNER_CONFIG": {"FEATURE_MAP_STRIDE": stride},
        "POST_PROCESSING": {
            "SCORE_THRESH": 0.1,
            "POST_CENTER_LIMIT_RANGE": [1, -5, -0.65, 15, 7, 2],
            "MAX_OBJ_PER_SAMPLE": 40,
            "NMS_CONFIG": suppression,
            **(post or {}),
        },
        **more,
    }


DIRECTIONS = {
    "USE_DIRECTION_CLASSIFIER": True,
    "DIR_OFFSET": 0.78539,
    "DIR_LIMIT_OFFSET": 0,
    "NUM_DIR_BINS": 2,
}
WITH_VELOCITY = {"center": 2, "center_z": 2, "dim": 2, "rot": 2, "vel": 2}
WITH_IOU = {"center": 3, "center_z": 1, "dim": 3, "rot": 2, "iou": 1}
BY_CLASS = [0.5, 0.1, 0.3], [30, 6, 30], [8, 20, 3]

MODELS = {
    "second": dense_model(
        "SECONDNet",
        "VoxelBackBone8x",
        anchor_head("AnchorHeadSingle", **DIRECTIONS),
        {
            "SCORE_THRESH": 0.1,
            "OUTPUT_RAW_SCORE": False,
            "NMS_CONFIG": nms(0.05, 100, 40, MULTI_CLASSES_NMS=False),
        },
    ),
    "second_multihead": dense_model(
        "SECONDNet",
        "VoxelResBackBone8x",
        anchor_head(
            "AnchorHeadMulti",
            {"code_size": 9, "encode_angle_by_sincos": True},
            is_centred=True,
            USE_MULTIHEAD=True,
            SEPARATE_MULTIHEAD=True,
            SHARED_CONV_NUM_FILTER=16,
            RPN_HEAD_CFGS=[{"HEAD_CLS_NAME": ["car"]}, {"HEAD_CLS_NAME": ["walker", "bike"]}],
            SEPARATE_REG_CONFIG={
                "NUM_MIDDLE_CONV": 1,
                "NUM_MIDDLE_FILTER": 8,
                "REG_LIST": ["reg:2", "height:1", "size:3", "angle:2", "velo:2"],
            },
        ),
        {"SCORE_THRESH": 0.1, "NMS_CONFIG": nms(0.2, 30, 12, MULTI_CLASSES_NMS=True)},
    ),
    "centerpoint": dense_model(
        "CenterPoint",
        "VoxelResBackBone8x",
        centre_head(
            "CenterHead",
            [["bike", "car"], ["walker"]],
            nms(0.2, 30, 15),
            WITH_VELOCITY,
            USE_BIAS_BEFORE_NORM=True,
        ),
    ),
    "centerpoint_iou": dense_model(
        "CenterPoint",
        "VoxelBackBone8x",
        centre_head(
            "CenterHead",
            [["bike", "car"], ["walker"]],
            nms(*BY_CLASS, NMS_TYPE="class_specific_nms", SCORE_THRESH=[0.0, 0.2, 0.25]),
            WITH_IOU,
            stride=16,
            post={"USE_IOU_TO_RECTIFY_SCORE": True, "IOU_RECTIFIER": [0.7, 0.5, 0.6]},
            BN_EPS=0.01,
        ),
        upsampling=(0.5, 1),
    ),
    "voxelnext": sparse_model(
        {"CHANNELS": [8, 8, 16, 32, 32]},
        centre_head(
            "VoxelNeXtHead",
            [["car"], ["walker", "bike"]],
            nms(0.2, 30, 15),
            WITH_VELOCITY,
            KERNEL_SIZE_HEAD=1,
            USE_BIAS_BEFORE_NORM=True,
        ),
    ),
    "voxelnext_iou": sparse_model(
        {"CHANNELS": [8, 8, 16, 16, 16], "SPCONV_KERNEL_SIZES": [5, 3, 3, 3]},
        centre_head(
            "VoxelNeXtHead",
            [CLASSES],
            nms(*BY_CLASS),
            WITH_IOU,
            IOU_BRANCH=True,
            RECTIFIER=[0.7, 0.5, 0.6],
        ),
    ),
}


def write_config(folder, case, change=None):
    """As OpenPCDet lays them out. `change` may edit the config first."""
    base = folder / "tools/cfgs/data/small.yaml"
    path = folder / f"tools/cfgs/models/{case}.yaml"
    data = {"_BASE_CONFIG_": "cfgs/data/small.yaml", **(WAYMO if case.endswith("_iou") else {})}
    config = copy.deepcopy({"CLASS_NAMES": CLASSES, "DATA_CONFIG": data, "MODEL": MODELS[case]})
    if change is not None:
        change(config)
    for file, entries in (base, DATA), (path, config):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(yaml.safe_dump(entries, sort_keys=False))
    return path


def scan(case, seed=0):
    """Blobs in and around the range, in more voxels than the config keeps."""
    random = np.random.default_rng(seed)
    centres = random.uniform([-1, -7, -2.5], [17, 7, 0.8], (60, 1, 3))
    positions = random.permutation(
        (centres + random.uniform(-0.2, 0.2, (60, 70, 3))).reshape(-1, 3)
    )
    fields = random.random((len(positions), 2 if case.endswith("_iou") else 1))
    return np.hstack([positions, fields], dtype=np.float32)


def make_tensor(name, shape, spread, mean):
    values = np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    return torch.tensor(values * spread + np.asarray(mean), dtype=torch.float32)


def sample(rows):
    """Of [sites, channels], whose sites are sorted."""
    return rows[:: len(rows) // 6]


def stored(case):
    with np.load(RESULTS) as file:
        return {
            key.removeprefix(f"{case}/"): file[key] for key in file if key.startswith(f"{case}/")
        }


def state_dict(case):
    entries = json.loads(stored(case)["tensors"].tobytes())
    return {name: make_tensor(name, *rest) for name, *rest in entries}
