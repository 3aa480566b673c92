"""Layers as the library's graph ops, and graphs of them as programs that it runs."""

import functools
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from pumice._core import torch_engine as core
from pumice._engine.sites import Window

Rows: TypeAlias = Literal["voxels", "batches", "dense", "points", "boxes"]
# A layer, its inputs, the value that it refers to, and the value whose layer made its voxels. A
# graph's inputs are the values 0, -1, -2 and so on, and the results of its steps 1, 2, 3 and so on.
Step: TypeAlias = tuple["Layer", tuple[int, ...], int | None, int]


@dataclass(frozen=True, eq=False)
class Layer:
    """A graph op with its attributes. Make each once, since it holds its program."""

    op: str
    # As in a model file: export writes them as they are.
    attributes: dict[str, Any] = field(default_factory=dict)
    # By role, each one's shape as in a model file. Buffers have no gradient.
    parameters: dict[str, tuple[int, ...]] = field(default_factory=dict)
    buffers: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # The attributes that only a live graph has.
    options: dict[str, Any] = field(default_factory=dict)
    # The rows that each input must have, where "points" takes any, and those of the first output.
    inputs: tuple[Rows, ...] = ("voxels",)
    output: Rows = "voxels"
    output_count: int = 1
    window: Window | None = None
    makes_voxels: bool = False
    # The attribute that names a value whose voxels are the outputs.
    reference: str | None = None
    is_in_files: bool = True

    @property
    def is_conv(self) -> bool:
        return self.op == "linear" or (self.window is not None and self.op.endswith("_conv"))

    @functools.cached_property
    def channels(self) -> tuple[int, int]:
        """A convolution's inputs and outputs."""
        *_, of_group, outputs = self.parameters["weight"]
        return of_group * self.attributes.get("groups", 1), outputs

    @functools.cached_property
    def program(self) -> "Program":
        """The layer alone. Any value that it refers to is its last input."""
        count = len(self.inputs)
        reference = -count if self.reference else None
        maker = 1 if self.makes_voxels else reference or 0
        return Program(((self, tuple(range(0, -count, -1)), reference, maker),))


class Program:
    """Steps, compiled. It gives the outputs of the last.

    A run has a list of grids: the voxels or None of each input, then those that its steps make.
    """

    def __init__(
        self, steps: tuple[Step, ...], results: tuple[int, ...] = (), grids: tuple[int, ...] = ()
    ) -> None:
        """With `grids`, every input is on voxels, and these are the positions of the first inputs
        on the same ones. The outputs are then `results`, and any values that no step reads."""
        self.steps = steps
        rows: list[Rows] = ["voxels"] * len(grids) if grids else _find_input_rows(steps)
        self.results: tuple[int, ...] = ()
        if grids:
            read = {value for _, inputs, *_ in steps for value in inputs}.union(results)
            self.results = results + tuple(v for v in range(1, len(steps) + 1) if v not in read)
        self._sources: dict[tuple[bool, ...], list[bool]] = {}
        self.input_count = len(rows)
        self.needs_voxels = rows[0] == "voxels"
        # The position among the grids of each value's voxels.
        self.grid_of = {-position: position for position in range(len(rows))}
        # For each grid that a step makes, that of the step's input and the step's window.
        self.origins: list[tuple[int, Window | None]] = []
        for value, (layer, inputs, _, maker) in enumerate(steps, 1):
            if layer.makes_voxels:
                self.grid_of[value] = len(rows) + len(self.origins)
                self.origins.append((self.grid_of[inputs[0]], layer.window))
            self.grid_of[value] = self.grid_of[maker]
        self.result_grid = self.grid_of[len(steps)]
        self.has_conv = any(layer.is_conv for layer, *_ in steps)
        readers = [layer for layer, inputs, *_ in steps if 0 in inputs]
        self.only_convolves_input = all(layer.is_conv for layer in readers)
        self.saves_input = any(layer.op not in ("relu", "add") for layer in readers)
        description = _describe(steps, rows, self.results, grids or range(len(rows)))
        self.core = core.Program(json.dumps(description, default=lambda x: x.item()))

    def find_sources(self, chosen: tuple[bool, ...]) -> list[bool]:
        """For each input and parameter, whether one of the chosen results depends on it."""
        if chosen not in self._sources:
            needed = set(itertools.compress(self.results, chosen))
            for value in range(len(self.steps), 0, -1):
                needed.update(self.steps[value - 1][1] if value in needed else ())
            users = [-position for position in range(self.input_count)]
            users += [v for v, step in enumerate(self.steps, 1) for _ in step[0].parameters]
            self._sources[chosen] = [value in needed for value in users]
        return self._sources[chosen]


compile_steps = functools.lru_cache(1024)(Program)


def _find_input_rows(steps: tuple[Step, ...]) -> list[Rows]:
    rows: dict[int, Rows] = {}
    for layer, inputs, reference, _ in steps:
        rows |= {
            value: kind for value, kind in zip(inputs, layer.inputs, strict=True) if value <= 0
        }
        if reference is not None and reference < 0:
            rows[reference] = "voxels"
    if any(layer.window for layer, *_ in steps):
        rows[0] = "voxels"
    return [rows[-position] for position in range(len(rows))]


def _describe(
    steps: tuple[Step, ...], rows: list[Rows], results: tuple[int, ...], grids: Sequence[int]
) -> dict[str, Any]:
    names = {-position: f"input {position}" for position in range(len(rows))}
    nodes: list[dict[str, Any]] = []
    parameters: list[Any] = []
    buffers: list[Any] = []
    for value, (layer, inputs, reference, _) in enumerate(steps, 1):
        name = names[value] = layer.op if len(steps) == 1 else f"{layer.op} {value}"
        node = {"name": name, "op": layer.op, "inputs": [names[source] for source in inputs]}
        named = {layer.reference: names[reference]} if reference is not None else {}
        nodes.append({**node, **layer.attributes, **layer.options, **named})  # type: ignore[dict-item]
        parameters += [(f"{name}.{role}", shape) for role, shape in layer.parameters.items()]
        buffers += [(f"{name}.{role}", shape) for role, shape in layer.buffers.items()]
    outputs = [name, *(f"{name}:{position}" for position in range(1, layer.output_count))]
    return {
        "dims": next((len(layer.window.size) for layer, *_ in steps if layer.window), 0),
        "inputs": [(names[-at], kind, grids[at]) for at, kind in enumerate(rows)],
        "parameters": parameters + buffers,
        "graph": {"nodes": nodes, "outputs": [names[value] for value in results] or outputs},
    }
