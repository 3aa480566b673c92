"""Records a model as it runs, and writes it as a model file."""

import copy
import inspect
import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pumice._core.model import Model as ModelFile
from pumice._dlpack import from_dlpack
from pumice._engine.autograd import run_layer
from pumice._engine.export import layer_rules, torch_rules
from pumice._engine.export.recorder import ExportError, Recorder, Unsupported, Value
from pumice._engine.tensor import SparseBase
from pumice._model import Model, Output

_FEATURE_KINDS = {"offset", "position", "intensity", "color", "constant"}
_STORED_DTYPES = {torch.float32, torch.float16, torch.bfloat16}
# In relative norm. float32's allows for PyTorch's use of tf32.
_TOLERANCES = {torch.float64: 1e-3, torch.float32: 3e-3, torch.float16: 2e-2, torch.bfloat16: 1e-1}
_STALE = "was changed in place through a view; use the op that returns a new tensor, and `cat`"


def export(
    model: nn.Module,
    example: SparseBase,
    path: str | PathLike[str],
    *,
    voxel_size: float | None = None,
    features: Sequence[str] | None = None,
    axes: str | None = None,
    classes: Sequence[str] | None = None,
    dtype: torch.dtype = torch.float32,
) -> None:
    """Writes what `model(example)` computes in eval mode as a model file, after checking that the
    file gives the same result. Otherwise it raises ExportError, and leaves `path` as it was.

    `example` is a SparseTensor or a SparseConvTensor. The model may return sparse tensors or plain
    ones, alone or in lists and dicts.

    With `voxel_size` and `features` the file runs on points too. `features` names the input
    channels in order: "offset", "position" and "color" have three each; "intensity", "constant" and
    any other field of the cloud have one. The file divides integer intensities and colours
    by their type's range, and its voxel grid starts at 0, so train in the same way. `axes` is the
    order of the coordinates' columns: "xyz" by default, but a SparseConvTensor must state it.

    `classes` names the first output's channels. `dtype` is that in which weights are stored.
    """
    if not isinstance(example, SparseBase):
        raise TypeError(
            f"export: the example is a {type(example).__name__}; expected a sparse tensor"
        )
    if dtype not in _STORED_DTYPES:
        raise ValueError(
            f"export: cannot store weights as {dtype}; use float32, float16 or bfloat16"
        )
    if example._find_sites().rows == 0:
        raise ValueError("export: the example has no voxels, so it could check nothing")
    metadata = {"version": 1, **_describe_input(example, voxel_size, features, axes)}
    if classes is not None:
        metadata["classes"] = list(classes)
    graph, results = _record(model, example)
    nodes = _needed_nodes(graph.nodes, [result.value.node for result in results])
    metadata["graph"] = {"nodes": nodes, "outputs": [result.entry() for result in results]}
    texts = [(f"pumice.{key}", json.dumps(value)) for key, value in metadata.items()]
    tensors = [
        (f"{node['name']}.{role}", from_dlpack(x.to(dtype if x.ndim > 1 else torch.float32)))
        for node in nodes
        for role, x in graph.tensors[node["name"]].items()
    ]
    try:
        file = ModelFile.make(texts, tensors)
        outputs = _run_example(Model(file, "cpu", "float32"), example)
    except (OSError, ValueError) as error:
        raise ExportError(f"export: the recorded model is not valid: {error}") from None
    for result in results:
        result.check(
            outputs[result.name], max(_TOLERANCES[used] for used in {dtype, *graph.dtypes})
        )
    file.save(path)


