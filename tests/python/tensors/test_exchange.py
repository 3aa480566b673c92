import gc
import weakref
from enum import Enum

import ml_dtypes
import numpy as np
import pytest
import torch

import pumice

NUMPY_DTYPES = [np.dtype(code) for code in "?bhilBHILefd"]


@pytest.mark.parametrize("dtype", [*NUMPY_DTYPES, np.dtype(ml_dtypes.bfloat16)], ids=str)
def test_numpy_asarray_gives_numbers(device, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)[::-1, :, 1::2].T
    result = np.asarray(pumice.asarray(array, device=device))
    assert result.dtype == dtype
    assert result.tolist() == array.tolist()


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "min", "max", "any", "all", "cumsum"])
def test_numpys_reductions_take_a_tensor(device, name):
    array, reduce = np.arange(6, dtype=np.float32).reshape(2, 3), getattr(np, name)
    tensor = pumice.asarray(array, device=device)
    np.testing.assert_array_equal(reduce(tensor), reduce(array), strict=True)
    np.testing.assert_array_equal(reduce(tensor, axis=1), reduce(array, axis=1), strict=True)


def test_foreign_byte_order_and_packed_fields_are_copied():
    assert pumice.asarray(np.array([1, 258], ">i4")).numpy().tolist() == [1, 258]
    records = np.array([(1, 2.5), (3, 4.5)], "u1,f8")
    assert pumice.asarray(records["f1"]).numpy().tolist() == [2.5, 4.5]


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_numpy_shares_memory_both_ways(dtype):
    array = np.arange(12).astype(dtype).reshape(3, 4)[::-1, ::2]
    back = np.from_dlpack(pumice.from_dlpack(array))
    assert back.__array_interface__ == array.__array_interface__


@pytest.mark.parametrize("dtype", [torch.bool, torch.int16, torch.bfloat16, torch.float32], ids=str)
def test_torch_shares_memory_both_ways(device, dtype):
    if device.startswith("sycl"):
        pytest.skip("PyTorch's tensors are on the CPU or CUDA")
    source = torch.arange(12, device=device).to(dtype).reshape(3, 4).T
    tensor = pumice.asarray(source)
    assert tensor.device == device
    assert tensor.numpy().tolist() == source.tolist()
    back = torch.from_dlpack(tensor)
    assert (back.data_ptr(), back.stride(), back.dtype) == (source.data_ptr(), (1, 4), dtype)


class Foreign:
    """Another library's array, which shares a tensor's memory and may misname its device."""

    def __init__(self, tensor, elsewhere=None):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = (tensor if elsewhere is None else elsewhere).__dlpack_device__


def test_a_capsule_shares_memory_on_every_device(device):
    source = pumice.arange(12, device=device).reshape(3, 4).T * 1
    view = pumice.from_dlpack(Foreign(source[::2]))
    view += 100
    assert view.device == device
    assert source.numpy()[:, 0].tolist() == [100, 1, 102, 3]
    assert source.__dlpack_device__()[0] == {"cpu": 1, "cuda": 2, "sycl": 14}[device.split(":")[0]]


def test_memory_that_a_sycl_device_cannot_reach_is_refused(device):
    if not device.startswith("sycl"):
        pytest.skip("for SYCL devices")
    with pytest.raises(BufferError, match="default context"):
        pumice.from_dlpack(Foreign(pumice.ones(3), pumice.ones(3, device=device)))


def test_a_consumer_can_ask_for_a_copy_on_the_cpu(device):
    array = np.arange(5)
    tensor = pumice.asarray(array, device=device)
    copy = np.from_dlpack(tensor, device="cpu", copy=True)
    assert copy.tolist() == array.tolist()
    assert not np.shares_memory(copy, array)


def test_read_only_memory_stays_read_only():
    array = np.arange(3)
    array.flags.writeable = False
    tensor = pumice.from_dlpack(array)
    assert not tensor.is_writable
    assert not np.from_dlpack(tensor).flags.writeable
    assert not tensor.numpy().flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()


@pytest.mark.parametrize("hold", [np.from_dlpack, pumice.Tensor.__dlpack__, pumice.Tensor.numpy])
@pytest.mark.parametrize("wrap", [pumice.asarray, pumice.from_dlpack])
def test_the_owner_lives_exactly_as_long_as_its_views(wrap, hold):
    array = np.arange(3)
    owner = weakref.ref(array)
    held = hold(wrap(array))
    del array
    assert owner() is not None
    del held
    gc.collect(0)
    assert owner() is None


def test_what_cannot_be_a_tensor_is_refused():
    with pytest.raises(TypeError, match="expected an array with __dlpack__"):
        pumice.from_dlpack([1, 2])
    with pytest.raises(TypeError, match="real float"):
        pumice.from_dlpack(np.zeros(2, complex))
    with pytest.raises(TypeError, match="unknown dtype"):
        pumice.asarray(["text"])
    with pytest.raises(ValueError, match="at most 8 axes"):
        pumice.asarray(np.zeros((1,) * 9))


def test_work_moves_between_streams(device):
    first, second = pumice.Stream(device), pumice.Stream(device)
    outer = pumice.current_stream(device).handle
    with first:
        assert pumice.current_stream(device).handle == first.handle
        made = pumice.asarray(np.arange(1 << 20), device=device).astype("float32")
    second.wait(first)
    with second:
        assert np.array_equal(made.astype("int32").numpy(), np.arange(1 << 20))
    assert pumice.current_stream(device).handle == outer


def test_late_cuda_work_is_awaited_in_both_directions(device):
    if not device.startswith("cuda"):
        pytest.skip("needs CUDA streams")
    producer, consumer = torch.cuda.Stream(device), torch.cuda.Stream(device)
    for value in (1.0, 2.0, 3.0):
        with torch.cuda.stream(producer):
            source = torch.zeros(1 << 20, device=device)
            torch.cuda._sleep(100_000_000)
            source += value
            copy = pumice.from_dlpack(source).astype("float64")
        with torch.cuda.stream(consumer):
            assert torch.from_dlpack(copy).mean().item() == value


def test_a_producer_may_name_its_device_by_a_plain_enum():
    array = np.arange(3)

    class Producer:
        __dlpack__ = staticmethod(array.__dlpack__)

        def __dlpack_device__(self):
            return Enum("DLDeviceType", "CPU").CPU, 0

    assert np.shares_memory(pumice.asarray(Producer()).numpy(), array)
