"""Stopping promptly and cleanly on Ctrl-C, SIGTERM or SIGHUP.

A signal raises KeyboardInterrupt, so that unfinished files are removed and helper processes are
ended. Libraries can swallow that exception, so the signal is also recorded and checked again later.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, NoReturn

_RETRY_SECONDS = 0.02
_CLEAR_LINE_AND_SHOW_CURSOR = b"\r\x1b[2K\x1b[?25h"
_received_signals: list[int] = []


@contextmanager
def stopping_promptly() -> Iterator[None]:
    """On a signal, unwind the block and then exit with the shell's status for that signal."""

    def on_signal(number: int, frame: FrameType | None) -> None:
        _received_signals.append(number)
        if not _is_importing(frame):
            raise KeyboardInterrupt
        # An import can turn the exception into an ImportError, which libraries catch and ignore.
        # So try again shortly.
        threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]).start()

    def on_unraisable(event: Any) -> None:
        # Python drops an exception that is raised in a finaliser or in a callback from LLVM.
        if _received_signals:
            _exit(_received_signals[0])
        sys.__unraisablehook__(event)

    signal.signal(signal.SIGINT, on_signal)
    signal.signal(signal.SIGTERM, on_signal)
    # Windows has no SIGHUP, and under nohup it must stay ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, on_signal)
    sys.unraisablehook = on_unraisable
    try:
        yield
    finally:
        if _received_signals:
            _exit(_received_signals[0])


def stop_if_interrupted() -> None:
    """Call before a step that cannot be undone, in case the interrupt was delayed or swallowed."""
    if _received_signals:
        raise KeyboardInterrupt


def _is_importing(frame: FrameType | None) -> bool:
    while frame and "importlib._bootstrap" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None


def _exit(number: int) -> NoReturn:
    """Restore the terminal, and exit at once with the shell's status for this signal."""
    restore_terminal = _CLEAR_LINE_AND_SHOW_CURSOR if os.isatty(2) else b""
    with suppress(OSError):  # after a hang-up the terminal is gone
        os.write(2, restore_terminal + b"Interrupted.\n")
    # A normal exit would wait for every thread, even one in the middle of compiling.
    os._exit(128 + number)
