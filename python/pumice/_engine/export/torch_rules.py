"""How PyTorch's own ops become nodes. Each rule takes the recorder, then the op's result and its
arguments, under PyTorch's names for them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pumice._engine.export.recorder import Recorder, Unsupported, Value

type Rule = Callable[..., Value]

# By name, less any underscores around it, so that a function, a method, an operator and their
# in-place forms share a rule.
RULES: dict[str, Rule] = {}

# What a model may ask of a tensor without computing anything from its values.
QUERIES = {
    *("shape", "size", "dim", "ndim", "ndimension", "len", "numel", "stride", "repr", "hash"),
    *("dtype", "device", "layout", "get_device", "requires_grad", "grad_fn"),
    *("is_cuda", "is_cpu", "is_contiguous", "is_floating_point", "is_nested", "is_quantized"),
}


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def _along_channels(graph: Recorder, tensor: Tensor, dim: int | None) -> Value:
    """Checks that `dim` is the tensor's axis of channels."""
    value = graph.value(tensor)
    axis = 1 if value.channels_first else tensor.ndim - 1
    is_right = tensor.ndim > 1 and (1 if dim is None else dim % tensor.ndim) == axis
    _require(is_right, "only its form along the channels is supported")
    return value


def _per_channel(graph: Recorder, value: Value, constant: Any) -> Tensor:
    values = torch.as_tensor(graph.constant(constant), dtype=torch.float64, device="cpu")
    is_row = not value.channels_first and values.shape[-1:] == (value.channels,)
    _require(
        values.numel() == 1 or (is_row and values.numel() == value.channels),
        f"a constant of shape {list(values.shape)} is not one number, or one for each channel",
    )
    return values.reshape(-1).expand(value.channels)


def _affine(graph: Recorder, x: Value, weight: Any = None, bias: Any = None) -> Value:
    given = {"weight": weight, "bias": bias}
    tensors = {role: None if c is None else _per_channel(graph, x, c) for role, c in given.items()}
    return graph.add("affine", [x], tensors)


def _plain_activation(op: str) -> Rule:
    def rule(graph: Recorder, _result: Tensor, input: Tensor, inplace: bool = False) -> Value:
        return graph.add(op, [graph.value(input)])

    return rule


RULES |= {op: _plain_activation(op) for op in ("relu", "silu", "mish", "sigmoid", "tanh", "exp")}
RULES |= {f"hard{op}": _plain_activation(f"hard_{op}") for op in ("sigmoid", "swish")}


@_rule("leaky_relu")
def _leaky_relu(
    graph: Recorder, _: Tensor, input: Tensor, negative_slope: float = 0.01, inplace: bool = False
) -> Value:
    return graph.add("leaky_relu", [graph.value(input)], attributes={"slope": negative_slope})


@_rule("elu")
def _elu(
    graph: Recorder, _: Tensor, input: Tensor, alpha: float = 1, inplace: bool = False
) -> Value:
    return graph.add("elu", [graph.value(input)], attributes={"alpha": alpha})


@_rule("gelu")
def _gelu(graph: Recorder, _: Tensor, input: Tensor, approximate: str = "none") -> Value:
    return graph.add("gelu_tanh" if approximate == "tanh" else "gelu", [graph.value(input)])


@_rule("softplus")
def _softplus(
    graph: Recorder, _: Tensor, input: Tensor, beta: float = 1, threshold: float = 20
) -> Value:
    _require((beta, threshold) == (1, 20), "only the default beta and threshold are supported")
    return graph.add("softplus", [graph.value(input)])


@_rule("clamp", "clip", "clamp_min")
def _clamp(graph: Recorder, _: Tensor, input: Tensor, min: Any = None, max: Any = None) -> Value:
    bounds = {key: bound for key, bound in {"min": min, "max": max}.items() if bound is not None}
    _require(not any(map(torch.is_tensor, bounds.values())), "the bounds must be numbers")
    finite = {key: float(bound) for key, bound in bounds.items() if abs(bound) != torch.inf}
    return graph.add("clip", [graph.value(input)], attributes=finite)


@_rule("hardtanh")
def _hardtanh(
    graph: Recorder,
    result: Tensor,
    input: Tensor,
    min_val: float = -1,
    max_val: float = 1,
    inplace: bool = False,
) -> Value:
    return _clamp(graph, result, input, min_val, max_val)


@_rule("relu6")
def _relu6(graph: Recorder, result: Tensor, input: Tensor, inplace: bool = False) -> Value:
    return _clamp(graph, result, input, 0, 6)


