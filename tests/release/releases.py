"""The releases whose files are in stored/, oldest first."""

from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored"
RELEASES = sorted(folder.name for folder in STORED.glob("v*"))


def since(first):
    """For a test of what earlier releases could not store."""
    return pytest.mark.parametrize("release", RELEASES[RELEASES.index(first) :])
