"""The command line. No module here imports JAX at its top, so that `--help` answers at once."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import typer

from jaxanneal import text
from jaxanneal.cli import network, sweep

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(sweep.sweep)
app.command()(network.network)


@app.callback()
def _commands() -> None:
    """Simulated annealing on JAX, with error bars and the laws that cover them."""


def main(args: Sequence[str] | None = None) -> None:
    """Run a command. Bad input prints one line and exits with status 2."""
    args = sys.argv[1:] if args is None else args
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = app(args or ["--help"], prog_name="jaxanneal", standalone_mode=False)
    except typer.TyperException as error:
        status = _fail(error.format_message())
    except OSError as error:
        status = _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except (ValueError, TypeError) as error:
        status = _fail(error)
    sys.exit(status or 0)


def _fail(message: object) -> int:
    print(f"error: {text.printable(message)}", file=sys.stderr)
    return 2


def _show_warning(message: object, *details: Any, **more: Any) -> None:
    print(f"warning: {text.printable(message)}", file=sys.stderr)
