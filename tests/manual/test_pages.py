"""Every page's Python blocks run, in order, in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if code_of(page)]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, users_environment):
    (tmp_path / "page.py").write_text(code_of(page))
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=users_environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
