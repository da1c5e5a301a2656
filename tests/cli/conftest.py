import sys

import pytest

from jaxprice import cli


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def invoke(*words):
        monkeypatch.setattr(sys, "argv", ["jaxprice", *map(str, words)])
        with pytest.raises(SystemExit) as raised:
            cli.main()
        return raised.value.code, *capsys.readouterr()

    return invoke
