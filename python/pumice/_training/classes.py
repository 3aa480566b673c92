"""A model's classes, and the codes that files have for them."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from pumice._core import training
from pumice._training.dice import Floats
from pumice._training.scenes.points import Kind

CODES = 256
NOISE = frozenset({7, 18})
_NEVER_CLASSIFIED, _UNCLASSIFIED = 0, 1
_CODES_OF_KIND = {Kind.GROUND: {2}, Kind.VEGETATION: {3, 4, 5}, Kind.BUILDING: {6}}
# A code with a smaller share of the points does not add a class to a model that is tuned.
_NOTABLE_SHARE = 0.01


class Classes:
    """Names, each with its codes. A run writes the first of a class's codes."""

    def __init__(self, codes: Mapping[str, Sequence[int]]) -> None:
        self.codes = {name: list(own) for name, own in codes.items()}
        self.names = list(codes)
        # Each code's label, as `Points` has them.
        self.labels: NDArray[np.int16] = np.full(CODES, Kind.UNKNOWN, np.int16)
        for index, own in enumerate(self.codes.values()):
            self.labels[own] = len(Kind) + index

    def __len__(self) -> int:
        return len(self.names)

    def counts(self, code_counts: NDArray[np.int64]) -> list[int]:
        return [int(code_counts[own].sum()) for own in self.codes.values()]

    def kinds(self) -> NDArray[np.int16]:
        """For each label, the kind of generated point that it stands for."""
        kinds = [*Kind]
        for own in self.codes.values():
            matching = (kind for kind, codes in _CODES_OF_KIND.items() if own[0] in codes)
            kinds.append(next(matching, Kind.UNKNOWN))
        return np.array(kinds, np.int16)

    def targets(self) -> Floats:
        """[labels, classes]: 1 where a point with that label may have that class."""
        allowed = np.ones((len(Kind), len(self)), np.bool_)
        named = {
            kind: np.array([bool(codes.intersection(own)) for own in self.codes.values()])
            for kind, codes in _CODES_OF_KIND.items()
        }
        ground, building = named[Kind.GROUND], named[Kind.BUILDING]
        allowed[Kind.BRIDGE] = ~ground
        allowed[Kind.CLUTTER] = ~ground & ~building if (~ground & ~building).any() else ~ground
        unclaimed = ~np.any(list(named.values()), axis=0)
        for kind, own in named.items():
            allowed[kind] = own if own.any() else unclaimed
        # A kind that fits no class teaches nothing.
        allowed[~allowed.any(axis=1)] = True
        return np.vstack([allowed, np.eye(len(self))]).astype(np.float32)


def parse_classes(words: Sequence[str]) -> Classes:
    """Takes words such as "vegetation=5,3,4"."""
    codes: dict[str, list[int]] = {}
    for word in words:
        name, _, numbers = word.rpartition("=")
        parts = [part.strip() for part in numbers.split(",")]
        if not name or not all(part.isdecimal() and int(part) < CODES for part in parts):
            raise ValueError(
                f"got the class '{word}'; expected a name and codes from 0 to 255, such as "
                "vegetation=5,3,4"
            )
        if not name.isprintable() or len(name.encode()) > 256:
            raise ValueError(
                f"got the class {name!r}; expected a printable name of 256 bytes at most"
            )
        if name in codes:
            raise ValueError(f"the class '{name}' is given twice; join its codes with commas")
        codes[name] = [int(part) for part in parts]
    used = [code for own in codes.values() for code in own]
    if repeated := [code for code in set(used) if used.count(code) > 1]:
        raise ValueError(f"the code {repeated[0]} is given twice; a code belongs to one class")
    if len(codes) < 2:
        raise ValueError("got one class; expected two or more to tell apart")
    return Classes(codes)


def find_classes(code_counts: NDArray[np.int64], tuned: Classes | None, is_asprs: bool) -> Classes:
    """A class for each code that the tiles use. A model that is tuned keeps its own classes if the
    tiles have them all, and otherwise those that they have."""
    present = [int(code) for code in np.flatnonzero(code_counts)]
    if is_asprs and len(present) > 2:
        present = [code for code in present if code != _NEVER_CLASSIFIED]
    codes: dict[str, list[int]] = {}
    if tuned is not None:
        codes = {name: own for name, own in tuned.codes.items() if code_counts[own].any()}
        if len(codes) == len(tuned):
            is_notable = code_counts >= _NOTABLE_SHARE * code_counts.sum()
            present = [c for c in present if is_notable[c] and (c > _UNCLASSIFIED or not is_asprs)]
    for code in present:
        if not any(code in own for own in codes.values()):
            name = training.asprs_name(code) if is_asprs else ""
            codes[name if name and name not in codes else f"class {code}"] = [code]
    if len(codes) < 2:
        raise ValueError(
            f"every point has the class {', '.join(map(str, present))}; training needs tiles that "
            "are classified, into two classes or more"
        )
    return Classes(codes)
