"""Reads OpenPCDet's YAML, and keeps track of the keys that were used."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

_BASE_KEY = "_BASE_CONFIG_"
_MOST_NESTING = 32
_REQUIRED: Any = object()


class Count:
    """The kind of an integer that must be at least 1. A plain `int` may be 0."""


class Fraction:
    """The kind of a number from 0 to 1."""


_EXPECTED = {
    int: "an integer from 0 up",
    Count: "an integer from 1 up",
    float: "a number",
    Fraction: "a number from 0 to 1",
    bool: "true or false",
    str: "text",
}


class Section:
    """A mapping in a config. Its errors name the key."""

    def __init__(self, entries: dict[Any, Any], place: str = "") -> None:
        self.place = place
        self._entries = entries
        self._used: set[str] = {_BASE_KEY}
        self._parts: list[Section] = []

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def name(self, key: str) -> str:
        return f"{self.place}.{key}" if self.place else str(key)

    def has(self, key: str) -> bool:
        return self._entries.get(key) is not None

    def is_list(self, key: str) -> bool:
        return isinstance(self._entries.get(key), list)

    def read(self, key: str, kind: Any, default: Any = _REQUIRED, count: int | None = None) -> Any:
        """`kind` is Section, a key of `_EXPECTED`, or a list of one kind. A list must have `count`
        items if that is given, and otherwise any but none."""
        self._used.add(key)
        if not self.has(key):
            if default is _REQUIRED:
                raise ValueError(f"{self.name(key)} is missing")
            return default
        value = self._convert(self._entries[key], kind, self.name(key))
        if count is not None and len(value) != count:
            raise ValueError(f"{self.name(key)} has {len(value)} values; expected {count}")
        return value

    def choose(self, key: str, *supported: Any, default: Any = _REQUIRED) -> Any:
        value = self.read(key, type(supported[0]), default)
        if value not in supported:
            raise ValueError(
                f"{self.name(key)} is {value}, which is not supported; expected "
                f"{' or '.join(map(str, supported))}"
            )
        return value

    def ignore(self, *keys: str) -> None:
        """For keys that do not change the boxes."""
        self._used.update(keys)

    def unused(self) -> list[str]:
        """Of this section and of those that were read from it."""
        own = [self.name(key) for key in self if key not in self._used and self.has(key)]
        return own + [name for part in self._parts for name in part.unused()]

    def _convert(self, value: Any, kind: Any, name: str) -> Any:
        if isinstance(kind, list):
            if not isinstance(value, list) or not value:
                raise ValueError(f"{name} is {_describe(value)}; expected a list of one or more")
            return [self._convert(item, kind[0], f"{name}[{i}]") for i, item in enumerate(value)]
        if kind is Section:
            if not isinstance(value, dict):
                raise ValueError(f"{name} is {_describe(value)}; expected a mapping")
            self._parts.append(Section(value, name))
            return self._parts[-1]
        if not _is_kind(value, kind):
            raise ValueError(f"{name} is {_describe(value)}; expected {_EXPECTED[kind]}")
        return value


def _is_kind(value: Any, kind: Any) -> bool:
    if kind in (int, Count):
        return type(value) is int and value >= (kind is Count)
    if kind in (float, Fraction):
        is_number = type(value) in (int, float) and abs(value) < math.inf
        return is_number and (kind is float or 0 <= value <= 1)
    return type(value) is kind


def _describe(value: Any) -> str:
    if isinstance(value, list | dict) and value:
        return "a list" if isinstance(value, list) else "a mapping"
    return repr(value)


def read_config(path: Path) -> Section:
    return Section(_merge({}, _parse(path), path, 0))


def _parse(path: Path) -> dict[Any, Any]:
    with path.open("rb") as file:
        try:
            entries = yaml.safe_load(file)
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(f"it is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(entries, dict):
        raise ValueError(f"'{path}' holds {_describe(entries)}; expected a mapping")
    return entries


def _merge(merged: dict[Any, Any], entries: dict[Any, Any], path: Path, depth: int) -> Any:
    """A section's base goes in first. Mappings are then merged, and anything else is replaced."""
    if depth > _MOST_NESTING:
        raise ValueError(f"sections and {_BASE_KEY} nest over {_MOST_NESTING} deep, or in a cycle")
    if _BASE_KEY in entries:
        base = _find_base(Path(str(entries[_BASE_KEY])), path)
        merged.update(_merge({}, _parse(base), base, depth + 1))
    for key, value in entries.items():
        if isinstance(value, dict):
            earlier = merged.get(key)
            value = _merge(earlier if isinstance(earlier, dict) else {}, value, path, depth + 1)
        merged[key] = value
    return merged


def _find_base(name: Path, config: Path) -> Path:
    """OpenPCDet looks from its working folder, which is `tools`. We also look from the folders
    above the config, and for files that were copied out together."""
    folders = [Path.cwd(), *config.absolute().parents]
    places = [folder / tools / name for folder in folders for tools in ("", "tools")]
    tails = [Path(*name.parts[i:]) for i in range(1, len(name.parts))]
    places += [folder / tail for tail in tails for folder in folders[1:3]]
    for place in places:
        if place.is_file() and not place.samefile(config):
            return place
    raise ValueError(
        f"cannot find its base config '{name}' from here or from any folder above it; put that "
        "file beside it"
    )
