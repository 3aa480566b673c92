"""Records a model as it runs, and writes it as a model file."""

import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pumice._core.model import Model as ModelFile
from pumice._dlpack import from_dlpack
from pumice._engine.autograd import run_layer
from pumice._engine.export import dense_rules, inputs, layer_rules, torch_rules  # noqa: F401
from pumice._engine.export.example import Example, evaluating, features_of, leaves
from pumice._engine.export.recorder import ExportError, Recorder, Unsupported, Value
from pumice._engine.tensor import SparseBase
from pumice._io import Points
from pumice._model import Model, Output
from pumice.recipe import Recipe

_STORED_DTYPES = {torch.float32, torch.float16, torch.bfloat16}
# In relative norm. float32's allows for PyTorch's use of tf32.
_TOLERANCES = {torch.float64: 1e-3, torch.float32: 3e-3, torch.float16: 2e-2, torch.bfloat16: 1e-1}
_STALE = "was changed in place through a view; use the op that returns a new tensor, and `cat`"


# Tensors made in inference mode do not count their changes.
@torch.inference_mode(False)
def export(
    model: nn.Module,
    example: Any,
    path: str | PathLike[str],
    *,
    voxel_size: float | None = None,
    features: Sequence[str] | None = None,
    axes: str | None = None,
    classes: Sequence[str] | Mapping[str, Sequence[int]] | None = None,
    dtype: torch.dtype = torch.float32,
    recipe: Recipe | None = None,
    points: Points | None = None,
    outputs: Sequence[str] | None = None,
) -> None:
    """Writes what `model(example)` computes in eval mode as a model file, after checking that the
    file gives the same result. Otherwise it raises ExportError, and leaves `path` as it was.

    `example` is the sparse tensor of any front end, a dict, or a tuple of several arguments. The
    file's input is the sparse tensor among them, or else the one that the model makes of them; the
    rest stay as they are in the example. The model may return sparse tensors or plain ones, alone
    or in lists and dicts. `outputs` names those to keep, with nested keys joined by dots.

    With a `recipe` the file runs on points too. `points` is the raw cloud that the example was made
    of, from which the recipe must then make the same voxels. If the example is None, it is the
    SparseTensor that the recipe makes of `points`.

    `voxel_size`, `features` and `axes` are short for a recipe of just those. `features` names the
    input channels in order: "offset", "position" and "color" have three each; "intensity",
    "constant" and any other field of the cloud have one. The file divides integer intensities and
    colours by their type's range, and its voxel grid starts at 0, so train in the same way. `axes`
    is the order of the coordinates' columns: "xyz" by default, but a SparseConvTensor must state
    it.

    `classes` names the first output's channels, or the classes of boxes. A dict gives each name its
    codes in LAS files, of which a run writes the first. `dtype` is that in which weights are
    stored.
    """
    if dtype not in _STORED_DTYPES:
        raise ValueError(
            f"export: cannot store weights as {dtype}; use float32, float16 or bfloat16"
        )
    if recipe is not None and any(given is not None for given in (voxel_size, features, axes)):
        raise ValueError("export: a recipe has its own `voxel_size`, `features` and `axes`")
    if points is not None and recipe is None:
        raise ValueError("export: to check `points`, it needs the `recipe` that makes their voxels")
    if example is None and recipe is not None and points is not None:
        example, points = _voxelized(model, points, recipe), None
    sample = Example(model, example)
    metadata: dict[str, Any] = {"version": 1}
    if recipe is None:
        metadata |= inputs.describe_input(sample, voxel_size, features, axes)
    else:
        inputs.check_recipe(sample, recipe)
        if points is not None:
            inputs.check_points(sample, recipe, points)
        metadata |= recipe._metadata()
    graph, results = _record(model, sample, [outputs] if isinstance(outputs, str) else outputs)
    labels: dict[str, Any] = {}
    if classes is not None:
        labels["classes"] = list(classes)
    if isinstance(classes, Mapping) and all(
        isinstance(own, list | tuple) for own in classes.values()
    ):
        labels["class_codes"] = [[int(code) for code in own] for own in classes.values()]
    file = _make_file(metadata | labels, graph, results, dtype)
    checked = _without_boxes(graph, results)
    trial = _make_file(metadata, graph, checked, dtype) if graph.box_inputs else file
    graph.tensors.clear()
    actual = _run_example(trial, sample)
    for result in checked:
        result.check(actual[result.name], max(_TOLERANCES[used] for used in {dtype, *graph.dtypes}))
    file.save(path)


