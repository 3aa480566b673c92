"""Runs each stretch of plain modules in a container as one program.

On a GPU, autograd's work for a layer takes longer than the layer's kernels do.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn

from pumice._engine import layers, tracing
from pumice._engine.autograd import Tensors, run
from pumice._engine.dispatch import weight_and_bias
from pumice._engine.graph import Layer, Step, compile_steps
from pumice._engine.sites import Sites
from pumice._engine.tensor import SparseBase

# Adds a module's steps, given the value that it reads. Returns its result, or None if it cannot.
type Rule = Callable[[Stretch, Any, int], int | None]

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
        # By a module's `forward`, which a subclass may inherit, and a user may replace.
        self.rules: dict[Any, Rule] = {nn.Identity.forward: lambda _stretch, _module, value: value}
        # These share their `forward` with other classes.
        self.norms: set[type] = {nn.BatchNorm1d}
        self.relus: set[type] = {nn.ReLU}

    def find_rule(self, module: Any) -> Rule | None:
        kind = type(module)
        rule = add_batch_norm if kind in self.norms else self.rules.get(kind.forward)
        if rule is None and isinstance(module, self.module_type) and tracing.is_pure(kind.forward):
            rule = tracing.add_block
        return rule if kind.__call__ is nn.Module.__call__ and is_unhooked(module) else None

    def is_relu(self, module: nn.Module) -> bool:
        return type(module) in self.relus and is_unhooked(module)

    def run_all(self, modules: Sequence[Any], x: Any, call: Callable[[Any, Any], Any]) -> Any:
        """Runs the modules in order. Those that cannot be fused go to `call`."""
        start = 0
        while start < len(modules):
            start, x = self.run_stretch(modules, start, x) or (start + 1, call(modules[start], x))
        return x

    def run_stretch(self, modules: Sequence[Any], start: int, x: Any) -> tuple[int, Any] | None:
        """Runs as many modules from `start` as it can. Returns their end and their result."""
        if type(x) is not self._tensor_type or not _may_fuse(x._features):
            return None
        stretch = Stretch(self, x)
        end, _ = stretch.add_modules(modules, start, 0)
        if not stretch.steps:
            return None
        program, features = compile_steps(tuple(stretch.steps)), x._features
        # Derivatives of higher order need the input, which only a convolution or a norm saves.
        if all(layer in (layers.RELU, layers.ADD) for layer in program.input_readers):
            return None
        dtype = layers.autocast_dtype(features) if program.has_conv else None
        if dtype is not None and features.dtype != dtype:
            if not all(layer.is_conv for layer in program.input_readers):
                return None
            features = features.to(dtype)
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

    def add_modules(self, modules: Sequence[Any], at: int, value: int) -> tuple[int, int]:
        """Adds as many modules from `at` as it can, of which the first reads `value`. Returns where
        they end, and their result."""
        fusion, given = self.fusion, value
        for module in modules[at:]:
            # A ReLU on the value that was given might have to change it in place.
            if value != given and fusion.is_relu(module):
                at, value = at + 1, self.add(layers.RELU, (value,))
                continue
            rule = fusion.find_rule(module)
            count = len(self.steps)
            before = self.parameters, self.buffers, self.pending
            result = rule and rule(self, module, value)
            if result is None or len(self.steps) > _MOST_STEPS:
                del self.steps[count:], self.channels[count + 1 :], self.makers[count + 1 :]
                self.parameters, self.buffers, self.pending = before
                break
            at, value = at + 1, result
        return at, value

    def add_all(self, modules: Sequence[Any], value: int) -> int | None:
        end, result = self.add_modules(modules, 0, value)
        return result if end == len(modules) else None


def add_sequence(stretch: Stretch, container: Any, value: int) -> int | None:
    return stretch.add_all([*container], value)


def add_batch_norm(stretch: Stretch, norm: Any, value: int) -> int | None:
    buffers, training = norm._buffers, norm.training
    if len(buffers) != 3 or norm.momentum is None:
        return None
    mean = variance = seen = None
    if not training or norm.track_running_stats:
        mean, variance = buffers["running_mean"], buffers["running_var"]
        seen = buffers["num_batches_tracked"] if training else None
    # `Module.type` converts the count too.
    if seen is not None and (seen.dtype is not torch.int64 or seen.ndim != 0):
        return None
    # The planner may reorder steps, and with them two updates of one norm's statistics.
    if training and mean is not None and id(mean) in map(id, stretch.buffers):
        return None
    weight, bias = weight_and_bias(norm)
    tensors = weight, bias, mean, variance, seen
    has = tuple([x is not None for x in tensors])
    momentum, epsilon = float(norm.momentum), float(norm.eps)
    layer = layers.batch_norm_layer(stretch.channels[value], training, momentum, epsilon, has)
    stretch.buffers += tuple(compress(tensors[2:], has[2:]))
    return stretch.add(layer, (value,), tuple(compress(tensors[:2], has)))


def is_unhooked(module: nn.Module) -> bool:
    """Whether calling the module would run its class's `forward`, and nothing else."""
    state = module.__dict__
    return not (
        state["_forward_hooks"]
        or state["_forward_pre_hooks"]
        or state["_backward_hooks"]
        or state["_backward_pre_hooks"]
        or "forward" in state
    )


def _may_fuse(features: Tensor) -> bool:
    """Not where a hook, a tracer or the compiler expects to see each module run."""
    every_module = torch.nn.modules.module
    return (
        not torch.compiler.is_compiling()
        and type(features) is Tensor
        and features.ndim == 2
        and features.shape[0] > 1
        and not torch.overrides.has_torch_function_unary(features)
        and not every_module._global_forward_hooks
        and not every_module._global_forward_pre_hooks
        and not every_module._global_backward_hooks
        and not every_module._global_backward_pre_hooks
    )
