"""Runs a Pointcept config, and hands out its settings."""

import builtins
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

_T = TypeVar("_T")

_REQUIRED: Any = object()


class Unavailable:
    """A constant that a config imports from a module of Pointcept's which is not at hand."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


class Section:
    """One dict of a config. It remembers which keys were asked for, so that none is overlooked."""

    def __init__(self, values: object, place: str) -> None:
        if not isinstance(values, Mapping):
            raise ValueError(f"{place} is {values!r}; expected a dict")
        self._values, self._place = dict(values), place

    def __str__(self) -> str:
        return self._place

    def name(self, key: str) -> str:
        return f"{self._place}.{key}" if self._place else key

    def take(self, key: str, default: Any = _REQUIRED) -> Any:
        if key not in self._values and default is _REQUIRED:
            raise ValueError(f"the config has no {self.name(key)}")
        return self._values.pop(key, default)

    def take_some(self, keys: Iterable[str]) -> dict[str, Any]:
        return {key: self.take(key) for key in keys if key in self._values}

    def section(self, key: str, keeps: bool = False) -> "Section":
        """With `keeps`, the key is left to be taken again."""
        values = self.take(key)
        if keeps:
            self._values[key] = values
        return Section(values, self.name(key))

    def choose(self, key: str, choices: Mapping[str, _T]) -> _T:
        value = self.take(key)
        if not isinstance(value, str) or value not in choices:
            raise self.unsupported(key, value, f"one of {', '.join(choices)}")
        return choices[value]

    def require(self, key: str, wanted: object, default: object = _REQUIRED) -> None:
        """By default a key that is absent has the wanted value."""
        value = self.take(key, wanted if default is _REQUIRED else default)
        if value != wanted:
            raise self.unsupported(key, value, repr(wanted))

    def unsupported(self, key: str, value: object, expected: str) -> ValueError:
        return ValueError(
            f"{self.name(key)} is {value!r}, which is not supported; expected {expected}"
        )

    def finish(self, *harmless: str) -> None:
        """Refuses any key that was not taken, unless it cannot change the result."""
        if unknown := [self.name(key) for key in self._values if key not in harmless]:
            raise ValueError(f"the config sets {', '.join(unknown)}, which is not supported")


def read_config(path: Path) -> Section:
    return Section(_with_bases(path, ()), "")


def _with_bases(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise ValueError(f"the config '{path}' is its own base")
    settings = _run(path)
    names = settings.pop("_base_", [])
    inherited: dict[str, Any] = {}
    for name in names if isinstance(names, list | tuple) else [names]:
        base = path.parent / str(name)
        if not base.is_file():
            raise ValueError(f"'{path}' names the base config '{base}', which does not exist")
        given = _with_bases(base, (*children, path.resolve()))
        if twice := sorted(given.keys() & inherited.keys()):
            raise ValueError(f"two bases of '{path}' both set {', '.join(twice)}")
        inherited |= given
    return _merge(inherited, settings)


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A dict changes the one that it inherits key by key, unless it has `_delete_`."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            inherits = isinstance(base.get(key), dict) and not value.get("_delete_")
            value = _merge(base[key] if inherits else {}, value)
        if key != "_delete_":
            merged[key] = value
    return merged


def _run(path: Path) -> dict[str, Any]:
    def import_module(name: str, *arguments: Any) -> ModuleType:
        if name.partition(".")[0] == "pointcept":
            return _find_constants(name, path)
        return builtins.__import__(name, *arguments)

    source = path.read_bytes()
    names: dict[str, Any] = {"__name__": path.stem, "__file__": str(path)}
    names["__builtins__"] = vars(builtins) | {"__import__": import_module}
    try:
        exec(compile(source, path, "exec"), names)
    except Exception as error:
        raise ValueError(f"running '{path}' raised {type(error).__name__}: {error}") from None
    return {name: value for name, value in names.items() if not name.startswith("__")}


def _find_constants(name: str, config: Path) -> ModuleType:
    """Configs import lists of class names. In a checkout of Pointcept this runs the one file that
    has them, since the packages around it need Pointcept's dependencies."""
    module = ModuleType(name)
    for folder in config.resolve().parents:
        if (file := folder.joinpath(*name.split(".")).with_suffix(".py")).is_file():
            vars(module).update(_run(file))
            return module
    vars(module)["__getattr__"] = lambda constant: Unavailable(f"{name}.{constant}")
    return module