@_rule("linear")
def _linear(
    graph: Recorder, _: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Value:
    _require(not graph.follows(weight) and weight.ndim == 2, "the weight must be a fixed matrix")
    x = _along_channels(graph, input, -1)
    return graph.add("linear", [x], {"weight": weight.T, "bias": bias}, channels=len(weight))


@_rule("matmul", "mm")
def _matmul(graph: Recorder, result: Tensor, input: Tensor, other: Tensor) -> Value:
    _require(not graph.follows(other) and other.ndim == 2, "the right side must be a fixed matrix")
    return _linear(graph, result, input, other.T)


@_rule("batch_norm")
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
    _require(not training, "it uses the batch's own statistics, not running ones")
    statistics = {"running_mean": running_mean, "running_var": running_var}
    tensors = {"weight": weight, "bias": bias, **statistics}
    return graph.add("batch_norm", [_along_channels(graph, input, 1)], tensors, {"epsilon": eps})


@_rule("layer_norm")
def _layer_norm(
    graph: Recorder,
    _: Tensor,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Value:
    _require(len(normalized_shape) == 1, "only its form along the channels is supported")
    x = _along_channels(graph, input, -1)
    return graph.add("layer_norm", [x], {"weight": weight, "bias": bias}, {"epsilon": eps})


@_rule("normalize")
def _normalize(
    graph: Recorder,
    _: Tensor,
    input: Tensor,
    p: float = 2,
    dim: int = 1,
    eps: float = 1e-12,
    out: None = None,
) -> Value:
    _require(p == 2, "only the Euclidean norm is supported")
    return graph.add("normalize", [_along_channels(graph, input, dim)], None, {"epsilon": eps})


def _softmax(op: str) -> Rule:
    def rule(
        graph: Recorder, _: Tensor, input: Tensor, dim: int | None = None, **_rest: Any
    ) -> Value:
        return graph.add(op, [_along_channels(graph, input, dim)])

    return rule


RULES |= {op: _softmax(op) for op in ("softmax", "log_softmax")}


@_rule("add", "radd", "iadd")
def _add(graph: Recorder, _: Tensor, input: Any, other: Any, alpha: float = 1) -> Value:
    if not graph.follows(other):
        return _affine(graph, graph.value(input), bias=alpha * other)
    second = graph.value(other)
    if not graph.follows(input):
        return _affine(graph, second, alpha, input)
    _require(input.shape == other.shape, "both sides must have the same shape")
    second = second if alpha == 1 else _affine(graph, second, alpha)
    return graph.add("add", [graph.value(input, second.sites), second])


@_rule("sub", "isub", "subtract")
def _subtract(graph: Recorder, result: Tensor, input: Any, other: Any, alpha: float = 1) -> Value:
    return _add(graph, result, input, other, -alpha)


@_rule("rsub")
def _subtract_from(graph: Recorder, result: Tensor, input: Any, other: Any) -> Value:
    return _add(graph, result, other, input, -1)


@_rule("neg", "negative")
def _negate(graph: Recorder, _: Tensor, input: Tensor) -> Value:
    return _affine(graph, graph.value(input), -1)


@_rule("mul", "rmul", "imul", "multiply")
def _multiply(graph: Recorder, _: Tensor, input: Any, other: Any) -> Value:
    if not graph.follows(input):
        input, other = other, input
    first = graph.value(input)
    if not graph.follows(other):
        return _affine(graph, first, other)
    _require(input.ndim == other.ndim, "both sides must have the same number of axes")
    second = graph.value(other, first.sites)
    return graph.add("multiply", [first, second], channels=max(first.channels, second.channels))


@_rule("div", "truediv", "itruediv", "divide")
def _divide(graph: Recorder, _: Tensor, input: Any, other: Any) -> Value:
    _require(not graph.follows(other), "the divisor must be a constant")
    return _affine(graph, graph.value(input), 1 / other)


@_rule("cat", "concat", "concatenate")
def _concatenate(graph: Recorder, _: Tensor, tensors: Sequence[Tensor], dim: int = 0) -> Value:
    values = [_along_channels(graph, tensor, dim) for tensor in tensors]
    return graph.add("concatenate", values, channels=sum(value.channels for value in values))


@_rule("getitem")
def _columns(graph: Recorder, _: Tensor, input: Tensor, index: Any) -> Value:
    reason = "only a run of channels, as in `x[:, 2:5]`, is supported"
    _require(input.ndim == 2 and isinstance(index, tuple) and len(index) == 2, reason)
    rows, columns = index
    _require(rows is ... or (isinstance(rows, slice) and rows == slice(None)), reason)
    _require(isinstance(columns, int | slice), reason)
    x = graph.value(input)
    chosen = range(x.channels)[columns]
    run = chosen if isinstance(chosen, range) else range(chosen, chosen + 1)
    _require(run.step == 1 and len(run) > 0, reason)
    return graph.add(
        "columns", [x], None, {"start": run.start, "stop": run.stop}, channels=len(run)
    )


@_rule("gt", "greater")
def _greater(graph: Recorder, _: Tensor, input: Tensor, other: Any) -> Value:
    _require(isinstance(other, int | float), "only a comparison with a number is supported")
    return replace(graph.value(input), threshold=float(other))


@_rule("dropout")
def _dropout(
    graph: Recorder,
    _: Tensor,
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
) -> Value:
    _require(not training or p == 0, "it is still active in eval mode")
    return graph.value(input)


@_rule("contiguous", "clone", "detach", "to", "type_as", "float", "double", "half", "bfloat16")
@_rule("view", "reshape", "flatten", "squeeze", "unsqueeze")
def _unchanged(
    graph: Recorder, result: Tensor, input: Tensor, *_args: Any, **_options: Any
) -> Value:
    value = graph.value_or_mask(input)
    _require(result.is_floating_point() == input.is_floating_point(), "values must stay floats")
    one_channel = {input.shape, result.shape} <= {(len(input),), (len(input), 1)}
    _require(result.shape == input.shape or one_channel, "it changes the rows or the channels")
    return value
