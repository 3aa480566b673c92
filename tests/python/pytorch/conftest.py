import pytest
import reference
import torch

from pumice._core import torch_engine


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(params=["pool", "torch_allocator", "older_torch"])
def each_allocator(request, torch_device):
    """The CPU can also allocate as CUDA does, which tests that path on any machine."""
    if request.param == "pool" and torch_device.type == "cuda":
        pytest.skip("CUDA always uses PyTorch's allocator")
    torch_engine.configure(
        request.param != "pool", uses_exchange_api=request.param != "older_torch"
    )
    yield
    torch_engine.configure(allocates_on_cpu=False, uses_exchange_api=True)


@pytest.fixture
def real_spconv():
    pytest.importorskip("spconv")
    with reference.serial_spconv() as module:
        yield module
