import warnings

import pytest


@pytest.fixture(autouse=True)
def unexpected_warnings_fail(request):
    with warnings.catch_warnings():
        if not request.node.get_closest_marker("filterwarnings"):
            warnings.simplefilter("error", UserWarning)
        yield
