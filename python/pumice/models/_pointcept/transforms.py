"""The recipe that a Pointcept config's `data.val` describes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pumice.models._pointcept.config import Section
from pumice.recipe import Center, Clip, Feature, Recipe, Scale

# What each data set, or the script that prepares it, makes of a scan's intensity.
_STRENGTHS = {
    "NuScenesDataset": Feature("intensity", full_scale=255, divisor=255),
    "SemanticKITTIDataset": Feature("intensity", full_scale=1),
    "WaymoDataset": Feature("intensity", tanh=True),
    **dict.fromkeys(
        (
            *("DefaultDataset", "AEODataset", "HM3DDataset", "S3DISDataset", "ScanNetDataset"),
            *("ScanNet200Dataset", "ScanNetPPDataset", "Structured3DDataset"),
        ),
        Feature("intensity"),
    ),
}
# These say where the data and its labels are.
_HARMLESS_FOR_DATA_SETS = (
    *("split", "data_root", "cache", "loop", "ignore_index", "test_cfg", "lr_file", "la_file"),
    "reference_label",
)
_INPUTS = {"coord", "grid_coord", "color", "normal", "strength", "feat", "index_valid_keys"}
_ZEROS = [Feature("constant", fill=0)] * 3
# Pointcept's grids end this far beyond their largest cell.
_MARGIN = 96


class _Builder:
    """Follows the transforms in order. Each method takes the section of one."""

    def __init__(self, strength: Feature) -> None:
        # By Pointcept's name for it, what each part of a point has become so far.
        self.parts = {
            "coord": [Feature("position")],
            "color": [Feature("color", full_scale=255)],
            "normal": [Feature("normal")],
            "strength": [strength],
        }
        self.voxel_size: Any = None
        self.before: list[Any] = []
        self.after: list[Any] = []
        self.recipe: Recipe | None = None

    def move(self, step: Any) -> None:
        (self.before if self.voxel_size is None else self.after).append(step)

    def center(self, transform: Section) -> None:
        self.move(Center() if transform.take("apply_z", True) else Center(z=None))

    def clip(self, transform: Section) -> None:
        bounds = tuple(transform.take("point_cloud_range", (-80, -80, -3, 80, 80, 1)))
        self.move(Clip(bounds[:3], bounds[3:]))

    def scale(self, transform: Section) -> None:
        low, high = factors = transform.take("scale", (0.95, 1.05))
        if low != high:
            raise transform.unsupported("scale", factors, "one fixed factor, twice")
        transform.take("anisotropic", None)
        self.move(Scale(low))

    def normalize_color(self, _transform: Section) -> None:
        self.parts["color"] = [replace(x, divisor=x.divisor * 255) for x in self.parts["color"]]

    def drop(self, transform: Section, part: str) -> None:
        transform.require("drop_ratio", 1, default=0.2)
        transform.require("drop_application_ratio", 1, default=0.5)
        self.parts[part] = _ZEROS

    def assign(self, transform: Section, targets: Callable[[Any], Any]) -> None:
        entries = transform.take("keys_dict", None) or {}
        if _INPUTS & set(targets(entries)):
            raise transform.unsupported("keys_dict", entries, "no change to the network's input")

    def sample(self, transform: Section) -> None:
        if self.voxel_size is not None:
            raise ValueError(f"{transform} is a second GridSample, which is not supported")
        self.voxel_size = transform.take("grid_size", 0.05)
        transform.require("mode", "train")
        transform.require("return_grid_coord", True, default=False)
        transform.take_some(["hash_type", "return_inverse", "return_min_coord"])
        transform.take_some(["return_displacement", "project_displacement"])

    def collect(self, transform: Section) -> None:
        if self.voxel_size is None:
            raise ValueError(f"{transform} is Collect, but no GridSample comes before it")
        if "grid_coord" not in (keys := transform.take("keys")):
            raise transform.unsupported("keys", keys, "'grid_coord' among them")
        names = transform.take("feat_keys")
        if not set(names) <= set(self.parts):
            raise transform.unsupported("feat_keys", names, f"some of {', '.join(self.parts)}")
        self.recipe = Recipe(
            self.voxel_size,
            [feature for name in names for feature in self.parts[name]],
            shift=True,
            margin=_MARGIN,
            max_points=1,
            before=self.before,
            after=self.after if "coord" in names else (),
        )


_TRANSFORMS: dict[str, Callable[[_Builder, Section], object]] = {
    "CenterShift": _Builder.center,
    "Collect": _Builder.collect,
    "Copy": lambda builder, transform: builder.assign(transform, dict.values),
    "GridSample": _Builder.sample,
    "NormalizeColor": _Builder.normalize_color,
    "PointClip": _Builder.clip,
    "PositiveShift": lambda builder, _: builder.move(Center("least", "least", "least")),
    "RandomDropColor": lambda builder, transform: builder.drop(transform, "color"),
    "RandomDropNormal": lambda builder, transform: builder.drop(transform, "normal"),
    "RandomScale": _Builder.scale,
    "ToTensor": lambda _builder, _transform: None,
    "Update": lambda builder, transform: builder.assign(transform, dict.keys),
}


def read_recipe(data_set: Section) -> Recipe:
    builder = _Builder(data_set.choose("type", _STRENGTHS))
    data_set.require("test_mode", False)
    data_set.require("timing_embedding", False)
    if list(sweeps := data_set.take("timestamp", (0,))) != [0]:
        raise data_set.unsupported("timestamp", sweeps, "(0,), which is a single sweep")
    for index, values in enumerate(data_set.take("transform")):
        transform = Section(values, data_set.name(f"transform[{index}]"))
        if builder.recipe is not None:
            raise ValueError(f"{transform} comes after Collect, which is not supported")
        apply = transform.choose("type", _TRANSFORMS)
        apply(builder, transform)
        transform.finish()
    data_set.finish(*_HARMLESS_FOR_DATA_SETS)
    if builder.recipe is None:
        raise ValueError(f"{data_set.name('transform')} has no Collect, which names the features")
    return builder.recipe
