"""From DATA_CONFIG to a recipe."""

import warnings

from pumice.models._detection.detector import make_recipe
from pumice.models._openpcdet.config import Count, Section
from pumice.recipe import Feature, Recipe

# The raw intensity of a full return in each data set's own files, where that is known.
_FULL_INTENSITY = {
    "KittiDataset": 1,
    "NuScenesDataset": 255,
    "LyftDataset": 255,
    "Argo2Dataset": 255,
    "PandasetDataset": 255,
}
# These choose the files, the sweeps and the labels, which are the caller's to give.
_LOADING_KEYS = (
    *("DATA_PATH", "CLOUD_DATA_PATH", "DB_DATA_PATH", "INFO_PATH", "DATA_SPLIT", "VERSION"),
    *("SEQUENCES", "PROCESSED_DATA_TAG", "SAMPLED_INTERVAL", "GET_ITEM_LIST", "LIDAR_DEVICE"),
    *("USE_SHARED_MEMORY", "SHARED_MEMORY_FILE_LIMIT", "MAX_SWEEPS", "SEQUENCE_CONFIG"),
    *("FOV_POINTS_ONLY", "DATA_AUGMENTOR", "BALANCED_RESAMPLING", "PRED_VELOCITY"),
    *("SET_NAN_VELOCITY_TO_ZEROS", "TRAIN_WITH_SPEED", "FILTER_MIN_POINTS_IN_GT"),
    *("FILTER_EMPTY_BOXES_FOR_TRAIN", "MAP_CLASS_TO_KITTI", "TRAINING_CATEGORIES"),
    "EVAL_LYFT_IOU_LIST",
)


def read_recipe(data: Section) -> Recipe:
    data.ignore(*_LOADING_KEYS)
    steps = {}
    for step in data.read("DATA_PROCESSOR", [Section]):
        known = (
            "mask_points_and_boxes_outside_range",
            "shuffle_points",
            "transform_points_to_voxels",
        )
        steps[step.choose("NAME", *known)] = step
        step.ignore("REMOVE_OUTSIDE_BOXES", "USE_CENTER_TO_FILTER", "min_num_corners")
        step.ignore("SHUFFLE_ENABLED")
    if (voxels := steps.get("transform_points_to_voxels")) is None:
        raise ValueError(f"{data.name('DATA_PROCESSOR')} lacks transform_points_to_voxels")
    voxels.choose("DOUBLE_FLIP", False, default=False)
    caps = voxels.read("MAX_NUMBER_OF_VOXELS", Section)
    caps.ignore("train")
    recipe = make_recipe(
        voxels.read("VOXEL_SIZE", [float], count=3),
        data.read("POINT_CLOUD_RANGE", [float], count=6),
        _read_fields(data),
        voxels.read("MAX_POINTS_PER_VOXEL", Count),
        caps.read("test", Count),
        "mask_points_and_boxes_outside_range" in steps,
    )
    # A custom data set's own class reads keys that we cannot know.
    if unused := data.unused():
        warnings.warn(
            f"ignored {', '.join(unused)}, which Pumice does not know; if that changes the points, "
            "give the model points that are changed in the same way",
            stacklevel=4,
        )
    return recipe


def _read_fields(data: Section) -> list[str | Feature]:
    dataset, encoding = data.read("DATASET", str, ""), data.read("POINT_FEATURE_ENCODING", Section)
    encoding.choose("encoding_type", "absolute_coordinates_encoding")
    encoding.choose("filter_sweeps", False, default=False)
    encoding.ignore("max_sweeps")
    used, given = (encoding.read(f"{kind}_feature_list", [str]) for kind in ("used", "src"))
    if not {"x", "y", "z"} <= set(used) <= set(given):
        raise ValueError(
            f"{encoding.name('used_feature_list')} is {used}; expected x, y, z and others "
            f"of {given}"
        )
    squashed = []
    if dataset == "WaymoDataset":
        columns = data.read("POINTS_TANH_DIM", [int], [3])
        if not set(columns) <= {3, 4}:
            raise ValueError(f"{data.name('POINTS_TANH_DIM')} is {columns}; expected 3 or 4")
        squashed = [name for column, name in enumerate(given) if column in columns]
        if not data.read("DISABLE_NLZ_FLAG_ON_POINTS", bool, False):
            warnings.warn(
                "the config leaves out the points in Waymo's no-label zones; remove those from the "
                "clouds that you give the model",
                stacklevel=5,
            )

    def field(name: str) -> Feature:
        if name == "intensity":
            divisor = 255 if dataset == "PandasetDataset" else 1
            full_scale = _FULL_INTENSITY.get(dataset)
            return Feature(name, full_scale=full_scale, divisor=divisor, tanh=name in squashed)
        if name in ("timestamp", "time"):
            return Feature("time")
        return Feature(name, tanh=name in squashed, fill=0 if name == "elongation" else None)

    return [field(name) for name in used if name not in ("x", "y", "z")]
