import os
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


@pytest.fixture(scope="session")
def test_data():
    """The folder of real scans."""
    folder = os.environ.get("PUMICE_TEST_DATA")
    if not folder:
        pytest.skip("PUMICE_TEST_DATA is not set")
    return Path(folder)
