"""Reading the package's interface as a user meets it."""

import contextlib
import functools
import inspect
import io
import re
import runpy
import sys
from unittest import mock

import jaxprice as jp
import jaxprice.gym


def resolve(name):
    return functools.reduce(getattr, name.split("."), jp)


def parameters(function):
    """As in a `def`: `name`, `name=` with a default, `**name`, and `*` before those that need a keyword."""
    spelled = []
    for one in inspect.signature(function).parameters.values():
        if one.name.startswith("_"):
            continue
        if one.kind is one.KEYWORD_ONLY and "*" not in spelled:
            spelled.append("*")
        spelled.append("**" * (one.kind is one.VAR_KEYWORD) + one.name + "=" * (one.default is not one.empty))
    return spelled


def output(*words):
    """What a command that must succeed prints."""
    printed = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["jaxprice", *map(str, words)]),
        mock.patch.object(sys, "path", list(sys.path)),
        contextlib.redirect_stdout(printed),
    ):
        try:
            runpy.run_module("jaxprice", run_name="__main__")
        except SystemExit as stop:
            assert not stop.code, f"jaxprice {words} exited with {stop.code}"
    return printed.getvalue()


def flags(command):
    listed = re.findall(r"^ {2}(--[a-z][\w-]*)", output(command, "--help"), re.MULTILINE)
    return [flag for flag in listed if flag != "--help"]
