"""How PyTorch's own ops become nodes. Each rule takes the recorder, then the op's result and its
arguments, under PyTorch's names for them."""

import inspect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor

from pumice._engine.export.recorder import Recorder, Unsupported, Value

# It gives a Value, or one for each of a tuple of results.
Rule: TypeAlias = Callable[..., Any]

# By name, less any underscores around it, so that a function, a method, an operator and their
# in-place forms share a rule.
RULES: dict[str, Rule] = {}

# What a model may ask of a tensor without computing anything from its values.
QUERIES = {
    *("shape", "size", "dim", "ndim", "ndimension", "len", "numel", "stride", "repr", "hash"),
    *("dtype", "device", "layout", "get_device", "requires_grad", "grad_fn"),
    *("is_cuda", "is_cpu", "is_contiguous", "is_floating_point", "is_nested", "is_quantized"),
    *("new_tensor", "new_zeros", "new_ones", "new_full"),
}

# What takes only its dtype and its device from any tensor but the first.
CASTS = {"to", "type_as"}
Function = TypeVar("Function", bound=Rule)


def rule(*names: str) -> Callable[[Function], Function]:
    """Registers a rule. If one of that name exists, the new one is tried first, and leaves a call
    to it by returning NotImplemented."""

    def register(new: Function) -> Function:
        RULES.update({name: _before(new, RULES[name]) if name in RULES else new for name in names})
        return new

    return register


def apply(chosen: Rule, *args: Any, **kwargs: Any) -> Any:
    try:
        inspect.signature(chosen).bind(*args, **kwargs)
    except TypeError:
        raise Unsupported("these arguments are not supported") from None
    return chosen(*args, **kwargs)


def _before(first: Rule, second: Rule) -> Rule:
    def record(*args: Any, **kwargs: Any) -> Any:
        value = apply(first, *args, **kwargs)
        return apply(second, *args, **kwargs) if value is NotImplemented else value

    return record


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def along_channels(graph: Recorder, tensor: Tensor, dim: int | None) -> Value:
    """Checks that `dim` is the tensor's axis of channels."""
    value = graph.value(tensor)
    axis = 1 if value.channels_first else tensor.ndim - 1
    is_right = tensor.ndim > 1 and (1 if dim is None else dim % tensor.ndim) == axis
    require(is_right, "only its form along the channels is supported")
    return value


def _per_channel(graph: Recorder, value: Value, constant: Any) -> Tensor:
    values = torch.as_tensor(graph.constant(constant), dtype=torch.float64, device="cpu")
    is_row = not value.channels_first and values.shape[-1:] == (value.channels,)
    require(
        values.numel() == 1 or (is_row and values.numel() == value.channels),
        f"a constant of shape {list(values.shape)} is not one number, or one for each channel",
    )
    return values.reshape(-1).expand(value.channels)


def _affine(graph: Recorder, x: Value, weight: Any = None, bias: Any = None) -> Value:
    given = {"weight": weight, "bias": bias}
    tensors = {role: None if c is None else _per_channel(graph, x, c) for role, c in given.items()}
    return graph.add("affine", [x], tensors)


def _plain_activation(op: str) -> Rule:
    def record(graph: Recorder, _result: Tensor, input: Tensor, inplace: bool = False) -> Value:
        return graph.add(op, [graph.value(input)])

    return record


RULES |= {op: _plain_activation(op) for op in ("relu", "silu", "mish", "sigmoid", "tanh", "exp")}
RULES |= {f"hard{op}": _plain_activation(f"hard_{op}") for op in ("sigmoid", "swish")}


@rule("leaky_relu")
def _leaky_relu(
    graph: Recorder, _: Tensor, input: Tensor, negative_slope: float = 0.01, inplace: bool = False
) -> Value:
    return graph.add("leaky_relu", [graph.value(input)], attributes={"slope": negative_slope})


@rule("elu")
def _elu(
    graph: Recorder, _: Tensor, input: Tensor, alpha: float = 1, inplace: bool = False
) -> Value:
    return graph.add("elu", [graph.value(input)], attributes={"alpha": alpha})


@rule("gelu")
def _gelu(graph: Recorder, _: Tensor, input: Tensor, approximate: str = "none") -> Value:
    return graph.add("gelu_tanh" if approximate == "tanh" else "gelu", [graph.value(input)])


@rule("softplus")
def _softplus(
    graph: Recorder, _: Tensor, input: Tensor, beta: float = 1, threshold: float = 20
) -> Value:
    require((beta, threshold) == (1, 20), "only the default beta and threshold are supported")
    return graph.add("softplus", [graph.value(input)])


