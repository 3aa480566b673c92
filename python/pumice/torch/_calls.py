"""Runs the functions of `pumice.ops` on PyTorch's tensors, and gives their results gradients."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from torch import Tensor, is_grad_enabled
from torch.autograd.function import Function, once_differentiable

from pumice._core.torch_engine import call_with_views
from pumice._engine.layers import autocast_dtype

Rule: TypeAlias = Callable[..., Tensor]


def call(op: Callable[..., Any], *arguments: Any, **options: Any) -> list[Tensor]:
    """The results of `op` on views of the tensors among `arguments`. The first must be a tensor,
    whose device and current stream are used."""

    def on_views(**views: Any) -> tuple[Any, ...]:
        results = op(*views.values(), **options)
        return results if isinstance(results, tuple) else (results,)

    return call_with_views(on_views, arguments[0], {str(i): x for i, x in enumerate(arguments)})


def autocast(filters: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
    """A convolution's factors, in the dtype that autocast asks for."""
    if (dtype := autocast_dtype(features)) is None:
        return filters, features
    return filters.to(autocast_dtype(filters) or filters.dtype), features.to(dtype)


def with_gradients(result: Tensor, rules: Sequence[tuple[Tensor, Rule]], *saved: Any) -> Tensor:
    """Makes a result of `call` depend on some tensors. Each one's rule gets the result's gradient
    and then `saved`, and returns that tensor's gradient."""
    inputs, functions = zip(*rules, strict=True)
    if not (is_grad_enabled() and any(x.requires_grad for x in inputs)):
        return result
    attached: Tensor = _Gradients.apply((result, functions, saved), *inputs)  # type: ignore[no-untyped-call]
    return attached


class _Gradients(Function):
    @staticmethod
    def forward(ctx: Any, state: tuple[Tensor, Any, Any], *inputs: Tensor) -> Tensor:
        result, ctx.rules, saved = state
        # Through PyTorch, which then notices a change in place, and can checkpoint them.
        ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in saved))
        ctx.others = [None if isinstance(x, Tensor) else x for x in saved]
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved = [y if x is None else x for x, y in zip(ctx.saved_tensors, ctx.others, strict=True)]
        wanted = zip(ctx.rules, ctx.needs_input_grad[1:], strict=True)
        return None, *(rule(gradient, *saved) if is_wanted else None for rule, is_wanted in wanted)
