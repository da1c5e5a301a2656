import json
import shutil
import sys

import pytest

from tests.release.releases import RELEASES, STORED


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def stored(release, tmp_path, monkeypatch):
    """A copy of the release's files, whose module is imported afresh."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    ignored = shutil.ignore_patterns("__pycache__")
    yield shutil.copytree(STORED / release, tmp_path / "stored", ignore=ignored)
    sys.modules.pop("our_code", None)


@pytest.fixture
def expected(stored):
    """What the release itself got from those files."""
    return json.loads((stored / "expected.json").read_text())
