from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def offers():
    """The example log; examples/make_offers.py states its truth."""
    return Path(__file__).parents[2] / "examples" / "offers.csv"
