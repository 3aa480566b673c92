"""The arguments that `export` calls a model with, and the voxels that they hold."""

import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from pumice._engine.autograd import run_layer
from pumice._engine.export.recorder import ExportError
from pumice._engine.export.torch_rules import CASTS
from pumice._engine.sites import Sites
from pumice._engine.tensor import SparseBase


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """What nested lists, tuples and dicts hold, each with its keys joined by dots."""
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        tree = dict(zip(tree._fields, tree, strict=True))
    if isinstance(tree, Mapping | list | tuple):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from leaves(branch, f"{path}.{key}" if path else str(key))
    else:
        yield path, tree


def features_of(leaf: Any) -> Any:
    return leaf._features if isinstance(leaf, SparseBase) else leaf


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        for module, was_training in modes:
            module.training = was_training


def _copied(tree: Any) -> Any:
    if isinstance(tree, Tensor):
        return tree.detach().clone()
    if isinstance(tree, SparseBase):
        sparse = copy.copy(tree)
        sparse._features = _copied(tree._features)
        return sparse
    if isinstance(tree, MutableMapping):
        mapping = copy.copy(tree)
        for key, branch in tree.items():
            mapping[key] = _copied(branch)
        return mapping
    if isinstance(tree, list | tuple):
        branches = map(_copied, tree)
        return type(tree)(*branches) if hasattr(tree, "_fields") else type(tree)(branches)
    return tree


class Example:
    """A model's arguments. They hold one sparse tensor, or else the model makes one inside."""

    def __init__(self, model: nn.Module, given: Any) -> None:
        if not isinstance(given, SparseBase | Mapping | tuple | list):
            raise TypeError(
                f"export: the example is a {type(given).__name__}; expected a sparse tensor, "
                "a dict or a tuple of arguments"
            )
        self.is_one_tensor = isinstance(given, SparseBase)
        self._arguments = tuple(given) if isinstance(given, tuple | list) else (given,)
        found = [item for item in leaves(self._arguments) if isinstance(item[1], SparseBase)]
        if len(found) > 1:
            raise ValueError(
                f"export: the example has {len(found)} sparse tensors; a file takes one"
            )
        if found:
            self._path, sparse = found[0]
            self.sites: Sites = sparse._find_sites()
            self.batches: int = sparse._count_batches()
            self.usual_axes: str | None = sparse._usual_axes
        else:
            self._path, self.sites = _find_input(model, _copied(self._arguments))
            self.batches, self.usual_axes = self.sites.count_batches(), None
        self.features = self._features_in(self._arguments).detach()
        if self.sites.rows == 0:
            raise ValueError("export: the example has no voxels, so it could check nothing")

    def copy(self) -> tuple[tuple[Any, ...], Tensor]:
        """Arguments that the model may change in place, and the features among them."""
        arguments = _copied(self._arguments)
        return arguments, self._features_in(arguments)

    def _features_in(self, arguments: tuple[Any, ...]) -> Tensor:
        features: Tensor = features_of(dict(leaves(arguments))[self._path])
        return features


class _ReachedLayer(Exception):
    """Ends a run that has shown what it was for."""


class _InputFinder(TorchFunctionMode):
    """Follows each matrix of floats among the arguments as far as the first layer on voxels."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        super().__init__()
        self.sites: Sites | None = None
        self.paths: set[str] = set()
        self._sources: Any = WeakIdKeyDictionary()
        for path, leaf in leaves(arguments):
            if isinstance(leaf, Tensor) and leaf.is_floating_point() and leaf.ndim == 2:
                self._sources[leaf] = {path}

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        read = args[:1] if func is run_layer or func.__name__ in CASTS else [args, kwargs]
        tensors = (leaf for _, leaf in leaves(read) if isinstance(leaf, Tensor))
        paths = {path for tensor in tensors for path in self._sources.get(tensor, ())}
        if func is run_layer and args[2][0] is not None:
            self.sites, self.paths = args[2][0], paths
            raise _ReachedLayer
        result = func(*args, **kwargs or {})
        for _, leaf in leaves(result):
            if isinstance(leaf, Tensor) and leaf.is_floating_point():
                self._sources[leaf] = paths
        return result


def _find_input(model: nn.Module, arguments: tuple[Any, ...]) -> tuple[str, Sites]:
    """Where the arguments hold the features of the first layer on voxels, and its voxels."""
    finder = _InputFinder(arguments)
    with suppress(_ReachedLayer), evaluating(model), finder:
        model(*arguments)
    if finder.sites is None:
        raise ExportError(
            "export: the model runs none of Pumice's layers on the example; if it is written for "
            "spconv, call `pumice.spconv.install()` before importing it, and likewise for "
            "`pumice.minkowski` and `pumice.torchsparse`"
        )
    if len(finder.paths) != 1:
        raise ExportError(
            f"export: the first layer's features come from the arguments {sorted(finder.paths)}; "
            "expected one matrix of floats, so join any others to it outside the model"
        )
    return finder.paths.pop(), finder.sites
