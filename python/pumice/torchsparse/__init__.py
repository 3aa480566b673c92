"""TorchSparse's API on Pumice's kernels: that of 2.1, or after `install("1.4")` that of 1.4. After
either `install`, `import torchsparse` finds this package."""

import sys
from typing import Any

from pumice._engine.aliases import install_as, refuse
from pumice.torch import export
from pumice.torchsparse import _conventions, backend, backends, nn, utils
from pumice.torchsparse.operators import cat, generative_add
from pumice.torchsparse.tensor import PointTensor, SparseTensor

__all__ = [
    "PointTensor",
    "SparseTensor",
    "backend",
    "backends",
    "cat",
    "export",
    "generative_add",
    "install",
    "nn",
    "tune",
    "utils",
]

# That of the API, which callers test.
__version__ = _conventions.VERSIONS["2.1"]

__getattr__ = refuse(__name__, ["backbones"], "build the network from `nn`")

# TorchSparse's own files, from which some projects import, by the module that has their names.
_FILES = {
    "": "version",
    ".nn.functional": "nn.functional.conv nn.functional.devoxelize nn.functional.voxelize",
    ".nn.functional.conv_config": "nn.functional.conv.conv_config nn.functional.conv.conv_mode",
    ".nn.modules": "nn.modules.activation nn.modules.conv nn.modules.norm nn.modules.pooling",
    ".nn.utils": "nn.utils.apply nn.utils.kernel",
    ".utils": "utils.utils",
}


def install(version: str = "2.1") -> None:
    """Makes this package `torchsparse`, with the conventions of "2.1" or "1.4", for the rest of the
    process. Call it before importing code that uses TorchSparse, and before making any layer."""
    global __version__
    if version not in _conventions.VERSIONS:
        raise ValueError(f"install: the version is {version!r}; expected '2.1' or '1.4'")
    wanted = _conventions.VERSIONS[version]
    if sys.modules.get("torchsparse") is sys.modules[__name__] and wanted != __version__:
        raise RuntimeError(f"install: {__version__} is installed, and a process can have only one")
    aliases = {
        f"torchsparse.{file}": __name__ + module
        for module, files in _FILES.items()
        for file in files.split()
    }
    install_as("torchsparse", __name__, aliases)
    __version__, _conventions.is_1_4 = wanted, version == "1.4"


def tune(*args: Any, **kwargs: Any) -> None:
    """Has no effect: Pumice chooses no kernel by timing."""
