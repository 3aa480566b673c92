import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import pumice

# Seeded, and with no deadline, since a device compiles each kernel at its first launch.
settings.register_profile(
    "pumice",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("pumice")


# What `make` leaves out when it has no conda tool, by the error that a test then meets.
WITHOUT_CONDA = sys.prefix != sys.base_prefix
NO_TORCH = "PyTorch is gigabytes from PyPI; .env/bin/pip install torch adds it"
LEFT_OUT = {
    "No module named 'torch'": NO_TORCH,
    "was built without LASzip": "LAZ needs LASzip, which this system lacks",
}
collect_ignore = ["pytorch"] if WITHOUT_CONDA and not find_spec("torch") else []


def pytest_terminal_summary(terminalreporter):
    for folder in collect_ignore:
        terminalreporter.line(f"Left out tests/python/{folder}: {NO_TORCH}")


def skip_if_left_out(report, path):
    if report.failed and WITHOUT_CONDA:
        for error, reason in LEFT_OUT.items():
            if error in report.longreprtext + report.capstderr:
                report.outcome, report.longrepr = "skipped", (str(path), 0, f"Left out: {reason}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return skip_if_left_out((yield), collector.path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return skip_if_left_out((yield), item.path)


def chosen_devices():
    names = os.environ.get("PUMICE_TEST_DEVICES")
    return names.split(",") if names else pumice.devices()


def pytest_configure(config):
    config.addinivalue_line("markers", "large: needs gigabytes; run by `make test-large`")


def pytest_report_header():
    return "devices: " + ", ".join(chosen_devices())


@pytest.fixture(scope="session", params=chosen_devices())
def device(request):
    """The full name of each device in PUMICE_TEST_DEVICES, or else of each there is."""
    return pumice.asarray(0, device=request.param).device


@pytest.fixture
def torch_device(device):
    import torch  # Most tests run without it.

    if device.startswith("sycl"):
        pytest.skip("PyTorch's tensors are on the CPU or CUDA")
    if device.startswith("cuda") and not torch.cuda.is_available():
        pytest.skip("this build of PyTorch has no CUDA")
    return torch.device(device)


@pytest.fixture
def set_threads():
    """Sets the number of threads until the test ends."""
    earlier = pumice.num_threads()
    yield pumice.set_num_threads
    pumice.set_num_threads(earlier)


@pytest.fixture(scope="session")
def test_data():
    """The folder of real scans."""
    folder = os.environ.get("PUMICE_TEST_DATA")
    if not folder:
        pytest.skip("PUMICE_TEST_DATA is not set")
    return Path(folder)
