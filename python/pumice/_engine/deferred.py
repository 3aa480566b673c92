"""Fuses the layers of front ends whose networks call them one by one, with no container of ours.

While a module that holds such layers runs, its convolutions are only noted down, and so are the
batch norms, ReLUs, sums and concatenations of their results. They run as one program when any
features are read, when there are enough of them, and at the latest when the outermost such module
returns. Voxels are never deferred: each layer is given those of its result.
"""

import functools
import sys
import threading
import weakref
from collections.abc import Sequence
from types import FrameType
from typing import Any, TypeAlias

import torch
from torch import (
    Tensor,
    get_autocast_dtype,
    is_autocast_enabled,
    is_grad_enabled,
    is_inference_mode_enabled,
    nn,
)
from torch.compiler import is_dynamo_compiling

from pumice._engine import layers
from pumice._engine.autograd import Tensors, run
from pumice._engine.dispatch import may_fuse, uncompiled
from pumice._engine.graph import Layer, Rows, Step, compile_steps
from pumice._engine.sites import Sites, Window
from pumice._engine.tensor import SparseBase

# A longer program would keep a GPU waiting, and hold up DistributedDataParallel. From the first
# number on, one ends before a convolution that follows a ReLU, and from the second before any.
_ENOUGH_STEPS, _MOST_STEPS = 36, 64

_current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
_top_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)


class Pending:
    """Features that a stretch will compute. Sparse tensors share one where they would share a
    tensor, so that a change in place reaches them all."""

    __slots__ = ("__weakref__", "channels", "sites", "stretch", "tensor", "value")

    channels: int
    sites: Sites
    # None once it has run. Unless that failed, `tensor` is then set.
    stretch: "_Stretch | None"
    tensor: Tensor
    value: int


Held: TypeAlias = Tensor | Pending


class _Thread(threading.local):
    # The outermost running module that holds our layers, and the frame that calls it.
    owner: nn.Module | None = None
    frame: FrameType | None = None
    stretch: "_Stretch | None" = None


_thread = _Thread()


