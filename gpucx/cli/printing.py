"""Printing text, tables and JSON. Results go to standard output, and notices to standard error."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from gpucx._utils.json_values import json_safe
from gpucx._utils.text import compression_notes, describe_column_counts, pluralize, printable

if TYPE_CHECKING:
    from gpucx.io.table import LoadedFile

_MAX_CLASSES_NAMED = 12
_MAX_CLASS_TABLE_ROWS = 40
_MAX_TERMINAL_WIDTH = 110


class FormattedNumber(str):
    """A number that is already text, but should still be right-aligned in a table."""


def print_text(text: str = "") -> None:
    """Print a paragraph, wrapped on a terminal. Control characters are escaped."""
    text = printable(text)
    if sys.stdout.isatty():
        indent = " " * (len(text) - len(text.lstrip()))
        text = textwrap.fill(
            text,
            _terminal_width(),
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    typer.echo(text)


def print_heading(text: str) -> None:
    """Start a section."""
    typer.secho(f"\n{printable(text)}", bold=True)


def print_notice(kind: str, text: str) -> None:
    """Print one line, such as an error or a warning, on standard error."""
    print(f"{kind}: {printable(' '.join(text.splitlines()))}", file=sys.stderr)


def error_message(error: Exception) -> str:
    """One sentence for an error that a user can fix."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or ("Out of memory." if isinstance(error, MemoryError) else repr(error))


def show_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    typer.echo(json.dumps(json_safe(result), indent=2, allow_nan=False))


def show_table(titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print a table, with numbers to the right and words to the left."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, header_style="dim")
    for title, value in zip(titles, rows[0], strict=True):
        is_text = isinstance(value, str) and not isinstance(value, FormattedNumber)
        table.add_column(Text(title), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_format_cell(value)) for value in row))
    # A file or a pipe gets each row on one line, however long.
    console = Console(width=_terminal_width() - 1 if sys.stdout.isatty() else 10**6)
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        typer.echo(f" {line}".rstrip())


def show_classes(titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print a table whose columns start with the class, its size, and a count of some of its rows.

    With very many classes, only those in which that count is the largest share are shown.
    """
    shares = [count / size for _, size, count, *_ in rows]
    ranked = sorted(range(len(rows)), key=lambda index: -shares[index])
    show_table(titles, [rows[index] for index in sorted(ranked[:_MAX_CLASS_TABLE_ROWS])])
    n_hidden = len(rows) - _MAX_CLASS_TABLE_ROWS
    if n_hidden > 0:
        hidden = pluralize(n_hidden, "other class", "other classes")
        print_text(f"  and {hidden}; --json lists them all")


def show_input(name: str, file: "LoadedFile", as_json: bool) -> dict[str, Any]:
    """Print what was read, unless the output is JSON, and return the same facts as a dict."""
    summary = file.summary()
    if as_json:
        return summary
    columns = describe_column_counts(
        *(summary[f"{kind}_columns"] for kind in ("numeric", "nominal", "text", "vector"))
    )
    missing = pluralize(summary["missing_cells"], "missing cell")
    print_text(f"Read {name}: {pluralize(summary['rows'], 'row')}, {columns}, {missing}.")
    if classes := summary["classes"]:
        named = [f"{label} ({size:,})" for label, size in classes.items()][:_MAX_CLASSES_NAMED]
        ending = ", ..." if len(classes) > _MAX_CLASSES_NAMED else "."
        n_classes = pluralize(len(classes), "class", "classes")
        print_text(f"Target {summary['target']!r} has {n_classes}: {', '.join(named)}{ending}")
    for note in summary["notes"]:
        print_text(note)
    return summary


def show_paragraphs(title: str, paragraphs: Iterable[str]) -> None:
    """Print a section of indented paragraphs."""
    print_heading(title)
    for paragraph in paragraphs:
        print_text(f"  {paragraph}")


def show_compressed(names: list[str]) -> None:
    """Name any columns whose extreme values were compressed in scaling."""
    for note in compression_notes(names):
        print_text(note)


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Explain the wait, once, when Numba starts to compile a loop that is not in its cache."""
    from numba.core import event

    class Notice(event.Listener):
        is_printed = False

        def on_start(self, started: event.Event) -> None:
            if not self.is_printed:
                self.is_printed = True
                print("Now compiling code for this machine. Later runs reuse it.", file=sys.stderr)

        def on_end(self, ended: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield


def _terminal_width() -> int:
    return min(shutil.get_terminal_size().columns, _MAX_TERMINAL_WIDTH)


def _format_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.2e}"
    return f"{value:,}" if isinstance(value, int) else printable(value)
