"""Tensors and sparse 3D convolution on CPU, CUDA and SYCL."""

from types import FunctionType as _FunctionType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from pumice import _methods as _methods
from pumice import linalg as linalg
from pumice import ops as ops
from pumice import recipe as recipe
from pumice._aliases import *  # noqa: F403
from pumice._arrays import asarray as asarray
from pumice._boxes import Boxes as Boxes
from pumice._core import Tensor as Tensor
from pumice._core import __version__ as __version__
from pumice._core import as_dtype as _as_dtype
from pumice._core import best_device as best_device
from pumice._core import devices as devices
from pumice._core import num_threads as num_threads
from pumice._core import set_num_threads as set_num_threads
from pumice._core import synchronize as synchronize
from pumice._core.elementwise import *  # noqa: F403
from pumice._core.exchange import Stream as Stream
from pumice._core.exchange import current_stream as current_stream
from pumice._creation import arange as arange
from pumice._creation import concatenate as concatenate
from pumice._creation import empty as empty
from pumice._creation import empty_like as empty_like
from pumice._creation import eye as eye
from pumice._creation import full as full
from pumice._creation import full_like as full_like
from pumice._creation import linspace as linspace
from pumice._creation import ones as ones
from pumice._creation import ones_like as ones_like
from pumice._creation import stack as stack
from pumice._creation import tril as tril
from pumice._creation import triu as triu
from pumice._creation import triul as triul
from pumice._creation import zeros as zeros
from pumice._creation import zeros_like as zeros_like
from pumice._devices import DeviceInfo as DeviceInfo
from pumice._devices import MemoryStats as MemoryStats
from pumice._devices import device_info as device_info
from pumice._devices import memory_stats as memory_stats
from pumice._devices import release_cached_memory as release_cached_memory
from pumice._dlpack import from_dlpack as from_dlpack
from pumice._dtypes import can_cast as can_cast
from pumice._dtypes import finfo as finfo
from pumice._dtypes import iinfo as iinfo
from pumice._dtypes import isdtype as isdtype
from pumice._dtypes import result_type as result_type
from pumice._hash_map import HashMap as HashMap
from pumice._io import PointCloud as PointCloud
from pumice._io import read_cloud as read_cloud
from pumice._io import read_npy as read_npy
from pumice._io import read_npz as read_npz
from pumice._io import write_cloud as write_cloud
from pumice._io import write_npy as write_npy
from pumice._io import write_npz as write_npz
from pumice._manipulation import meshgrid as meshgrid
from pumice._manipulation import repeat as repeat
from pumice._manipulation import roll as roll
from pumice._manipulation import tile as tile
from pumice._matmul import addmm as addmm
from pumice._matmul import matmul as matmul
from pumice._matmul import matrix_transpose as matrix_transpose
from pumice._matmul import tensordot as tensordot
from pumice._matmul import vecdot as vecdot
from pumice._model import Model as Model
from pumice._model import load as load
from pumice._namespace import __array_api_version__ as __array_api_version__
from pumice._namespace import __array_namespace_info__ as __array_namespace_info__
from pumice._reductions import all as all
from pumice._reductions import allclose as allclose
from pumice._reductions import any as any
from pumice._reductions import argmax as argmax
from pumice._reductions import argmin as argmin
from pumice._reductions import count_nonzero as count_nonzero
from pumice._reductions import cumsum as cumsum
from pumice._reductions import cumulative_prod as cumulative_prod
from pumice._reductions import cumulative_sum as cumulative_sum
from pumice._reductions import diff as diff
from pumice._reductions import max as max
from pumice._reductions import mean as mean
from pumice._reductions import min as min
from pumice._reductions import prod as prod
from pumice._reductions import std as std
from pumice._reductions import sum as sum
from pumice._reductions import var as var
from pumice._selection import argsort as argsort
from pumice._selection import clip as clip
from pumice._selection import nonzero as nonzero
from pumice._selection import searchsorted as searchsorted
from pumice._selection import sort as sort
from pumice._selection import take as take
from pumice._selection import take_along_axis as take_along_axis
from pumice._selection import unique as unique
from pumice._selection import where as where
from pumice._sets import isin as isin
from pumice._sets import unique_all as unique_all
from pumice._sets import unique_counts as unique_counts
from pumice._sets import unique_inverse as unique_inverse
from pumice._sets import unique_values as unique_values
from pumice._survey import FileOutcome as FileOutcome
from pumice._survey import FileReport as FileReport
from pumice._views import broadcast_arrays as broadcast_arrays
from pumice._views import broadcast_shapes as broadcast_shapes
from pumice._views import broadcast_to as broadcast_to
from pumice._views import expand_dims as expand_dims
from pumice._views import flip as flip
from pumice._views import moveaxis as moveaxis
from pumice._views import reshape as reshape
from pumice._views import squeeze as squeeze
from pumice._views import swapaxes as swapaxes
from pumice._views import transpose as transpose
from pumice._views import unstack as unstack
from pumice.recipe import Recipe as Recipe

int8 = _as_dtype("int8")
int16 = _as_dtype("int16")
int32 = _as_dtype("int32")
int64 = _as_dtype("int64")
uint8 = _as_dtype("uint8")
uint16 = _as_dtype("uint16")
uint32 = _as_dtype("uint32")
uint64 = _as_dtype("uint64")
float16 = _as_dtype("float16")
float32 = _as_dtype("float32")
float64 = _as_dtype("float64")

# These are found on demand. `from pumice import *` then leaves Python's own `bool` and `pow` alone,
# and only bfloat16's users need ml_dtypes.
if _TYPE_CHECKING:
    bool = _as_dtype("bool")
    bfloat16 = _as_dtype("bfloat16")
    pow = power  # noqa: F405
else:

    def __getattr__(name: str) -> object:
        if name == "pow":
            return power  # noqa: F405
        if name in ("bool", "bfloat16"):
            try:
                return _as_dtype(name)
            except ImportError as error:
                raise AttributeError("pumice.bfloat16 needs the package ml_dtypes") from error
        raise AttributeError(f"module 'pumice' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), "bfloat16", "bool", "pow"]


# Pickles and `help` then name these by their public paths, which will last.
for _item in list(globals().values()):
    if isinstance(_item, type | _FunctionType) and _item.__module__.startswith("pumice._"):
        _item.__module__ = __name__
