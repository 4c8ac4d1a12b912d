"""Users' text: comparing it as people do, and showing it safely."""

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches


def printable(value: object) -> str:
    """Text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def normalize_text(text: str) -> str:
    """Text without padding, doubled spaces or differences in how accents and widths are stored."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split())


def quoted(text: object) -> str:
    """A cell or a name as messages show it, cut short if it is long."""
    return repr(shorten(str(text), 40))


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def cell_text(value: object, digits: int = 4) -> str:
    """A cell for a reader: text as it is, a number to a few digits or to its last whole one."""
    if not isinstance(value, float):
        return "missing" if value is None else printable(value)
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def digits_apart(a: object, b: object) -> int:
    """The digits that `cell_text` needs to show how two cells differ: four, or one to spare."""
    needed = (digits for digits in range(3, 16) if cell_text(a, digits) != cell_text(b, digits))
    return next(needed, 3) + 1


def quoted_list(names: Iterable[object], most: int = 6) -> str:
    """The first few names, quoted, and a count of the rest."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def pluralize(count: int, noun: str, plural: str = "") -> str:
    """A number with its noun, as in "1 row" or "1,200 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def column_counts(numeric: int, nominal: int, text: int, vector: int) -> str:
    """As in "4 numeric, 1 nominal and 1 text columns"."""
    rare = {"text": text, "vector": vector}
    counts = {"numeric": numeric, "nominal": nominal} | {kind: n for kind, n in rare.items() if n}
    *first, last = (f"{count:,} {kind}" for kind, count in counts.items())
    return f"{', '.join(first)} and {last} columns"


def find_name(wanted: str, names: list[str], what: str) -> str:
    """The name that a user means, whatever its case, or an error with the near matches."""
    if wanted in names:
        return wanted
    key = normalize_text(wanted).casefold()
    keys = {name: normalize_text(name).casefold() for name in names}
    same = [name for name in names if keys[name] == key]
    if len(same) == 1:
        return same[0]
    close = get_close_matches(key, set(keys.values()))
    near = [name for match in close for name in names if keys[name] == match]
    hint = f"Did you mean {quoted_list(near)}?" if near else f"There are {quoted_list(names, 12)}."
    raise ValueError(f"There is no {what} {quoted(wanted)}. {hint}")


def compression_notes(names: list[str]) -> list[str]:
    """A sentence that names the compressed columns, if there are any."""
    reason = "so that a few extreme values do not squash the rest"
    return [f"Compressed, {reason}: {quoted_list(names)}."] if names else []
