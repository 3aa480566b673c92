"""Exchange with NumPy."""

from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pumice._core import Tensor, as_dtype, synchronize, wrap_buffer
from pumice._dlpack import from_dlpack
from pumice._masks import refuse_masked
from pumice._numpy_versions import as_view


def asarray(
    x: object,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """Makes a tensor of `x`, sharing its memory unless the dtype or the device must change.

    If `copy` is true it never shares. If it is false, having to copy is a ValueError.
    """
    if isinstance(x, Tensor):
        shared = x
    elif hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray):
        shared = from_dlpack(x)
    else:
        shared = _from_numpy(x, dtype, may_copy=copy is None or copy)
    tensor = shared if dtype is None else shared.astype(dtype, copy=False)
    tensor = tensor if device is None else tensor.to(device)
    if copy is None:
        return tensor
    is_shared = tensor.dtype == shared.dtype and tensor.device == shared.device
    if not (copy or is_shared):
        raise ValueError(
            f"asarray: got copy=False, but {shared.dtype} on {shared.device} must be copied "
            f"to give {tensor.dtype} on {tensor.device}"
        )
    return tensor.copy() if copy and is_shared else tensor


def as_index(x: object) -> int | Tensor:
    """What stands for `x` in a subscript."""
    if isinstance(x, int | np.integer) and not isinstance(x, bool):
        return int(x)
    if isinstance(x, list | tuple | range):
        refuse_masked(x)
        array = np.asarray(x)
        return asarray(array if array.size else array.astype(np.int64))
    if isinstance(x, bool) or hasattr(x, "__dlpack__") or isinstance(x, np.bool_):
        return asarray(x)
    if isinstance(x, SupportsIndex):
        return x.__index__()
    raise IndexError(
        f"index: got a {type(x).__name__}; expected integers, slices, None, ... or a mask"
    )


def _from_numpy(x: object, dtype: DTypeLike | None, may_copy: bool = True) -> Tensor:
    is_array = isinstance(x, np.ndarray)
    if not is_array:
        refuse_masked(x)
    wanted = None if is_array or dtype is None else as_dtype(dtype)
    # An object such as a netCDF variable may turn into a masked array.
    array = np.asanyarray(x, wanted) if may_copy else as_view(x, wanted)
    if type(array) is not np.ndarray:
        refuse_masked(array)
        array = np.asarray(array)
    native = as_dtype(array.dtype)
    whole_steps = all(stride % array.itemsize == 0 for stride in array.strides)
    if not (array.dtype.isnative and array.flags.aligned and whole_steps):
        if not may_copy:
            raise ValueError("asarray: got copy=False, but the byte order or alignment must change")
        array = array.astype(native, order="C")
    return wrap_buffer(array, native)


class _HostMemory:
    """Describes a CPU tensor to NumPy as raw items, and keeps it alive."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor._address, not tensor.is_writable),
            "shape": tensor.shape,
            "strides": tensor.strides,
            "typestr": f"=u{tensor.dtype.itemsize}",
        }


def to_numpy(a: Tensor) -> NDArray[Any]:
    """The elements as a NumPy array: a view of a CPU tensor, and a copy of any other."""
    if a.device == "cpu":
        # As reading any other device's tensor does, this raises what earlier work has reported.
        synchronize("cpu")
    if a.size == 0:
        return np.empty(a.shape, a.dtype)
    return np.asarray(_HostMemory(a.to("cpu"))).view(a.dtype)


def array_protocol(
    a: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None
) -> NDArray[Any]:
    if copy is False and a.device != "cpu":
        raise ValueError(f"NumPy cannot view a tensor on {a.device} without a copy")
    if copy is None:
        return np.asarray(to_numpy(a), dtype)
    return np.array(to_numpy(a), dtype, copy=copy)