def _voxelized(model: nn.Module, points: Points, recipe: Recipe) -> SparseBase:
    from pumice.torch import SparseTensor  # Not at the top, since it imports this package.

    weight = next(model.parameters(), torch.empty(0))
    x = SparseTensor.from_points([points], recipe, weight.device)[0].to(weight.dtype)
    # The convolutions of some front ends know how to make their own kind of tensor.
    for module in model.modules():
        if (make := getattr(type(module), "_make_input", None)) is not None:
            own: SparseBase = make(x.features, x._sites)
            return own
    return x


class _Tracer(TorchFunctionMode):
    """Sees each op that the model calls, but not what that op does inside."""

    def __init__(self, graph: Recorder) -> None:
        super().__init__()
        self._graph = graph
        self._modules: list[tuple[str, nn.Module]] = []

    def watch(self, path: str, module: nn.Module, stack: ExitStack) -> None:
        def enter(*_arguments: object) -> None:
            self._modules.append((path, module))

        def leave(*_arguments: object) -> None:
            self._modules.pop()

        stack.enter_context(module.register_forward_pre_hook(enter, prepend=True))
        stack.enter_context(module.register_forward_hook(leave))

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        read = args[:1] if func.__name__ in torch_rules.CASTS else [args, kwargs]
        followed = [leaf for _, leaf in leaves(read) if self._graph.follows(leaf)]
        # Before the call, which may itself work in place.
        is_stale = any(map(self._graph.is_stale, followed))
        result = func(*args, **kwargs)
        is_property = func.__name__ == "__get__"
        name = (func.__self__ if is_property else func).__name__.strip("_")  # type: ignore[attr-defined]
        name = args[1].op if func is run_layer else name
        if not followed or name in torch_rules.QUERIES:
            return result
        self._graph.scope, module = self._modules[-1]
        try:
            rule = layer_rules.RULES.get(func) or torch_rules.RULES.get(name)
            if rule is None:
                raise Unsupported("a model file has no such op")
            if is_stale:
                raise Unsupported(f"an operand {_STALE}")
            value = torch_rules.apply(rule, self._graph, result, *args, **kwargs)
        except Unsupported as reason:
            place = f"module '{self._graph.scope}'" if self._graph.scope else "the top module"
            raise ExportError(
                f"export: cannot export '{name}' in {place} ({type(module).__name__}): {reason}"
            ) from None
        made = result[0] if func is run_layer else [result] if torch.is_tensor(result) else result
        for tensor, each in zip(made, [value] if isinstance(value, Value) else value, strict=False):
            self._graph.bind(tensor, each)
        return result


@dataclass
class _Result:
    """One of the model's outputs, as PyTorch computed it."""

    name: str
    value: Value
    expected: Tensor

    def entry(self) -> dict[str, Any]:
        layout = {"channels_first": True} if self.value.channels_first else {}
        return {"name": self.name, "node": self.value.node, **layout}

    def check(self, output: Output, tolerance: float) -> None:
        actual = torch.tensor(output.values.numpy(), dtype=torch.float64, device="cpu")
        expected = self.expected.to("cpu", torch.float64)
        expected = expected[:, None] if expected.ndim == 1 else expected
        problem = f"export: on the example, the file's output '{self.name}'"
        if actual.shape != expected.shape:
            raise ExportError(
                f"{problem} has shape {list(actual.shape)}, not PyTorch's {list(expected.shape)}"
            )
        error = (actual - expected).norm() / expected.norm().clamp_min(1e-30)
        if not error <= tolerance:
            raise ExportError(
                f"{problem} differs from PyTorch's by {error:.1e} in relative norm; the limit is "
                f"{tolerance:.0e}. Look for a NaN or an overflow"
            )


