import os

import pytest


@pytest.fixture
def users_environment():
    """The environment without the tests' strict promotion rules and plotting back end."""
    return {
        name: value for name, value in os.environ.items() if not name.startswith(("JAX_NUMPY_", "MPLBACKEND"))
    }
