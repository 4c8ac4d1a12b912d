"""On a first run, compiling the inner loops on the other cores while the command gets going.

Numba compiles one function at a time in a process. So helper processes call each primitive on a few
rows, which leaves its loops in the disk cache. The command compiles whatever it reaches before
they do, so nobody waits.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Start the helpers if this machine has not compiled gpucx's loops yet."""
    from gpucx.backends.cpu.smo import smo
    from gpucx.backends.jit import awaits_caching
    from gpucx.backends.threads import default_threads
    from gpucx.cli.rehearsals import REHEARSALS

    count = min(default_threads() - 1, len(REHEARSALS)) if awaits_caching(smo) else 0
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command = [sys.executable, "-P", "-m", "gpucx.cli.rehearsals"]
    with ExitStack() as stack:
        for number in range(count):
            with suppress(OSError):  # the command does without
                helper = subprocess.Popen([*command, str(number), str(count)], **quiet)
                stack.enter_context(helper)
                stack.callback(helper.kill)  # each file of the cache is written atomically
        yield
