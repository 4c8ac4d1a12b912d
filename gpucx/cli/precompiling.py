"""Shortening the first run by compiling the CPU backend's loops on the other cores.

Numba compiles one function at a time in a process. So helper processes run `warm_up`, which leaves
the compiled loops in the disk cache. The command never waits for them: it compiles any loop that it
needs before they have.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import Any


def with_precompiling(command: Callable[..., None]) -> Callable[..., None]:
    """Run a command inside `compiling_ahead`. It must take `BackendOptions` as `compute`."""

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        with compiling_ahead(arguments["compute"].backend):
            command(**arguments)

    return wrapper


@contextmanager
def compiling_ahead(backend_name: str) -> Iterator[None]:
    """Run the helper processes, if any are needed, for as long as the block runs."""
    n_helpers = _count_helpers(backend_name)
    no_streams: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command = [sys.executable, "-P", "-m", "gpucx.cli.warm_up"]
    with ExitStack() as stack:
        for index in range(n_helpers):
            with suppress(OSError):  # the command works without helpers
                helper = subprocess.Popen([*command, str(index), str(n_helpers)], **no_streams)
                stack.enter_context(helper)
                stack.callback(helper.kill)  # safe, since cache files are written atomically
        yield


def _count_helpers(backend_name: str) -> int:
    """One for each spare core; or 0 if the loops are cached, or a GPU will do their work."""
    if backend_name == "auto":
        backend_name = os.environ.get("GPUCX_BACKEND", "auto")
    if backend_name == "cuda":
        return 0

    from gpucx.backends.cpu.smo import smo
    from gpucx.backends.jit import awaits_caching
    from gpucx.backends.threads import default_threads
    from gpucx.cli.warm_up import WARM_UPS

    return min(default_threads() - 1, len(WARM_UPS)) if awaits_caching(smo) else 0
