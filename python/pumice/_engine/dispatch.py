"""How the layers meet PyTorch's compiler and its modules."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch.compiler import is_dynamo_compiling

F = TypeVar("F", bound=Callable[..., Any])


def uncompiled(function: F) -> F:
    """Keeps `torch.compile` out of a function. Unlike `torch.compiler.disable`, this does not load
    the compiler, and costs almost nothing without it."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            disable: Any = torch.compiler.disable
            return disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return cast(F, call)


def runs_only_forward(module: torch.nn.Module) -> bool:
    """Whether calling the module would run its class's `forward`, and nothing else of its own."""
    state = module.__dict__
    return not (
        state["_forward_hooks"]
        or state["_forward_pre_hooks"]
        or state["_backward_hooks"]
        or state["_backward_pre_hooks"]
        or "forward" in state
        or type(module).__call__ is not torch.nn.Module.__call__
    )


def may_fuse(features: torch.Tensor) -> bool:
    """Not where a hook, a tracer or the compiler expects to see each module run."""
    every_module = torch.nn.modules.module
    return (
        not torch.compiler.is_compiling()
        and type(features) is torch.Tensor
        and features.ndim == 2
        and features.shape[0] > 1
        and not torch.overrides.has_torch_function_unary(features)
        and not every_module._global_forward_hooks
        and not every_module._global_forward_pre_hooks
        and not every_module._global_backward_hooks
        and not every_module._global_backward_pre_hooks
    )


def weight_and_bias(module: torch.nn.Module, name: str = "weight") -> tuple[Any, Any]:
    """As `module.weight, module.bias`, which take microseconds to find a parameter."""
    registered = module._parameters
    if name not in registered:
        return getattr(module, name), module.bias
    if "bias" not in registered:
        return registered[name], module.bias
    return registered[name], registered["bias"]
