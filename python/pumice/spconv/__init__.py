"""spconv 2.3's API on Pumice's kernels. After `install()`, `import spconv` finds this package."""

import importlib.util

from pumice._engine.aliases import install_as
from pumice.spconv import constants
from pumice.spconv.core import AlgoHint, ConvAlgo

__all__ = ["SPCONV_VERSION_NUMBERS", "AlgoHint", "ConvAlgo", "constants", "install"]

# That of the API, which callers test.
__version__ = "2.3.8"
SPCONV_VERSION_NUMBERS = [2, 3, 8]


def install() -> None:
    """Makes this package `spconv` for the rest of the process. Call it before importing code that
    uses spconv. Where cumm is not installed, it also supplies `cumm.tensorview.from_numpy`."""
    aliases = {}
    if importlib.util.find_spec("cumm") is None:
        aliases = {"cumm": f"{__name__}._cumm", "cumm.tensorview": f"{__name__}._cumm.tensorview"}
    install_as("spconv", __name__, aliases)
