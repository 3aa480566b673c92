"""The settings of 2.1's convolutions. Of those, `kmap_mode` and `downsample_mode` change the
geometry, and the rest choose among TorchSparse's kernels and have no effect."""

from enum import Enum
from typing import Any

__all__ = [
    "ConvMode",
    "Dataflow",
    "clear_global_conv_config",
    "get_conv_mode",
    "get_default_conv_config",
    "get_downsample_mode",
    "get_global_conv_config",
    "get_kmap_mode",
    "set_conv_mode",
    "set_downsample_mode",
    "set_global_conv_config",
    "set_kmap_mode",
]


class Dataflow(Enum):
    ImplicitGEMM = 0
    GatherScatter = 1
    FetchOnDemand = 2
    CodedCSR = 3


class ConvMode(Enum):
    mode0 = 0
    mode1 = 1
    mode2 = 2


class _Config(dict[str, Any]):
    """Its items are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a convolution's config has no {name!r}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def copy(self) -> "_Config":
        return _Config(self)


# The first of each is the default.
_CHOICES = {
    "kmap_mode": ("hashmap_on_the_fly", "hashmap"),
    "downsample_mode": ("spconv", "minkowski"),
}

_default = _Config(
    {name: choices[0] for name, choices in _CHOICES.items()},
    dataflow=Dataflow.ImplicitGEMM,
    ifsort=False,
    split_mask_num=1,
    split_mask_num_bwd=3,
    epsilon=0.0,
    mm_thresh=0,
    FOD_fusion=True,
)
_global: Any = None
_conv_mode = ConvMode.mode0


def get_default_conv_config(conv_mode: ConvMode = ConvMode.mode0, training: bool = False) -> Any:
    """As in TorchSparse, this is the default itself, and not a copy."""
    return _default


def get_global_conv_config() -> Any:
    return _global


def set_global_conv_config(conv_config: Any) -> None:
    global _global
    _global = conv_config


def clear_global_conv_config() -> None:
    set_global_conv_config(None)


def get_conv_mode() -> ConvMode:
    return _conv_mode


def set_conv_mode(conv_mode: ConvMode | int) -> None:
    global _conv_mode
    _conv_mode = ConvMode(conv_mode)


def get_kmap_mode() -> str:
    return _choose(None, "kmap_mode")


def set_kmap_mode(kmap_mode: str) -> None:
    """Sets it in the default config."""
    _default.kmap_mode = _checked("kmap_mode", kmap_mode)


def get_downsample_mode() -> str:
    return _choose(None, "downsample_mode")


def set_downsample_mode(downsample_mode: str) -> None:
    """Sets it in the default config."""
    _default.downsample_mode = _checked("downsample_mode", downsample_mode)


def _choose(config: Any, name: str) -> str:
    """The setting of a layer's own config, or else of the global or the default one."""
    return _checked(name, (config or _global or _default).get(name) or _default[name])


def _checked(name: str, value: str) -> str:
    if value not in _CHOICES[name]:
        raise ValueError(f"{name} is {value!r}; expected {' or '.join(map(repr, _CHOICES[name]))}")
    return value
