"""The commands, and how their errors and warnings are shown."""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import gpucx
from gpucx.cli.auditing import audit
from gpucx.cli.bench import bench
from gpucx.cli.cleaning import clean
from gpucx.cli.measuring import info, study
from gpucx.cli.modelling import analyze, train
from gpucx.cli.options import with_groups
from gpucx.cli.precompiling import compiling_ahead
from gpucx.cli.predicting import predict
from gpucx.cli.printing import complain, explain
from gpucx.cli.profiling import profile
from gpucx.cli.selecting import select

_USER_ERRORS = (
    ValueError,
    OSError,
    MemoryError,
    ModuleNotFoundError,
    gpucx.BackendUnavailableError,
    gpucx.ConvergenceError,
)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for _command in (analyze, profile, audit, clean, select, train, predict, study, info, bench):
    # These two run nearly every loop. The others need few, and would only share their cores.
    _run = compiling_ahead()(_command) if _command in (analyze, train) else _command
    app.command()(with_groups(_run))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gpucx {gpucx.__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """How hard a labelled table is to classify, which rows are noise, and which columns matter.

    Try: gpucx analyze demo:digits
    """


def dispatch(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. What a user can put right takes one line."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            return app(list(arguments) or ["--help"], "gpucx", standalone_mode=False) or 0
        except _USER_ERRORS as error:
            complain("Error", explain(error))
            return 1
        except Exception as error:
            # Typer exports no name for the base class of its usage errors.
            if not hasattr(error, "format_message"):
                raise
            command = getattr(getattr(error, "ctx", None), "command_path", "gpucx")
            complain("Error", f"{error.format_message()} See '{command} --help'.")
            return 2


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    complain("Warning", str(message))