class _Stretch:
    """The layers that have been noted down. They lead from one tensor, though sums and
    concatenations may bring in others."""

    def __init__(self, features: Tensor, sites: Sites) -> None:
        self.steps: list[Step] = []
        self.parameters: list[Tensor | None] = []
        self.buffers: list[Tensor | None] = []
        self.norms: set[nn.Module] = set()
        self.has_grad, self._is_inference = is_grad_enabled(), is_inference_mode_enabled()
        self._gpu = features.get_device()
        self._device_type = "cpu" if self._gpu < 0 else "cuda"
        has_autocast = is_autocast_enabled(self._device_type)
        self._autocast = get_autocast_dtype(self._device_type) if has_autocast else None
        self._cast = layers.autocast_dtype(features) if self._autocast else None
        self._dtype = self._cast or features.dtype
        self._results: list[weakref.ref[Pending]] = []
        # For each input: its tensor or None, its voxels, and the first input on those.
        self._inputs: list[Tensor | None] = []
        self._grids: list[Sites] = []
        self._first_inputs: list[int] = []
        self._position_on: dict[Sites, int] = {}
        # The callers' tensors with their versions, and the value that each one is.
        self._given: list[tuple[Tensor, int | None]] = []
        self.values: dict[tuple[int, Sites], int] = {}
        self._add_given(features, sites)

    def takes_conv(self) -> bool:
        count = len(self.steps)
        if count >= _ENOUGH_STEPS and (count >= _MOST_STEPS or self.steps[-1][0] is layers.RELU):
            return False
        kind = self._device_type
        autocast = get_autocast_dtype(kind) if is_autocast_enabled(kind) else None
        is_same_mode = autocast is self._autocast and is_grad_enabled() is self.has_grad
        return is_same_mode and _may_wait(self._gpu)

    def add(
        self,
        layer: Layer,
        inputs: tuple[int, ...],
        sites: Sites,
        channels: int,
        reference: int | None = None,
    ) -> Pending:
        self.steps.append((layer, inputs, reference, 0))
        result = Pending()
        result.stretch, result.value = self, len(self.steps)
        result.sites, result.channels = sites, channels
        self._results.append(weakref.ref(result))
        return result

    def change(self, x: Pending, layer: Layer, inputs: tuple[int, ...]) -> Pending:
        self.steps.append((layer, inputs, None, 0))
        x.value = len(self.steps)
        return x

    def refer_to(self, sites: Sites) -> int:
        position = self._position_on.get(sites)
        return self._add_input(None, sites) if position is None else -position

    def find_operand(self, x: Held, sites: Sites) -> tuple[int, int] | None:
        """The value and the channels of features that can be combined with those on `sites`."""
        if type(x) is Pending and x.stretch is not None:
            return (x.value, x.channels) if x.stretch is self and x.sites is sites else None
        tensor = _tensor_of(x)
        if not may_fuse(tensor) or tensor.shape[0] != sites.rows or tensor.dtype != self._dtype:
            return None
        if tensor.get_device() != self._gpu or tensor.shape[1] == 0:
            return None
        value = self.values.get((id(tensor), sites))
        return self._add_given(tensor, sites) if value is None else value, tensor.shape[1]

    def run(self) -> None:
        if _thread.stretch is self:
            _thread.stretch = None
        # Only what someone still holds must be stored.
        results = [result for found in self._results if (result := found()) is not None]
        for result in results:
            result.stretch = None
        for tensor, version in self._given:
            if version is not None and tensor._version != version:
                raise RuntimeError(
                    "features were changed in place after a sparse layer got them, and before it "
                    "ran; change a clone, or read the layer's result first"
                )
        is_unchanged = is_grad_enabled() is self.has_grad and _is_default_stream(self._gpu)
        if is_unchanged and is_inference_mode_enabled() is self._is_inference:
            return self._compute(results)
        with torch.inference_mode(self._is_inference), torch.set_grad_enabled(self.has_grad):
            if _is_default_stream(self._gpu):
                return self._compute(results)
            with torch.cuda.stream(stream := torch.cuda.default_stream(self._gpu)):
                self._compute(results)
            torch.cuda.current_stream(self._gpu).wait_stream(stream)

    def _compute(self, results: list[Pending]) -> None:
        values = tuple([result.value for result in results])
        program = compile_steps(tuple(self.steps), values, tuple(self._first_inputs))
        tensors, casts = (*self._inputs, *self.parameters), self._cast is not None
        outputs = run(program, tensors, tuple(self.buffers), self._grids, None, casts)
        for result, output in zip(results, outputs, strict=False):
            result.tensor = output

    def _add_given(self, tensor: Tensor, sites: Sites) -> int:
        self._given.append((tensor, None if tensor.is_inference() else tensor._version))
        own = tensor if tensor.dtype == self._dtype else tensor.to(self._dtype)
        value = self.values[id(tensor), sites] = self._add_input(own, sites)
        return value

    def _add_input(self, tensor: Tensor | None, sites: Sites) -> int:
        position = len(self._inputs)
        self._inputs.append(tensor)
        self._grids.append(sites)
        self._first_inputs.append(self._position_on.setdefault(sites, position))
        return -position


def _is_default_stream(gpu: int) -> bool:
    return gpu < 0 or _current_stream(gpu) == 0


def _may_wait(gpu: int) -> bool:
    """Not in a region that work must not leave: a checkpoint's, or another stream's."""
    has_hooks = _top_hooks(False) is not None if _top_hooks else _refuses_to_disable_hooks()
    return not has_hooks and (gpu < 0 or _current_stream(gpu) == 0)


def _refuses_to_disable_hooks() -> bool:
    """An older PyTorch shows in no other way that hooks on saved tensors are active."""
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks(""):
            return False
    except RuntimeError:
        return True


