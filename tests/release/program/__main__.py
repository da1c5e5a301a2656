"""A user's program that follows the manual of release 0.2 (2cd9f50).

`python tests/release/program FILE [PART ...]` writes the numbers that it records to FILE, and numbers.json
is that file from the release. Later code must run this program as it stands: mend the package, not this.

Results that a later release may correct are checked for sense and not recorded: confidence intervals,
the fluid bound, and what comes of a spline or a fitted log.
"""

import contextlib
import importlib
import sys
import tempfile
from pathlib import Path

from recording import Record

PARTS = ("markets", "simulation", "policies", "terms", "python", "estimators", "studies", "tuning", "logs")
PARTS += ("commands",)

out, record = Path(sys.argv[1]).absolute(), Record()
for part in sys.argv[2:] or PARTS:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        importlib.import_module(f"use_{part}").run(record)
out.write_text(record.as_json())
