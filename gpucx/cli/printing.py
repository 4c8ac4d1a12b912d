"""What commands print. Results go to standard output and everything else to standard error."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from gpucx._utils.json_values import json_safe
from gpucx._utils.text import column_counts, compression_notes, pluralize, printable

if TYPE_CHECKING:
    from gpucx.io.table import LoadedFile

_MOST_CLASSES, _MOST_CLASS_LINES = 12, 40


class Figure(str):
    """A number that is already written out, to be aligned as one."""


def say(text: str = "") -> None:
    """Print a paragraph, wrapped on a terminal. Control characters in it are spelled out."""
    text = printable(text)
    if sys.stdout.isatty():
        indent = " " * (len(text) - len(text.lstrip()))
        text = textwrap.fill(
            text, _width(), subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
    typer.echo(text)


def heading(text: str) -> None:
    """Start a section."""
    typer.secho(f"\n{printable(text)}", bold=True)


def complain(kind: str, text: str) -> None:
    """One line on standard error."""
    print(f"{kind}: {printable(' '.join(text.splitlines()))}", file=sys.stderr)


def explain(error: Exception) -> str:
    """An error that a user can put right, in a sentence."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or ("Out of memory." if isinstance(error, MemoryError) else repr(error))


def show_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    typer.echo(json.dumps(json_safe(result), indent=2, allow_nan=False))


def show_rows(titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print a table, with numbers to the right and words to the left."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, header_style="dim")
    for title, value in zip(titles, rows[0], strict=True):
        words = isinstance(value, str) and not isinstance(value, Figure)
        table.add_column(Text(title), justify="left" if words else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    # A file or a pipe gets each row on one line, however long.
    console = Console(width=_width() - 1 if sys.stdout.isatty() else 10**6)
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        typer.echo(f" {line}".rstrip())


def show_classes(titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """A line for each class, which starts with its label, its rows, and a count of some of those.

    Of very many classes, only those where that count takes the greatest share are shown.
    """
    ranked = sorted(range(len(rows)), key=lambda line: -rows[line][2] / rows[line][1])
    show_rows(titles, [rows[line] for line in sorted(ranked[:_MOST_CLASS_LINES])])
    if (rest := len(rows) - _MOST_CLASS_LINES) > 0:
        say(f"  and {pluralize(rest, 'other class', 'other classes')}; --json lists them all")


def show_input(name: str, table: "LoadedFile", as_json: bool) -> dict[str, Any]:
    """Say what was read, before the work starts, and return it for the JSON."""
    read = table.summary()
    if as_json:
        return read
    columns = column_counts(
        *(read[f"{kind}_columns"] for kind in ("numeric", "nominal", "text", "vector"))
    )
    gaps = pluralize(read["missing_cells"], "missing cell")
    say(f"Read {name}: {pluralize(read['rows'], 'row')}, {columns}, {gaps}.")
    if classes := read["classes"]:
        shown = [f"{label} ({count:,})" for label, count in classes.items()][:_MOST_CLASSES]
        more = ", ..." if len(classes) > _MOST_CLASSES else "."
        count = pluralize(len(classes), "class", "classes")
        say(f"Target {read['target']!r} has {count}: {', '.join(shown)}{more}")
    for note in read["notes"]:
        say(note)
    return read


def show_compressed(names: list[str]) -> None:
    """Name the columns that were compressed, if any were."""
    for note in compression_notes(names):
        say(note)


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Explain the wait, once, if Numba finds nothing in its cache."""
    from numba.core import event

    class Notice(event.Listener):
        given = False

        def on_start(self, started: event.Event) -> None:
            if not self.given:
                self.given = True
                print("Now compiling a step that this machine has not run before.", file=sys.stderr)

        def on_end(self, ended: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield


def _width() -> int:
    return min(shutil.get_terminal_size().columns, 110)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.2e}"
    return f"{value:,}" if isinstance(value, int) else printable(value)
