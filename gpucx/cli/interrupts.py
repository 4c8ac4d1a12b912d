"""Stopping on Ctrl-C at once, whatever the libraries underneath are doing."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


@contextmanager
def stopping_promptly() -> Iterator[None]:
    """On SIGINT or SIGTERM, unwind the block so that it removes unfinished files, then exit."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def unraisable(event: Any) -> None:
        # Raised inside a finaliser or one of the compiler's callbacks, the interrupt would be lost.
        if received:
            _exit(received[0])
        sys.__unraisablehook__(event)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    sys.unraisablehook = unraisable
    try:
        yield
    finally:
        if received:
            _exit(received[0])


def _exit(number: int) -> NoReturn:
    show_cursor = b"\r\x1b[2K\x1b[?25h" if os.isatty(2) else b""
    os.write(2, show_cursor + b"Interrupted.\n")
    # A normal exit would wait for every thread, even one in the middle of compiling.
    os._exit(128 + number)
