"""Stopping on Ctrl-C at once, whatever the libraries underneath are doing."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

_RETRY_SECONDS = 0.02
_received: list[int] = []


@contextmanager
def stopping_promptly() -> Iterator[None]:
    """On SIGINT or SIGTERM, unwind the block so that it removes unfinished files, then exit."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        _received.append(number)
        # An import can turn the interrupt into an ImportError, which libraries catch and ignore.
        if not _is_importing(frame):
            raise KeyboardInterrupt
        threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]).start()

    def unraisable(event: Any) -> None:
        # Raised inside a finaliser or one of the compiler's callbacks, the interrupt would be lost.
        if _received:
            _exit(_received[0])
        sys.__unraisablehook__(event)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    sys.unraisablehook = unraisable
    try:
        yield
    finally:
        if _received:
            _exit(_received[0])


def stop_if_interrupted() -> None:
    """Call before a step that cannot be undone, in case the interrupt was put off or swallowed."""
    if _received:
        raise KeyboardInterrupt


def _is_importing(frame: FrameType | None) -> bool:
    while frame and "importlib._bootstrap" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None


def _exit(number: int) -> NoReturn:
    show_cursor = b"\r\x1b[2K\x1b[?25h" if os.isatty(2) else b""
    os.write(2, show_cursor + b"Interrupted.\n")
    # A normal exit would wait for every thread, even one in the middle of compiling.
    os._exit(128 + number)
