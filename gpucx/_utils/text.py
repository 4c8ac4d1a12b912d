"""Text helpers: comparing users' names loosely, and formatting names and values for messages."""

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches


def printable(value: object) -> str:
    """`value` as text with its control characters escaped, so that it is safe to print."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def normalize_text(text: str) -> str:
    """Apply Unicode NFKC normalisation, drop NUL characters, and strip and collapse whitespace."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split())


def quoted(text: object) -> str:
    """A cell or a name in quotes for a message, truncated if it is long."""
    return repr(shorten(str(text), 40))


def shorten(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 3]}..."


def format_cell(value: object, digits: int = 4) -> str:
    """Format a cell for display.

    A float is rounded to `digits` significant digits, but keeps all those before the point.
    """
    if not isinstance(value, float):
        return "missing" if value is None else printable(value)
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:.{digits}g}"


def digits_to_distinguish(a: object, b: object) -> int:
    """The `digits` at which `format_cell` shows clearly that two cells differ.

    That is one more than the fewest that tell them apart, and at least four.
    """
    for digits in range(3, 16):
        if format_cell(a, digits) != format_cell(b, digits):
            return digits + 1
    return 4


def quoted_list(names: Iterable[object], max_shown: int = 6) -> str:
    """The first few names in quotes, followed by a count of the rest."""
    names = list(names)
    shown = ", ".join(map(quoted, names[:max_shown]))
    if len(names) > max_shown:
        return f"{shown} and {len(names) - max_shown:,} more"
    return shown


def pluralize(count: int, noun: str, plural: str = "") -> str:
    """A number with its noun, as in "1 row" or "1,200 rows"."""
    if count != 1:
        noun = plural or f"{noun}s"
    return f"{count:,} {noun}"


def describe_column_counts(numeric: int, nominal: int, text: int, vector: int) -> str:
    """Describe a table's columns, as in "4 numeric, 1 nominal and 1 text columns"."""
    counts = {"numeric": numeric, "nominal": nominal}
    if text:
        counts["text"] = text
    if vector:
        counts["vector"] = vector
    *others, last = (f"{count:,} {kind}" for kind, count in counts.items())
    return f"{', '.join(others)} and {last} columns"


def find_name(wanted: str, names: list[str], what: str) -> str:
    """Find `wanted` among `names`, ignoring case and spacing if there is no exact match.

    Otherwise raise a ValueError that suggests similar names. `what` is a noun such as "column".
    """
    if wanted in names:
        return wanted
    wanted_key = normalize_text(wanted).casefold()
    keys = {name: normalize_text(name).casefold() for name in names}
    matches = [name for name in names if keys[name] == wanted_key]
    if len(matches) == 1:
        return matches[0]
    similar_keys = get_close_matches(wanted_key, set(keys.values()))
    similar = [name for key in similar_keys for name in names if keys[name] == key]
    if similar:
        hint = f"Did you mean {quoted_list(similar)}?"
    else:
        hint = f"Choose from {quoted_list(names, 12)}."
    raise ValueError(f"There is no {what} {quoted(wanted)}. {hint}")


def compression_notes(names: list[str]) -> list[str]:
    """A note that scaling compressed these columns, in a list. With no `names`, an empty list."""
    if not names:
        return []
    reason = "so that a few extreme values do not squash the rest"
    return [f"Compressed the range of these columns, {reason}: {quoted_list(names)}."]