@rule("clamp", "clip", "clamp_min")
def _clamp(graph: Recorder, _: Tensor, input: Tensor, min: Any = None, max: Any = None) -> Value:
    bounds = {key: bound for key, bound in {"min": min, "max": max}.items() if bound is not None}
    require(not any(map(torch.is_tensor, bounds.values())), "the bounds must be numbers")
    finite = {key: float(bound) for key, bound in bounds.items() if abs(bound) != torch.inf}
    return graph.add("clip", [graph.value(input)], attributes=finite)


@rule("hardtanh")
def _hardtanh(
    graph: Recorder,
    result: Tensor,
    input: Tensor,
    min_val: float = -1,
    max_val: float = 1,
    inplace: bool = False,
) -> Value:
    return _clamp(graph, result, input, min_val, max_val)


@rule("relu6")
def _relu6(graph: Recorder, result: Tensor, input: Tensor, inplace: bool = False) -> Value:
    return _clamp(graph, result, input, 0, 6)


@rule("linear")
def _linear(
    graph: Recorder, _: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Value:
    require(not graph.follows(weight) and weight.ndim == 2, "the weight must be a fixed matrix")
    x = along_channels(graph, input, -1)
    return graph.add("linear", [x], {"weight": weight.T, "bias": bias}, channels=len(weight))


@rule("matmul", "mm")
def _matmul(graph: Recorder, result: Tensor, input: Tensor, other: Tensor) -> Value:
    require(not graph.follows(other) and other.ndim == 2, "the right side must be a fixed matrix")
    return _linear(graph, result, input, other.T)


@rule("batch_norm")
def _batch_norm(
    graph: Recorder,
    _: Tensor,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Value:
    require(not training, "it uses the batch's own statistics, not running ones")
    statistics = {"running_mean": running_mean, "running_var": running_var}
    tensors = {"weight": weight, "bias": bias, **statistics}
    return graph.add("batch_norm", [along_channels(graph, input, 1)], tensors, {"epsilon": eps})


@rule("layer_norm")
def _layer_norm(
    graph: Recorder,
    _: Tensor,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Value:
    require(len(normalized_shape) == 1, "only its form along the channels is supported")
    x = along_channels(graph, input, -1)
    return graph.add("layer_norm", [x], {"weight": weight, "bias": bias}, {"epsilon": eps})


@rule("normalize")
def _normalize(
    graph: Recorder,
    _: Tensor,
    input: Tensor,
    p: float = 2,
    dim: int = 1,
    eps: float = 1e-12,
    out: None = None,
) -> Value:
    require(p == 2, "only the Euclidean norm is supported")
    return graph.add("normalize", [along_channels(graph, input, dim)], None, {"epsilon": eps})


def _softmax(op: str) -> Rule:
    def record(
        graph: Recorder, _: Tensor, input: Tensor, dim: int | None = None, **_rest: Any
    ) -> Value:
        return graph.add(op, [along_channels(graph, input, dim)])

    return record


RULES |= {op: _softmax(op) for op in ("softmax", "log_softmax")}


@rule("add", "radd", "iadd")
def _add(graph: Recorder, _: Tensor, input: Any, other: Any, alpha: float = 1) -> Value:
    if not graph.follows(other):
        return _affine(graph, graph.value(input), bias=alpha * other)
    second = graph.value(other)
    if not graph.follows(input):
        return _affine(graph, second, alpha, input)
    require(input.shape == other.shape, "both sides must have the same shape")
    second = second if alpha == 1 else _affine(graph, second, alpha)
    return graph.add("add", [graph.value(input, second.sites), second])


@rule("sub", "isub", "subtract")
def _subtract(graph: Recorder, result: Tensor, input: Any, other: Any, alpha: float = 1) -> Value:
    return _add(graph, result, input, other, -alpha)


@rule("rsub")
def _subtract_from(graph: Recorder, result: Tensor, input: Any, other: Any) -> Value:
    return _add(graph, result, other, input, -1)


@rule("neg", "negative")
def _negate(graph: Recorder, _: Tensor, input: Tensor) -> Value:
    return _affine(graph, graph.value(input), -1)


@rule("mul", "rmul", "imul", "multiply")
def _multiply(graph: Recorder, _: Tensor, input: Any, other: Any) -> Value:
    if not graph.follows(input):
        input, other = other, input
    first = graph.value(input)
    if not graph.follows(other):
        return _affine(graph, first, other)
    require(input.ndim == other.ndim, "both sides must have the same number of axes")
    second = graph.value(other, first.sites)
    return graph.add("multiply", [first, second], channels=max(first.channels, second.channels))


@rule("div", "truediv", "itruediv", "divide")
def _divide(graph: Recorder, _: Tensor, input: Any, other: Any) -> Value:
    require(not graph.follows(other), "the divisor must be a constant")
    return _affine(graph, graph.value(input), 1 / other)


@rule("cat", "concat", "concatenate")
def _concatenate(graph: Recorder, _: Tensor, tensors: Sequence[Tensor], dim: int = 0) -> Value:
    values = [along_channels(graph, tensor, dim) for tensor in tensors]
    return graph.add("concatenate", values, channels=sum(value.channels for value in values))


@rule("getitem")
def _columns(graph: Recorder, _: Tensor, input: Tensor, index: Any) -> Value:
    reason = "only a run of channels, as in `x[:, 2:5]`, is supported"
    require(input.ndim == 2 and isinstance(index, tuple) and len(index) == 2, reason)
    rows, columns = index
    require(rows is ... or (isinstance(rows, slice) and rows == slice(None)), reason)
    require(isinstance(columns, int | slice), reason)
    x = graph.value(input)
    chosen = range(x.channels)[columns]
    run = chosen if isinstance(chosen, range) else range(chosen, chosen + 1)
    require(run.step == 1 and len(run) > 0, reason)
    return _take_columns(graph, x, run.start, run.stop)


def _take_columns(graph: Recorder, x: Value, start: int, stop: int) -> Value:
    return graph.add("columns", [x], None, {"start": start, "stop": stop}, channels=stop - start)


def _cut(graph: Recorder, parts: Sequence[Tensor], input: Tensor, dim: int) -> list[Value]:
    x = along_channels(graph, input, dim)
    sizes = [part.shape[dim] for part in parts]
    require(all(sizes), "each part needs at least one channel")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [_take_columns(graph, x, start, stop) for start, stop in edges]


@rule("chunk")
def _chunk(graph: Recorder, result: Any, input: Tensor, chunks: int, dim: int = 0) -> list[Value]:
    return _cut(graph, result, input, dim)


@rule("split", "split_with_sizes")
def _split(
    graph: Recorder, result: Any, input: Tensor, split_size: Any = None, dim: int = 0, **_sizes: Any
) -> list[Value]:
    return _cut(graph, result, input, dim)


def _reduction(takes_mean: bool) -> Rule:
    """Over all channels, or over either axis of their groups. It becomes a fixed linear layer."""

    def record(
        graph: Recorder, _: Tensor, input: Tensor, dim: Any = None, keepdim: bool = False
    ) -> Value:
        x = graph.value_or_mask(input)
        dim = dim[0] if isinstance(dim, Sequence) and len(dim) == 1 else dim
        is_channels = isinstance(dim, int) and dim % input.ndim > 0
        require(is_channels, "only its form along the channels is supported")
        channels = torch.arange(x.channels, device="cpu")
        if x.groups is None:
            require(input.ndim == 2 or keepdim, "on a dense grid, it needs `keepdim=True`")
            x, targets = along_channels(graph, input, dim), torch.zeros_like(channels)
        else:
            require(not keepdim, "groups of channels cannot keep their axis")
            size = x.channels // x.groups
            targets = channels // size if dim % input.ndim == 2 else channels % size
        weight = torch.nn.functional.one_hot(targets).float()
        weight = weight / weight.sum(0) if takes_mean else weight
        return graph.add("linear", [x], {"weight": weight}, channels=weight.shape[1], groups=None)

    return record


RULES |= {"sum": _reduction(takes_mean=False), "mean": _reduction(takes_mean=True)}


@rule("gt", "greater")
def _greater(graph: Recorder, _: Tensor, input: Tensor, other: Any) -> Value:
    require(isinstance(other, int | float), "only a comparison with a number is supported")
    return replace(graph.value(input), threshold=float(other))


@rule("dropout")
def _dropout(
    graph: Recorder,
    _: Tensor,
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
) -> Value:
    require(not training or p == 0, "it is still active in eval mode")
    return graph.value(input)


@rule("contiguous", "clone", "detach", "to", "type_as", "float", "double", "half", "bfloat16")
@rule("cpu", "cuda", "view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze")
def _unchanged(
    graph: Recorder, result: Tensor, input: Tensor, *_args: Any, **_options: Any
) -> Value:
    value = graph.value_or_mask(input)
    require(result.is_floating_point() == input.is_floating_point(), "values must stay floats")
    keeps_rows = len(result.shape) > 0 and result.shape[0] == len(input)
    if keeps_rows and not value.is_dense and {input.ndim, result.ndim} in ({2, 3}, {3}):
        return replace(value, groups=result.shape[1] if result.ndim == 3 else None)
    one_channel = {input.shape, result.shape} <= {(len(input),), (len(input), 1)}
    require(result.shape == input.shape or one_channel, "it changes the rows or the channels")
    return value
