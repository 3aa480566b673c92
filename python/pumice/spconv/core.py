"""spconv's choices of algorithm, which are accepted and ignored."""

from enum import Enum


class ConvAlgo(Enum):
    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


class AlgoHint(Enum):
    NoHint = 0
    Fowrard = 1  # spconv's spelling.
    BackwardInput = 2
    BackwardWeight = 4
