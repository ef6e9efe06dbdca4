"""The `toolq` command. Each module of `commands` has a `register(app)` that adds its own."""

import importlib
import pkgutil
import sys

import typer

from toolq.cli import commands
from toolq.cli.output import errors, plain
from toolq.contract.errors import ToolqError


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Run an LLM's tool calls on Celery workers.",
        no_args_is_help=True,
        add_completion=False,
        # Its tracebacks would show local variables, and so secrets.
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    try:
        build_app()(prog_name="toolq")
    except ToolqError as error:
        errors.print(plain(f"toolq: {error}"), soft_wrap=True)
        sys.exit(1)
