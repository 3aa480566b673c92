"""Reads other projects' checkpoints without running their code, and fills networks from them."""

import math
import pickle
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pumice.torch._layers import _Conv

# Where OpenPCDet, and then Pointcept, Sonata and mmdetection3d, keep the state dict.
_STATE_KEYS = "model_state", "state_dict"
_MOST_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    # By name, without the `module.` of a network that was trained on several GPUs.
    tensors: dict[str, Tensor]
    # The network's arguments, which only Sonata's files hold.
    config: dict[str, Any] | None


class _Skipped:
    """Takes the place of an object from training, so that none of its code is needed or run."""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


def _allowed_globals() -> list[Any]:
    """Beyond PyTorch's own: NumPy's numbers, and what older one-cycle schedules saved."""
    allowed: list[Any] = [np.dtype, np.ndarray, *{type(np.dtype(code)) for code in "?bBhiqlefd"}]
    for module in "numpy.core.multiarray", "numpy._core.multiarray":
        allowed.append((np.float64().__reduce__()[0], f"{module}.scalar"))
        allowed.append((np.empty(0).__reduce__()[0], f"{module}._reconstruct"))
    skipped = (
        *("builtins.getattr", "builtins.dict", "pointcept.utils.scheduler.OneCycleLR"),
        *("torch.optim.adam.Adam", "torch.optim.adamw.AdamW", "torch.optim.sgd.SGD"),
    )
    allowed += [(_Skipped, name) for name in skipped]
    return [*allowed, (lambda _factory: {}, "collections.defaultdict")]


def _unpickle(path: Path) -> Any:
    if torch.__version__ < "2.6":
        raise ValueError(
            f"PyTorch {torch.__version__} cannot read '{path}' without the risk of running its "
            "code; install PyTorch 2.6 or later"
        )
    with path.open("rb") as file, torch.serialization.safe_globals(_allowed_globals()):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return torch.load(file, map_location="cpu", weights_only=True)
        except MemoryError:
            raise
        # A damaged file can make the unpickler raise nearly anything.
        except Exception as error:
            is_refusal = isinstance(error, pickle.UnpicklingError)
            if is_refusal and (named := re.search(r"GLOBAL (\S+)", str(error))):
                raise ValueError(
                    f"'{path}' refers to {named[1]}, and loading that could run code; expected "
                    "only tensors and plain values, so save the state dict alone"
                ) from None
            raise ValueError(
                f"'{path}' is damaged, or is not a checkpoint; expected a file from torch.save"
            ) from None


def read_checkpoint(path: Path) -> Checkpoint:
    """Takes a training checkpoint or a bare state dict. It runs no code from the file."""
    saved = _unpickle(path)
    parts = saved if isinstance(saved, Mapping) else {}
    state = next((parts[key] for key in _STATE_KEYS if key in parts), parts)
    is_named = isinstance(state, Mapping) and all(isinstance(name, str) for name in state)
    if not is_named or not state or not all(map(torch.is_tensor, state.values())):
        raise ValueError(
            f"'{path}' holds no state dict; expected tensors by name, alone or under "
            "'state_dict' or 'model_state'"
        )
    config = parts.get("config")
    return Checkpoint(
        path, without_wrapper(state), dict(config) if isinstance(config, Mapping) else None
    )


def without_wrapper(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix("module."): tensor for name, tensor in tensors.items()}


def from_spconv(weight: Tensor, shape: torch.Size) -> Tensor:
    """A weight in any of spconv's layouts as `shape`, which is [*kernel_size, in, out]. One that
    fits none is returned as it is."""
    *size, inputs, outputs = shape
    layouts = {
        (*size, outputs, inputs): lambda: weight.mT,  # spconv 2.1's Native algorithm.
        (*size, inputs, outputs): lambda: weight,  # spconv 1.
        (outputs, *size, inputs): lambda: weight.movedim(0, -1),
    }
    if (convert := layouts.get(tuple(weight.shape))) is None:
        return weight
    # Whatever its shape says, spconv reads a pointwise weight's memory as [in, out].
    return weight.reshape(shape) if math.prod(size) == 1 else convert()


def load_tensors(
    network: nn.Module, tensors: Mapping[str, Tensor], ignored: Iterable[str] = ()
) -> None:
    """Fills `network` from tensors under its own names. The weights of `pumice.torch`'s
    convolutions may have spconv's layouts. Raises ValueError, and changes nothing, unless the
    tensors that are not `ignored` are exactly the network's and are all finite."""
    expected, dropped = network.state_dict(), set(ignored)
    given = {name: tensor for name, tensor in tensors.items() if name not in dropped}
    for prefix, module in network.named_modules():
        if isinstance(module, _Conv) and (name := f"{prefix}.weight") in given:
            given[name] = from_spconv(given[name], module.weight.shape)
    # As in PyTorch, a batch norm's count of batches is optional.
    given = {name: x for name, x in expected.items() if name.endswith("_batches_tracked")} | given
    shared = [name for name in expected if name in given]
    faults = {
        "missing": [name for name in expected if name not in given],
        "left over": [name for name in given if name not in expected],
        "of the wrong shape": [
            f"{name} is {list(given[name].shape)}, not {list(expected[name].shape)}"
            for name in shared
            if given[name].shape != expected[name].shape
        ],
        "not finite": [name for name in shared if not given[name].isfinite().all()],
    }
    if found := [_list_faults(fault, names) for fault, names in faults.items() if names]:
        raise ValueError(f"the checkpoint does not fit the network: {'; '.join(found)}")
    network.load_state_dict(given)


def _list_faults(fault: str, names: list[str]) -> str:
    shown, rest = ", ".join(names[:_MOST_NAMES_SHOWN]), len(names) - _MOST_NAMES_SHOWN
    count = "1 tensor is" if len(names) == 1 else f"{len(names)} tensors are"
    return f"{count} {fault} ({shown}{f', and {rest} more' if rest > 0 else ''})"
