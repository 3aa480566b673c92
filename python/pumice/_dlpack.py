"""Zero-copy exchange with other array libraries, by the DLPack protocol."""

import sys
from typing import Any

from pumice._core import Tensor, exchange
from pumice._core.exchange import Stream, current_stream, from_capsule, record_use, to_capsule
from pumice._masks import refuse_masked

_CPU, _CUDA, _CUDA_PINNED, _CUDA_MANAGED, _ONEAPI = 1, 2, 3, 13, 14
_VERSION = (1, 3)
_NO_STREAM, _LEGACY_STREAM = -1, 1


def _device_name(code: int, index: int) -> str:
    if code in (_CPU, _CUDA_PINNED):
        return "cpu"
    if code in (_CUDA, _CUDA_MANAGED):
        return f"cuda:{index}"
    if code == _ONEAPI:
        return exchange.sycl_device_numbered(index)
    raise BufferError(
        f"DLPack: got device type {int(code)}; only CPU, CUDA and SYCL memory can be shared, "
        "so move the array to the CPU first"
    )


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """Views the memory of another library's array. Work that it has queued comes first.

    If `copy` is true it never shares. If it is false, another device is a BufferError.
    """
    shared = x if isinstance(x, Tensor) else _import(x)
    tensor = shared if device is None else shared.to(device)
    if tensor.device == shared.device:
        return tensor.copy() if copy else tensor
    if copy is False:
        raise BufferError(
            f"DLPack: cannot share a tensor on {shared.device} with {device} uncopied"
        )
    return tensor


def _finish_sycl_work(x: Any) -> None:
    """DLPack has no way to name a SYCL queue, so the host waits for those of known libraries."""
    if hasattr(x, "sycl_queue"):
        x.sycl_queue.wait()
    elif getattr(x, "is_xpu", False):
        sys.modules["torch"].xpu.current_stream(x.device).synchronize()


def _import(x: Any) -> Tensor:
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack: got a {type(x).__name__}; expected an array with __dlpack__")
    refuse_masked(x)
    code, index = x.__dlpack_device__()
    # The protocol allows any Enum, and Open3D's is not an int.
    device = _device_name(getattr(code, "value", code), index)
    stream = None
    if device.startswith("cuda"):
        stream = current_stream(device).handle or _LEGACY_STREAM
    elif device.startswith("sycl"):
        _finish_sycl_work(x)
    try:
        capsule = x.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:  # A producer from before version 1.
        capsule = x.__dlpack__(stream=stream)
    return from_capsule(capsule, device)


def dlpack_device(a: Tensor) -> tuple[int, int]:
    return exchange.dlpack_device(a.device)


def dlpack_capsule(
    a: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    device = _device_name(*(dl_device or dlpack_device(a)))
    moves = device != a.device
    if moves and copy is False:
        raise BufferError(f"DLPack: cannot share a tensor on {a.device} with {device} uncopied")
    if moves or copy:
        a = a.to(device) if moves else a.copy()
    versioned = max_version is not None and max_version[0] >= 1
    if not (versioned or a.is_writable):
        raise BufferError("DLPack: a read-only tensor needs a consumer of version 1; copy it first")
    if device.startswith("sycl") and stream != _NO_STREAM:
        current_stream(device).synchronize()
    elif device.startswith("cuda") and stream != _NO_STREAM:
        consumer = Stream.adopt(device, stream or _LEGACY_STREAM)
        consumer.wait(current_stream(device))
        # The consumer may let go while its kernels are still queued.
        record_use(a, consumer)
    return to_capsule(a, versioned, moves or bool(copy))