def _record(
    model: nn.Module, example: Example, wanted: Sequence[str] | None
) -> tuple[Recorder, list[_Result]]:
    arguments, features = example.copy()
    # Before the run, since a model may add its results to a dict that it is given.
    given = [leaf for _, leaf in leaves(arguments)]
    graph = Recorder(features, example.sites)
    tracer = _Tracer(graph)
    with ExitStack() as stack:
        for path, module in model.named_modules():
            tracer.watch(path, module, stack)
        with evaluating(model), tracer:
            returned = model(*arguments)
    named = {path or "output": leaf for path, leaf in leaves(returned)}
    if wanted is None:
        wanted = list(named) if example.is_one_tensor else _computed_outputs(graph, named, given)
    return graph, [_result_named(graph, named, name) for name in wanted]


def _computed_outputs(graph: Recorder, named: dict[str, Any], given: list[Any]) -> list[str]:
    """A model that fills a dict returns its arguments too, and numbers such as its strides."""
    kept, left_out = [], []
    for name, leaf in named.items():
        tensor = features_of(leaf)
        is_argument = any(leaf is argument for argument in given)
        if graph.follows(tensor):
            if not is_argument or graph.value_or_mask(tensor).node != "input":
                kept.append(name)
        elif isinstance(tensor, Tensor) and not is_argument:
            left_out.append(name)
    if not kept:
        raise ExportError("export: the model returns nothing that it computes from the features")
    if left_out:
        warnings.warn(
            f"export: the file lacks the outputs {left_out}, which are not computed from the "
            "features; name those to keep in `outputs`",
            stacklevel=5,
        )
    return kept


def _result_named(graph: Recorder, named: dict[str, Any], name: str) -> _Result:
    if name not in named:
        raise ValueError(f"export: the model returns no '{name}', but only {list(named)}")
    tensor = features_of(named[name])
    is_followed = graph.follows(tensor) and tensor.is_floating_point()
    if not is_followed or graph.value_or_mask(tensor).threshold is not None:
        raise ExportError(
            f"export: the output '{name}' is a {type(named[name]).__name__} that is not floats "
            "computed from the example's features"
        )
    if graph.is_stale(tensor):
        raise ExportError(f"export: the output '{name}' {_STALE}")
    try:
        return _Result(name, graph.value(tensor), tensor)
    except Unsupported as reason:
        raise ExportError(f"export: cannot export the output '{name}': {reason}") from None


def _without_boxes(graph: Recorder, results: list[_Result]) -> list[_Result]:
    """Rounding decides which of two nearly equal boxes is kept, so their logits are checked."""
    checked = []
    for result in results:
        sources = graph.box_inputs.get(result.value.node)
        if sources is None:
            checked.append(result)
        else:
            checked += [_Result(f"{result.name} (input {i})", *x) for i, x in enumerate(sources, 1)]
    return checked


@contextmanager
def _blaming_the_record() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ExportError(f"export: the recorded model is not valid: {error}") from None


def _make_file(
    metadata: dict[str, Any], graph: Recorder, results: list[_Result], dtype: torch.dtype
) -> ModelFile:
    nodes = _needed_nodes(graph.nodes, [result.value.node for result in results])
    entries = {**metadata, "graph": {"nodes": nodes, "outputs": [x.entry() for x in results]}}
    texts = [(f"pumice.{key}", json.dumps(value)) for key, value in entries.items()]
    tensors = [
        (f"{node['name']}.{role}", from_dlpack(x.to(dtype if x.ndim > 1 else torch.float32)))
        for node in nodes
        for role, x in graph.tensors[node["name"]].items()
    ]
    with _blaming_the_record():
        return ModelFile.make(texts, tensors)


def _needed_nodes(nodes: list[dict[str, Any]], outputs: list[str]) -> list[dict[str, Any]]:
    needed = set(outputs)
    for node in reversed(nodes):
        if node["name"] in needed:
            needed.update(node["inputs"], (node[key] for key in ("of", "onto") if key in node))
    return [node for node in nodes if node["name"] in needed]


def _run_example(file: ModelFile, example: Example) -> dict[str, Output]:
    with _blaming_the_record():
        return Model(file, "cpu", "float32").run_voxels(
            example.sites.copy_indices().cpu().numpy(),
            example.features.to("cpu", torch.float32).numpy(),
            extent=example.sites.extent,
            batches=example.batches,
        )
