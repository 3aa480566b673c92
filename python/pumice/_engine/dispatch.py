"""How the layers meet PyTorch's compiler and its modules."""

import functools
from collections.abc import Callable
from typing import Any, cast

import torch
from torch.compiler import is_dynamo_compiling


def uncompiled[F: Callable[..., Any]](function: F) -> F:
    """Keeps `torch.compile` out of a function. Unlike `torch.compiler.disable`, this does not load
    the compiler, and costs almost nothing without it."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            disable: Any = torch.compiler.disable
            return disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return cast(F, call)


def weight_and_bias(module: torch.nn.Module) -> tuple[Any, Any]:
    """As `module.weight, module.bias`, which take microseconds to find a parameter."""
    registered = module._parameters
    if "weight" not in registered:
        return module.weight, module.bias
    if "bias" not in registered:
        return registered["weight"], module.bias
    return registered["weight"], registered["bias"]
