"""The Typer application: it registers the commands, and prints their errors and warnings."""

import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import gpucx
from gpucx.cli.auditing import audit
from gpucx.cli.bench import bench
from gpucx.cli.cleaning import clean
from gpucx.cli.info import info
from gpucx.cli.modelling import analyze, train
from gpucx.cli.options import expand_option_groups
from gpucx.cli.precompiling import with_precompiling
from gpucx.cli.predicting import predict
from gpucx.cli.printing import error_message, print_notice
from gpucx.cli.profiling import profile
from gpucx.cli.selecting import select
from gpucx.cli.study import study

_USER_ERRORS = (
    ValueError,
    OSError,
    MemoryError,
    ModuleNotFoundError,
    gpucx.BackendUnavailableError,
    gpucx.ConvergenceError,
)


class _HelpWithoutTypes:
    """Hides the ``<bool>`` and ``<str>`` that recent Typer prints beside flags and arguments."""

    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "argument" or parameter.is_flag:
                parameter.display_type_rich = lambda ctx: ""  # Typer has no option for this
        super().format_help(ctx, formatter)  # type: ignore[misc]


class _Command(_HelpWithoutTypes, TyperCommand):
    pass


class _Group(_HelpWithoutTypes, TyperGroup):
    pass


app = typer.Typer(cls=_Group, add_completion=False, pretty_exceptions_enable=False)
for _command in (analyze, profile, audit, clean, select, train, predict, study, info, bench):
    # Only these two need most of the compiled loops. Helpers would just slow the others down.
    _run = with_precompiling(_command) if _command in (analyze, train) else _command
    app.command(cls=_Command)(expand_option_groups(_run))


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"gpucx {gpucx.__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find how hard a table is to classify, which labels are wrong, and which columns matter.

    Try: gpucx analyze demo:digits
    """


def dispatch(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. An error that a user can fix takes one line."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            return app(list(arguments) or ["--help"], "gpucx", standalone_mode=False) or 0
        except _USER_ERRORS as error:
            print_notice("Error", error_message(error))
            return 1
        except Exception as error:
            # Typer does not export the base class of its usage errors, so test for its method.
            if not hasattr(error, "format_message"):
                raise
            command = getattr(getattr(error, "ctx", None), "command_path", "gpucx")
            print_notice("Error", f"{error.format_message()} See '{command} --help'.")
            return 2


def _show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    print_notice("Warning", str(message))
