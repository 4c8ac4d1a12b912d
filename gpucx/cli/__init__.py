"""The ``gpucx`` command.

The signal handlers are installed before anything slow is imported, so Ctrl-C works from the start.
Each command imports the library inside its own body, so that ``--help`` need not wait for it.
"""

import gc
import io
import sys
from collections.abc import Sequence

from gpucx.cli.interrupts import stopping_promptly

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    """Run the command line, and exit with its status."""
    with stopping_promptly():
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        # Imports create about a million objects that live until exit. Scanning them for garbage at
        # the default rate, and again at exit, would take a tenth of a short run.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    from gpucx.cli.app import dispatch

    return dispatch(arguments)
