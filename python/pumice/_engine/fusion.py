"""Runs each stretch of plain modules in a container as one program.

On a GPU, autograd's work for a layer takes longer than the layer's kernels do.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from torch import nn

from pumice._engine import layers, tracing
from pumice._engine.autograd import Tensors, run
from pumice._engine.dispatch import may_fuse, runs_only_forward
from pumice._engine.graph import Layer, Step, compile_steps
from pumice._engine.sites import Sites
from pumice._engine.tensor import SparseBase

# Adds a module's steps, given the value that it reads. Returns its result, or None if it cannot.
Rule: TypeAlias = Callable[["Stretch", Any, int], int | None]

# A program's gradients arrive together, so longer ones would hold up DistributedDataParallel.
_MOST_STEPS = 40


class Fusion:
    """How one front end's modules become steps."""

    def __init__(
        self, tensor_type: type[SparseBase], module_type: type, wrap: Callable[..., Any]
    ) -> None:
        """A container gives a `module_type` the whole sparse tensor. `wrap` makes the tensor of a
        result from the stretch, the features, the grids and each value's place among those."""
        self._tensor_type, self.module_type, self._wrap = tensor_type, module_type, wrap
        # By a module's `forward`, which a subclass may inherit and a user may replace, or by its
        # class where other classes share that.
        self.rules: dict[Any, Rule] = {
            nn.BatchNorm1d: add_batch_norm,
            nn.ReLU: add_relu,
            nn.Identity.forward: lambda _stretch, _module, value: value,
        }

    def find_rule(self, module: Any) -> Rule | None:
        """None unless calling the module would run its class's `forward`, and nothing else."""
        if not runs_only_forward(module):
            return None
        kind = type(module)
        rule = self.rules.get(kind) or self.rules.get(kind.forward)
        if rule is None and isinstance(module, self.module_type) and tracing.is_pure(kind.forward):
            return tracing.add_block
        return rule

    def run_all(self, modules: Sequence[Any], x: Any, call: Callable[[Any, Any], Any]) -> Any:
        """Runs the modules in order. Those that cannot be fused go to `call`."""
        start = 0
        while start < len(modules):
            start, x = self.run_stretch(modules, start, x) or (start + 1, call(modules[start], x))
        return x

    def run_stretch(self, modules: Sequence[Any], start: int, x: Any) -> tuple[int, Any] | None:
        """Runs as many modules from `start` as it can. Returns their end and their result."""
        if type(x) is not self._tensor_type or not may_fuse(x._features):
            return None
        stretch = Stretch(self, x)
        end = stretch.add_some(modules, start)
        if not stretch.steps:
            return None
        program, features = compile_steps(tuple(stretch.steps)), x._features
        dtype = layers.autocast_dtype(features) if program.has_conv else None
        casts = dtype is not None and features.dtype != dtype
        # Derivatives of higher order need the input, which only a convolution or a norm saves.
        if not (program.only_convolves_input if casts else program.saves_input):
            return None
        features = features.to(dtype) if casts else features
        count = program.input_count
        grids = [x._find_sites() if program.needs_voxels else None, stretch.target][:count]
        tensors = (features, None)[:count] + stretch.parameters
        out = run(program, tensors, stretch.buffers, grids, None, dtype is not None)[0]
        return end, self._wrap(stretch, out, grids, program.grid_of)


class Stretch:
    """The steps so far for a sparse tensor `x`, whose features are value 0."""

    def __init__(self, fusion: Fusion, x: Any) -> None:
        self.fusion, self.x = fusion, x
        self.steps: list[Step] = []
        # For each value from 0: its channels, and the value whose layer made its voxels.
        self.makers = [0]
        self.channels: list[int] = [x._features.shape[1]]
        self.parameters: Tensors = ()
        self.buffers: Tensors = ()
        self.norms: set[nn.Module] = set()
        # The voxels of value -1, to which an inverse convolution leads.
        self.target: Sites | None = None
        # What the front end must do afterwards for the layers that led to the latest value.
        self.pending: tuple[Any, ...] = ()

    def add(
        self,
        layer: Layer,
        inputs: tuple[int, ...],
        parameters: Tensors = (),
        reference: int | None = None,
    ) -> int:
        value = len(self.steps) + 1
        source = inputs[0] if reference is None else reference
        maker = value if layer.makes_voxels else self.makers[source] if source > 0 else source
        self.makers.append(maker)
        self.steps.append((layer, inputs, reference, maker))
        weight = layer.parameters.get("weight")
        self.channels.append(weight[-1] if weight else self.channels[inputs[0]])
        self.parameters += parameters
        return value

    def add_sum(self, first: int, second: int) -> int | None:
        """None unless the sum is row by row, and channel by channel."""
        is_alike = self.makers[first] == self.makers[second]
        is_alike = is_alike and self.channels[first] == self.channels[second]
        return self.add(layers.ADD, (first, second)) if is_alike else None

    def add_some(self, modules: Sequence[Any], start: int) -> int:
        """Adds as many of the modules from `start` as it can, and returns where they end."""
        value = 0
        for at in range(start, len(modules)):
            count, before = len(self.steps), (self.parameters, self.buffers, self.pending)
            result = self.add_all(modules[at : at + 1], value, 0)
            if result is None or len(self.steps) > _MOST_STEPS:
                del self.steps[count:]
                self.parameters, self.buffers, self.pending = before
                return at
            value = result
        return len(modules)

    def add_all(self, modules: Iterable[Any], value: int, given: int | None = None) -> int | None:
        """None if a module cannot be added, after which the stretch is of no further use. `given`
        is the value that belongs to the caller, and by default the first."""
        find_rule, given = self.fusion.find_rule, value if given is None else given
        for module in modules:
            rule = find_rule(module)
            # A ReLU might have to change the caller's value in place.
            rule = None if rule is add_relu and value == given else rule
            if rule is None or (result := rule(self, module, value)) is None:
                return None
            value = result
        return value


def add_relu(stretch: Stretch, _relu: Any, value: int) -> int:
    return stretch.add(layers.RELU, (value,))


def add_sequence(stretch: Stretch, container: Any, value: int) -> int | None:
    return stretch.add_all(container, value)


def add_batch_norm(stretch: Stretch, norm: Any, value: int) -> int | None:
    # The planner may reorder steps, and with them two updates of one norm's statistics.
    if norm.training and norm in stretch.norms:
        return None
    described = layers.describe_batch_norm(norm, stretch.channels[value])
    if described is None:
        return None
    layer, parameters, buffers = described
    stretch.norms.add(norm)
    stretch.buffers += buffers
    return stretch.add(layer, (value,), parameters)
