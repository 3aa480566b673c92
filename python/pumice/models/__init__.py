"""Well-known networks, written on `pumice.torch`, and their import from the projects that train
them."""

from pumice.models._centerpoint import CenterPoint
from pumice.models._import import load
from pumice.models._litept import LitePT
from pumice.models._minkunet import MinkUNet
from pumice.models._pipeline import Pipeline
from pumice.models._ptv3 import PTv3
from pumice.models._second import SECOND
from pumice.models._segmentor import Segmentor
from pumice.models._sonata import Sonata
from pumice.models._spunet import SpUNet
from pumice.models._voxelnext import VoxelNeXt

__all__ = [
    "SECOND",
    "CenterPoint",
    "LitePT",
    "MinkUNet",
    "PTv3",
    "Pipeline",
    "Segmentor",
    "Sonata",
    "SpUNet",
    "VoxelNeXt",
    "load",
]

# Pickles then name these by their public paths, which will last.
for _name in __all__:
    globals()[_name].__module__ = __name__