def _is_inside_owner() -> bool:
    frame: FrameType | None = sys._getframe() if _thread.owner is not None else None
    caller = _thread.frame
    while frame is not None and frame is not caller:
        frame = frame.f_back
    if frame is None:  # PyTorch calls no hook after a KeyboardInterrupt.
        _thread.owner = _thread.frame = None
    return frame is not None


def _tensor_of(x: Held) -> Tensor:
    if not isinstance(x, Pending):
        return x
    if x.stretch is not None:
        x.stretch.run()
    try:
        return x.tensor
    except AttributeError:
        raise RuntimeError("the layers that were to compute these features failed") from None


@uncompiled
def resolve(x: Held) -> Tensor:
    """The tensor, which the caller may change: no layer that was to read it is left waiting."""
    if (stretch := _thread.stretch) is not None:
        stretch.run()
    return _tensor_of(x)


def convolve(
    x: Held,
    weight: Tensor,
    bias: Tensor | None,
    window: Window | None,
    sites: Sites,
    target: Sites,
    allow_tf32: bool = False,
    groups: int = 1,
) -> Held:
    """From `sites` onto `target`, which is the same unless the window is strided or transposed.
    The weight's elements run [taps, in / groups, out], and its last axis has the outputs."""
    is_onto = window is not None and window.kind != "submanifold"
    sizes = weight.numel(), weight.shape[-1], groups, bias is not None
    layer = layers.conv_layer(window, sizes, allow_tf32, False, "onto" if is_onto else None)
    parameters: Tensors = (weight,) if bias is None else (weight, bias)
    inputs, outputs = layer.channels
    stretch = _thread.stretch
    is_next = type(x) is Pending and stretch is not None and x.stretch is stretch
    if is_next and x.sites is sites and x.channels == inputs and stretch.takes_conv():  # type: ignore[union-attr]
        value: int | None = x.value  # type: ignore[union-attr]
    else:
        stretch, value = _find_stretch(_tensor_of(x), sites, inputs)
    if stretch is None or value is None or target.rows < 2:
        return layers.convolve(resolve(x), layer, parameters, sites, target if is_onto else None)[0]
    _thread.stretch = stretch
    stretch.parameters += parameters
    reference = stretch.refer_to(target) if is_onto else None
    return stretch.add(layer, (value,), target, outputs, reference)


def _find_stretch(
    features: Tensor, sites: Sites, channels: int
) -> tuple[_Stretch | None, int | None]:
    """The stretch that a convolution can join, and the value that these features are in it."""
    if not (_is_inside_owner() and may_fuse(features) and features.shape == (sites.rows, channels)):
        return None, None
    if (stretch := _thread.stretch) is not None:
        value = stretch.values.get((id(features), sites))
        # Branches with no history in common get separate programs, so that each can have its own
        # backward pass.
        is_linked = value is not None and (features.grad_fn is not None or not stretch.has_grad)
        if is_linked and stretch.takes_conv():
            return stretch, value
        stretch.run()
    return (_Stretch(features, sites), 0) if _may_wait(features.get_device()) else (None, None)


# The next four give None if the layer cannot wait. The caller then runs it on `resolve(x)`.


def normalize(x: Pending, norm: nn.BatchNorm1d) -> Pending | None:
    if is_dynamo_compiling() or not (stretch := x.stretch) or is_grad_enabled() != stretch.has_grad:
        return None
    # The planner may reorder steps, and with them two updates of one norm's statistics.
    if norm in stretch.norms or norm.num_features != x.channels:
        return None
    described = layers.describe_batch_norm(norm, x.channels)
    if described is None:
        return None
    layer, parameters, buffers = described
    stretch.norms.add(norm)
    stretch.parameters += parameters
    stretch.buffers += buffers
    return stretch.add(layer, (x.value,), x.sites, x.channels)


