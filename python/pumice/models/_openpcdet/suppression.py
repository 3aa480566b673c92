"""From NMS_CONFIG to groups of classes."""

from collections.abc import Sequence

from pumice.models._detection.heads import Group
from pumice.models._openpcdet.config import Count, Fraction, Section

_LIMITS = {"NMS_THRESH": Fraction, "NMS_PRE_MAXSIZE": Count, "NMS_POST_MAXSIZE": Count}


def read_group(nms: Section, labels: Sequence[int]) -> Group:
    return Group(labels, *(nms.read(key, kind) for key, kind in _LIMITS.items()))


def read_class_groups(nms: Section, classes: int) -> list[Group]:
    """Each limit is a list, with a value for each class."""
    limits = [nms.read(key, [kind], count=classes) for key, kind in _LIMITS.items()]
    return [Group([label], *own) for label, own in enumerate(zip(*limits, strict=True))]
