"""Progress bars for long work: drawn on a terminal when asked for, and otherwise free."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_QUIET_SECONDS = 0.3
_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


@contextmanager
def showing(verbose: bool) -> Iterator[None]:
    """Draw a bar on standard error for every `track` in this block, if `verbose`."""
    from rich.console import Console

    console = Console(stderr=True) if verbose and _display.get() is None else None
    if console is None or not (console.is_terminal or console.is_jupyter):
        yield
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.percentage:3.0f}%"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    ) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


def track(steps: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Yield `steps`, moving a bar along once they have lasted long enough to need one."""
    display = _display.get()
    if display is None:
        yield from steps
        return
    started, bar = monotonic(), None
    try:
        for done, step in enumerate(steps):
            if bar is not None:
                display.update(bar, completed=done)
            elif monotonic() - started > _QUIET_SECONDS:
                bar = display.add_task(description, total=total, completed=done)
            yield step
    finally:
        if bar is not None:
            display.remove_task(bar)
