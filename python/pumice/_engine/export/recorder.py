"""The graph that `export` builds, and what it knows of each tensor that it follows."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from pumice._engine.sites import Sites, Window


class ExportError(RuntimeError):
    """A model does something that a model file cannot express."""


class Unsupported(Exception):
    """The reason why one call cannot be exported."""


@dataclass(frozen=True)
class Value:
    """A node's result."""

    node: str
    channels: int
    # None for a row for each batch, and for a dense grid.
    sites: Sites | None
    is_dense: bool = False
    channels_first: bool = False
    # Set for a mask, which is whether the node's result is greater than this.
    threshold: float | None = None
    # Set for a view as [rows, groups, channels of a group], which can only be summed.
    groups: int | None = None


class Recorder:
    def __init__(self, features: Tensor, sites: Sites) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.tensors: dict[str, dict[str, Tensor]] = {}
        # Those that PyTorch computed in.
        self.dtypes: set[torch.dtype] = set()
        # For each node that gives boxes, its inputs, and the tensors that PyTorch had for them.
        self.box_inputs: dict[str, list[tuple[Value, Tensor]]] = {}
        # The path of the module that is running.
        self.scope = ""
        self._values: Any = WeakIdKeyDictionary()
        self._versions: Any = WeakIdKeyDictionary()
        self._name_counts = Counter(["input"])
        self._voxel_nodes = [("input", sites)]
        # Each node with a window, and its input voxels.
        self._windows: list[tuple[str, Window, Sites]] = []
        self.bind(features, Value("input", features.shape[1], sites))

    def bind(self, tensor: Tensor, value: Value) -> None:
        self._values[tensor] = value
        self._versions[tensor] = tensor._version
        if tensor.is_floating_point():
            self.dtypes.add(tensor.dtype)

    def follows(self, argument: object) -> bool:
        return isinstance(argument, Tensor) and argument in self._values

    def is_stale(self, tensor: Tensor) -> bool:
        """Whether its memory was written through another tensor since its node made it."""
        return bool(tensor._version != self._versions[tensor])

    def value_or_mask(self, argument: object) -> Value:
        if not self.follows(argument):
            raise Unsupported("an operand does not come from the model's input features")
        value: Value = self._values[argument]
        return value

    def value(self, argument: object, sites: Sites | None = None) -> Value:
        """`sites` are those that a layer took the tensor to be on."""
        value = self.value_or_mask(argument)
        if value.threshold is not None:
            raise Unsupported("a comparison can be used only to prune")
        if value.groups is not None:
            raise Unsupported("a view of the channels in groups can only be summed or averaged")
        if sites is not None and (value.sites is None or not value.sites.has_same_rows(sites)):
            raise Unsupported("its voxels were changed outside any layer")
        return value

    def constant(self, argument: Tensor | None) -> Tensor | None:
        if self.follows(argument):
            raise Unsupported("a weight depends on the model's input")
        return argument

    def add(
        self,
        op: str,
        inputs: list[Value],
        tensors: dict[str, Tensor | None] | None = None,
        attributes: dict[str, Any] | None = None,
        **changes: Any,
    ) -> Value:
        """Adds a node, whose value is like that of its first input but for `changes`."""
        stem = f"{self.scope}/{op}" if self.scope else op
        self._name_counts[stem] += 1
        name = stem if self._name_counts[stem] == 1 else f"{stem}#{self._name_counts[stem]}"
        sources = [value.node for value in inputs]
        self.nodes.append({"name": name, "op": op, "inputs": sources, **(attributes or {})})
        # The model may change a constant later, but not a parameter, so those need no copy.
        self.tensors[name] = {
            role: tensor.detach().to("cpu", copy=not _is_parameter(tensor))
            for role, given in (tensors or {}).items()
            if (tensor := self.constant(given)) is not None
        }
        value = replace(inputs[0], node=name, **changes)
        if value.sites is not None and value.sites is not inputs[0].sites:
            self._voxel_nodes.append((name, value.sites))
        return value

    def remember_window(self, value: Value, window: Window, inputs: Sites) -> None:
        self._windows.append((value.node, window, inputs))

    def has_node_on(self, sites: Sites) -> bool:
        return any(sites.is_same(other) for _, other in self._voxel_nodes)

    def node_on(self, sites: Sites) -> str:
        return _find(sites, self._voxel_nodes)

    def node_with_window(self, window: Window | None, inputs: Sites) -> str:
        return _find(inputs, [(node, sites) for node, own, sites in self._windows if own == window])


def _is_parameter(tensor: Tensor) -> bool:
    return isinstance(tensor if tensor._base is None else tensor._base, nn.Parameter)


def _find(sites: Sites, candidates: list[tuple[str, Sites]]) -> str:
    """Equal rows may be a coincidence of the example, so the very same list is preferred."""
    for matches in (sites.is_same, sites.has_same_rows):
        for node, other in candidates:
            if matches(other):
                return node
    raise Unsupported("its output voxels do not come from a layer of the model")