def relu(x: Pending, in_place: bool) -> Pending | None:
    if is_dynamo_compiling() or not (stretch := x.stretch) or is_grad_enabled() != stretch.has_grad:
        return None
    if in_place:
        return stretch.change(x, layers.RELU, (x.value,))
    return stretch.add(layers.RELU, (x.value,), x.sites, x.channels)


def add(first: Held, second: Held, in_place: bool = False) -> Pending | None:
    x = _find_waiting((first,) if in_place else (first, second))
    if x is None or (stretch := x.stretch) is None:
        return None
    other = stretch.find_operand(second if x is first else first, x.sites)
    if other is None or other[1] != x.channels:
        return None
    if in_place:
        return stretch.change(x, layers.ADD, (x.value, other[0]))
    return stretch.add(layers.ADD, (x.value, other[0]), x.sites, x.channels)


def concatenate(parts: Sequence[Held]) -> Pending | None:
    x = _find_waiting(parts)
    if x is None or (stretch := x.stretch) is None:
        return None
    found = [operand for part in parts if (operand := stretch.find_operand(part, x.sites))]
    if len(found) < len(parts):
        return None
    values, channels = zip(*found, strict=True)
    return stretch.add(_concatenation(len(parts)), values, x.sites, sum(channels))


def _find_waiting(parts: Sequence[Held]) -> Pending | None:
    for x in () if is_dynamo_compiling() else parts:
        if type(x) is Pending and x.stretch is not None:
            return x if is_grad_enabled() is x.stretch.has_grad else None
    return None


@functools.cache
def _concatenation(count: int) -> Layer:
    rows: Rows = "voxels"
    return Layer("concatenate", inputs=(rows,) * count)


class DeferredTensor(SparseBase):
    """A sparse tensor whose features may be pending."""

    _features_attribute = "_held"
    _held: Held

    @property
    def _features(self) -> Tensor:
        return resolve(self._held)

    @_features.setter
    def _features(self, features: Tensor) -> None:
        self._held = features

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": self._features}


# The rest finds out when the outermost module returns. Each module that holds a deferred layer, at
# any depth, gets a pair of hooks as it is put together. Other modules are left as they are.


class DeferredLayer(nn.Module):
    """A layer that calls `convolve`."""


def _enter(module: nn.Module, _arguments: object) -> None:
    if not is_dynamo_compiling() and _thread.owner is None:
        _thread.owner, _thread.frame = module, sys._getframe(1)


def _leave(module: nn.Module, _arguments: object, _result: object) -> None:
    if not is_dynamo_compiling() and _thread.owner is module:
        _thread.owner = _thread.frame = None
        if (stretch := _thread.stretch) is not None:
            stretch.run()


def _holds_layers(module: nn.Module | None) -> bool:
    return module is not None and "_hooks_to_defer" in vars(module)


def _is_list(module: nn.Module | None) -> bool:
    return isinstance(module, nn.ModuleList | nn.ModuleDict)


def _adopt(parent: nn.Module, _name: str, child: nn.Module | None) -> None:
    if _is_list(child) and _holds_layers(parent) and not _is_list(parent):
        vars(child)["_is_in_a_hooked_module"] = True
    if not (isinstance(child, DeferredLayer) or _holds_layers(child)):
        return
    if not _holds_layers(parent):
        vars(parent)["_hooks_to_defer"] = (
            parent.register_forward_pre_hook(_enter),
            parent.register_forward_hook(_leave, always_call=True),
        )
    # Hooks take microseconds, and a network has many small parts that only their holders call.
    is_flat = type(child) is nn.Sequential and not any(map(_holds_layers, child))
    is_called = not _is_list(parent) or "_is_in_a_hooked_module" in vars(parent)
    if is_called and (is_flat or type(parent) is nn.Sequential):
        for handle in vars(child).get("_hooks_to_defer", ()):
            handle.remove()


nn.modules.module.register_module_module_registration_hook(_adopt)
