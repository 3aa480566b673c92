"""Tensors and sparse 3D convolution on CPU, CUDA and SYCL."""

from pumice import _methods as _methods
from pumice import ops as ops
from pumice._arrays import asarray as asarray
from pumice._core import Tensor as Tensor
from pumice._core import best_device as best_device
from pumice._core import devices as devices
from pumice._core import num_threads as num_threads
from pumice._core import set_num_threads as set_num_threads
from pumice._core import synchronize as synchronize
from pumice._core.exchange import Stream as Stream
from pumice._core.exchange import current_stream as current_stream
from pumice._dlpack import from_dlpack as from_dlpack
from pumice._io import PointCloud as PointCloud
from pumice._io import read_cloud as read_cloud
from pumice._io import read_npy as read_npy
from pumice._io import write_cloud as write_cloud
from pumice._io import write_npy as write_npy
from pumice._model import Model as Model
from pumice._model import load as load
