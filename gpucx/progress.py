"""Progress bars for long work: drawn on a terminal when asked for, and otherwise free."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress, Task

T = TypeVar("T")

_QUIET_SECONDS = 0.3
_TICKS = 10**6
_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


@contextmanager
def progress_bars(verbose: bool) -> Iterator[None]:
    """Draw a bar on standard error for every `track` in this block, if `verbose`."""
    from rich.console import Console

    is_outermost = _display.get() is None  # a nested block shares the outer one's display
    console = Console(stderr=True) if verbose and is_outermost else None
    if console is None or not (console.is_terminal or console.is_jupyter):
        yield
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
    from rich.text import Text

    class TimeLeft(TimeRemainingColumn):
        def render(self, task: "Task") -> Text:
            return super().render(task) if task.fields["even"] else Text()

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.percentage:3.0f}%"),
        TimeLeft(),
        console=console,
        transient=True,
        redirect_stdout=False,
    ) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


def track(steps: Iterable[T], total: int, description: str, *, even: bool = True) -> Iterator[T]:
    """Yield `steps`, moving a bar along. If they take `even` times, it also shows the time left."""
    if _display.get() is None:
        yield from steps
        return
    with progress_reporter(description, even=even) as report:
        for done, step in enumerate(steps):
            report(done / max(total, 1))
            yield step


@contextmanager
def progress_reporter(description: str, *, even: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done, from 0 to 1. Brief work gets no bar."""
    display = _display.get()
    started = monotonic()
    bar = None

    def report(share: float) -> None:
        nonlocal bar
        if display and bar is not None:
            display.update(bar, completed=share * _TICKS)
        elif display and monotonic() - started > _QUIET_SECONDS:
            done = int(share * _TICKS)
            bar = display.add_task(description, total=_TICKS, completed=done, even=even)

    try:
        yield report
    finally:
        if display and bar is not None:
            display.remove_task(bar)
