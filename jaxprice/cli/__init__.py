"""The command line. Each command's module imports JAX only once it runs, so that `--help` is quick."""

import importlib.util
import os
import sys

import typer

from jaxprice.core.errors import InputError

_COMMANDS = {
    "run": "run",
    "report": "report",
    "submit": "submit",
    "tune": "tune",
    "paper": "paper",
    "fit": "fit",
    "list": "listing",
}


def make_app() -> typer.Typer:
    app = typer.Typer(
        help="Simulate contextual dynamic pricing.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for name, module in _COMMANDS.items():
        if importlib.util.find_spec(f"jaxprice.cli.{module}"):
            app.command(name)(importlib.import_module(f"jaxprice.cli.{module}").command)
    return app


def main() -> None:
    """Run a command. Bad input exits with 2 and a file error with 1, each with one line on standard error."""
    sys.path.append(os.getcwd())  # so that `my_module:MyPolicy` finds the user's file
    try:
        make_app()(prog_name="jaxprice")
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
