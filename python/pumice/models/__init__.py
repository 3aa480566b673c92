"""Well-known networks, written on `pumice.torch`, and their import from the projects that train
them."""

from pumice.models._import import load
from pumice.models._pipeline import Pipeline

__all__ = [
    "Pipeline",
    "load",
]

# Pickles then name these by their public paths, which will last.
for _name in __all__:
    globals()[_name].__module__ = __name__
