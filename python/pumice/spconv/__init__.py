"""spconv 2.3's API on Pumice's kernels. After `install()`, `import spconv` finds this package."""

import importlib
import importlib.util
import pkgutil
import sys

from pumice.spconv import constants
from pumice.spconv.core import AlgoHint, ConvAlgo

__all__ = ["SPCONV_VERSION_NUMBERS", "AlgoHint", "ConvAlgo", "constants", "install"]

# That of the API, which callers test.
__version__ = "2.3.8"
SPCONV_VERSION_NUMBERS = [2, 3, 8]


def install() -> None:
    """Makes this package `spconv` for the rest of the process. Call it before importing code that
    uses spconv. Where cumm is not installed, it also supplies `cumm.tensorview.from_numpy`."""
    package = sys.modules[__name__]
    if sys.modules.get("spconv", package) is not package:
        raise RuntimeError("install: spconv is already imported; call install() before that import")
    aliases = {"spconv": __name__}
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        if "._" not in module.name:
            aliases[module.name.removeprefix("pumice.")] = module.name
    if importlib.util.find_spec("cumm") is None:
        aliases["cumm"] = f"{__name__}._cumm"
        aliases["cumm.tensorview"] = f"{__name__}._cumm.tensorview"
    sys.modules.update({alias: importlib.import_module(name) for alias, name in aliases.items()})
