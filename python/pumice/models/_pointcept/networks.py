"""The network that a Pointcept config's `model` describes."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar

from pumice.models._litept import LitePT
from pumice.models._minkunet import MinkUNet
from pumice.models._point_transformer import PointTransformer
from pumice.models._pointcept.config import Section
from pumice.models._ptv3 import PTv3
from pumice.models._segmentor import Segmentor
from pumice.models._sonata import Sonata
from pumice.models._spunet import SpUNet
from pumice.models._transformer_blocks import BlockOptions
from pumice.models._unet import UNet

_T = TypeVar("_T")

Backbone: TypeAlias = PointTransformer | UNet

_TRANSFORMER_OPTIONS = (
    *("stride", "drop_path", "shuffle_orders"),
    *(field.name for field in dataclasses.fields(BlockOptions)),
)
# These choose how Pointcept computes attention, matter only in its training, or belong to the norms
# for each data set. Without flash attention a patch is no larger than the smallest cloud of a
# batch, which for one cloud changes nothing.
_HARMLESS_FOR_TRANSFORMERS = (
    *("enable_flash", "upcast_attention", "upcast_softmax", "attn_drop", "traceable"),
    *("pdnorm_decouple", "pdnorm_adaptive", "pdnorm_affine", "pdnorm_conditions"),
)


def _construct(kind: type[_T], section: Section, **arguments: Any) -> _T:
    try:
        return kind(**arguments)
    except (TypeError, ValueError, IndexError, AttributeError, RuntimeError) as error:
        raise ValueError(f"{section} is not a valid {kind.__name__}: {error}") from None


def build_transformer(
    kind: type[PointTransformer], section: Section, **defaults: Any
) -> tuple[Backbone, int]:
    """Returns the backbone and its input channels, as each builder does."""
    for key in "enable_rpe", "pdnorm_bn", "pdnorm_ln":
        section.require(key, False)
    named = inspect.signature(kind).parameters
    arguments = {name: entry.default for name, entry in named.items() if name != "options"}
    # Before 2025, `enc_mode` was `cls_mode`.
    arguments |= defaults | {"enc_mode": section.take("cls_mode", False)}
    arguments |= section.take_some([*arguments, *_TRANSFORMER_OPTIONS])
    section.finish(*_HARMLESS_FOR_TRANSFORMERS)
    network = _construct(kind, section, **arguments)
    # Pointcept pads a grid once, for the encoder's patches, whatever size the decoder asks for.
    sizes = arguments["dec_patch_size"], arguments["enc_patch_size"]
    attends = arguments.get("dec_attn", arguments["dec_depths"])
    if not arguments["enc_mode"] and any(a != b and used for a, b, used in zip(*sizes, attends)):  # noqa: B905
        raise section.unsupported("dec_patch_size", sizes[0], "the encoder's size on each grid")
    return network, arguments["in_channels"]


def _build_spunet(section: Section, **defaults: Any) -> tuple[Backbone, int]:
    for key in "enc_mode", "cls_mode":
        section.require(key, False)
    arguments = {key: section.take(key) for key in ("in_channels", "num_classes")}
    arguments |= defaults | section.take_some(
        ["base_channels", "channels", "layers", "bn_momentum"]
    )
    section.finish()
    return _construct(SpUNet, section, **arguments), arguments["in_channels"]


def _build_minkunet(section: Section, **shape: Any) -> tuple[Backbone, int]:
    section.require("dimension", 3)
    arguments = {key: section.take(key) for key in ("in_channels", "out_channels")}
    section.finish()
    return _construct(MinkUNet, section, **arguments, **shape), arguments["in_channels"]


def _minkunets() -> dict[str, Callable[[Section], tuple[Backbone, int]]]:
    encoders = {14: (1,) * 4, 18: (2,) * 4, 34: (2, 3, 4, 6), 50: (2, 3, 4, 6), 101: (2, 3, 4, 23)}
    widths = {
        (256, 128, 96, 96): ["14", "18", "34", "34A", "34C", "50", "101"],
        (128, 128, 96, 96): ["14A", "18A"],
        (128, 128, 128, 128): ["14B", "18B"],
        (192, 192, 128, 128): ["14C"],
        (384, 384, 384, 384): ["14D", "18D"],
        (256, 128, 64, 32): ["34B"],
    }
    return {
        f"MinkUNet{name}": partial(
            _build_minkunet,
            channels=(32, 64, 128, 256, *decoder),
            layers=encoders[depth] + (1 if depth == 14 else 2,) * 4,
            bottleneck=depth >= 50,
        )
        for decoder, names in widths.items()
        for name in names
        for depth in [int(name.rstrip("ABCD"))]
    }


# Pointcept's copy of Sonata has PTv3's sizes for defaults.
_PTV3_SIZES = {
    name: entry.default
    for name, entry in inspect.signature(PTv3).parameters.items()
    if name.startswith(("enc_", "dec_"))
}
_BACKBONES: dict[str, Callable[[Section], tuple[Backbone, int]]] = {
    "PT-v3m1": partial(build_transformer, PTv3),
    "PT-v3m2": partial(build_transformer, Sonata, **_PTV3_SIZES),
    "LitePT-v1": partial(build_transformer, LitePT),
    "SpUNet-v1m1": _build_spunet,
    "SpUNet-v1m2": partial(_build_spunet, bn_eps=1e-5, bn_momentum=0.1),
    **_minkunets(),
}


def build_segmentor(model: Section) -> tuple[Segmentor, int]:
    """Returns the network and its input channels."""
    has_head = model.choose("type", {"DefaultSegmentor": False, "DefaultSegmentorV2": True})
    section = model.section("backbone")
    backbone, in_channels = section.choose("type", _BACKBONES)(section)
    classes = 0
    if has_head:
        classes = model.take("num_classes")
        if (given := model.take("backbone_out_channels")) != backbone.out_channels and classes:
            raise ValueError(
                f"{model.name('backbone_out_channels')} is {given!r}, but the backbone gives "
                f"{backbone.out_channels} channels"
            )
        if model.take("freeze_backbone", False):
            backbone.requires_grad_(False)
    model.finish("criteria")
    return _construct(Segmentor, model, backbone=backbone, num_classes=classes), in_channels