def _describe_input(
    example: SparseBase, voxel_size: float | None, features: Sequence[str] | None, axes: str | None
) -> dict[str, Any]:
    dims = example._find_sites().coordinates.dims
    if voxel_size is None and features is None:
        return {"voxel_input": {"dims": dims, "channels": example._features.shape[1]}}
    if voxel_size is None or features is None or isinstance(features, str) or dims != 3:
        raise ValueError(
            "export: to run on points, a model needs `voxel_size`, a list of `features` and 3 axes"
        )
    axes = example._usual_axes if axes is None else axes or "xyz"
    if axes is None:
        raise ValueError(
            "export: give `axes`, the order of the indices' columns; spconv's voxelizers use 'zyx'"
        )
    sizes = list(set(torch.as_tensor(voxel_size, dtype=torch.float64).flatten().tolist()))
    if len(sizes) != 1:
        raise ValueError(
            f"export: got the voxel size {voxel_size}, but a file's voxels are cubes; without "
            "`voxel_size` and `features`, it runs on voxelized input of any shape"
        )
    _check_features(example._features, features)
    entries = [
        {"kind": f} if f in _FEATURE_KINDS else {"kind": "field", "name": f} for f in features
    ]
    return {"voxel_size": sizes[0], "features": entries, "axes": axes}


def _check_features(values: Tensor, features: Sequence[str]) -> None:
    widths = [3 if name in ("offset", "position", "color") else 1 for name in features]
    if sum(widths) != values.shape[1]:
        raise ValueError(
            f"export: the features {list(features)} are {sum(widths)} channels, but the example "
            f"has {values.shape[1]}"
        )
    for name, part in zip(features, torch.split(values.detach(), widths, 1), strict=True):
        if name in ("intensity", "color") and (highest := float(part.max())) > 1.001:
            warnings.warn(
                f"export: the example's {name} reaches {highest:g}, but the file divides 8-bit and "
                "16-bit values by 255 and 65535; train on values that are scaled in the same way",
                stacklevel=4,
            )


def _leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        tree = dict(zip(tree._fields, tree, strict=True))
    if isinstance(tree, Mapping | list | tuple):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from _leaves(branch, f"{path}.{key}" if path else str(key))
    else:
        yield path, tree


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
        followed = [leaf for _, leaf in _leaves([args, kwargs]) if self._graph.follows(leaf)]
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
            try:
                call = inspect.signature(rule).bind(self._graph, result, *args, **kwargs)
            except TypeError:
                raise Unsupported("these arguments are not supported") from None
            value = rule(*call.args, **call.kwargs)
        except Unsupported as reason:
            place = f"module '{self._graph.scope}'" if self._graph.scope else "the top module"
            raise ExportError(
                f"export: cannot export '{name}' in {place} ({type(module).__name__}): {reason}"
            ) from None
        self._graph.bind(result[0][0] if func is run_layer else result, value)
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


# Tensors made in inference mode do not count their changes.
@torch.inference_mode(False)
def _record(model: nn.Module, example: SparseBase) -> tuple[Recorder, list[_Result]]:
    # The model may change its input in place.
    x = copy.copy(example)
    x._features = example._features.detach().clone()
    graph = Recorder(x._features, x._find_sites())
    tracer = _Tracer(graph)
    with ExitStack() as stack:
        for path, module in model.named_modules():
            tracer.watch(path, module, stack)
            stack.callback(setattr, module, "training", module.training)
        model.eval()
        with torch.no_grad(), tracer:
            returned = model(x)
    results = []
    for path, leaf in _leaves(returned):
        name = path or "output"
        tensor = leaf._features if isinstance(leaf, SparseBase) else leaf
        if not graph.follows(tensor) or graph.value_or_mask(tensor).threshold is not None:
            raise ExportError(
                f"export: the output '{name}' is a {type(leaf).__name__} that is not floats "
                "computed from the example's features"
            )
        if graph.is_stale(tensor):
            raise ExportError(f"export: the output '{name}' {_STALE}")
        results.append(_Result(name, graph.value(tensor), tensor))
    return graph, results


def _needed_nodes(nodes: list[dict[str, Any]], outputs: list[str]) -> list[dict[str, Any]]:
    needed = set(outputs)
    for node in reversed(nodes):
        if node["name"] in needed:
            needed.update(node["inputs"], (node[key] for key in ("of", "onto") if key in node))
    return [node for node in nodes if node["name"] in needed]


def _run_example(model: Model, example: SparseBase) -> dict[str, Output]:
    sites = example._find_sites()
    return model.run_voxels(
        sites.copy_indices().cpu().numpy(),
        example._features.detach().to("cpu", torch.float32).numpy(),
        extent=sites.extent,
        batches=example._count_batches(),
    )
