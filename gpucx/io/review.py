"""The review sheet: rows for a person to check, and the same sheet read back."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gpucx._utils.text import normalize_text, pluralize, quoted, quoted_list
from gpucx.backends.protocol import Flags, Indices
from gpucx.data.columns import level_name
from gpucx.data.labels import codes_among
from gpucx.io.cells import Options, RawTable, unique_names
from gpucx.io.formats import naming, read_cells
from gpucx.io.inference.added import added_columns
from gpucx.io.inference.categories import read_labels
from gpucx.io.inference.numbers import read_numbers
from gpucx.io.table import LoadedFile
from gpucx.io.writing import Extract

_OWN = "row", "label", "suggested", "reason", "true_label", "fingerprint"


def write_sheet(file: LoadedFile, to_check: pd.DataFrame, path: Path) -> None:
    """Write `Audit.to_check` with an empty ``true_label``, and each row's own cells after that."""
    rows = file.positions[to_check.index]
    own = dict(to_check.items())
    own |= {name: file.like_labels(own[name]) for name in ("label", "suggested")}
    own |= {
        "true_label": pa.nulls(len(rows), pa.string()),
        "fingerprint": _fingerprints(file, rows),
    }
    cells = file.cells.in_one_table(rows)
    names = cells.table.column_names
    dropped = {str(file.y.name), *added_columns(cells)}
    kept = [name for name in names if name not in dropped]
    # The sheet's own columns keep their names, so one of the file's that has such a name gives way.
    titles = dict(zip(kept, unique_names([*_OWN, *kept])[len(_OWN) :], strict=True))
    choices = {"true_label": [level_name(label) for label in sorted(file.y.unique().tolist())]}
    Extract(
        replace(cells, titles=titles), np.arange(len(rows)), dropped, own, choices=choices
    ).write(path)


@dataclass(frozen=True)
class Reviewed:
    """A file with the corrections of some sheets applied."""

    file: LoadedFile
    verified: Flags
    original: pd.Series

    def note(self) -> str:
        corrected = int((self.file.y.to_numpy() != self.original.to_numpy()).sum())
        rows = pluralize(int(self.verified.sum()), "row")
        return f"{rows} checked by a person, and {pluralize(corrected, 'label')} corrected."


def apply_sheets(file: LoadedFile, paths: list[str]) -> Reviewed:
    """Read filled-in sheets, however they were sorted or cut. A later one overrules an earlier."""
    codes, classes = pd.factorize(file.y.to_numpy())
    answers, notes = np.full(len(codes), -1), []
    for path in paths:
        with naming(path):
            sheet = read_cells(path, Options())
            places, found = _answers(file, classes, codes, sheet)
        answers[places] = found
        if "fingerprint" not in map(str.casefold, sheet.table.column_names):
            notes.append(
                f"{quoted(path)} has lost its fingerprint column, so its row numbers are trusted."
            )
    corrected = np.flatnonzero((answers >= 0) & (answers != codes))
    # A corrected cell is a copy of one that has that label, so it is spelled and typed alike.
    sources = np.arange(len(codes))
    sources[corrected] = np.unique(codes, return_index=True)[1][answers[corrected]]
    reviewed = Reviewed(_relabelled(file, sources), answers >= 0, file.y)
    reviewed.file.cells.notes.extend([*notes, reviewed.note()])
    return reviewed


def _answers(
    file: LoadedFile, classes: np.ndarray, codes: Indices, sheet: RawTable
) -> tuple[Indices, Indices]:
    """The places in the file of the rows that were checked, and the codes of their true labels."""
    # A column of the data may be called `Row`: the exact name wins, and else the first.
    titles = sheet.table.column_names
    names = {name.casefold(): name for name in reversed(titles)} | {name: name for name in titles}
    if missing := [name for name in ("row", "true_label") if name not in names]:
        raise ValueError(f"It is not a review sheet: it has no column {quoted_list(missing)}.")
    options = Options(match_case=file.reading.meanings(Options()).match_case)
    known = [level_name(label) for label in classes]
    # In a CSV file, a class that looks like a formula was written with an apostrophe.
    guarded = {f"'{label}": label for label in known if f"'{label}" not in known}
    truth = read_labels(sheet, names["true_label"], options, known).replace(guarded)
    lines = np.flatnonzero(truth.notna())
    if not len(lines):
        raise ValueError("No true_label is filled in. Give one for each row that you checked.")
    sheet = replace(sheet, table=sheet.table.take(lines), rows=sheet.rows[lines])
    numbers = read_numbers(sheet, [names["row"]], options).get(names["row"])
    if numbers is None or np.isnan(numbers).any():
        raise ValueError("Each checked line needs its number in the column 'row'.")

    def refuse(faulty: Flags, problem: str) -> None:
        if faulty.any():
            at = int(faulty.argmax())
            where = f"{sheet.unit.capitalize()} {sheet.rows[at]}, for row {numbers[at]:.15g},"
            raise ValueError(f"{where} {problem.format(label=quoted(truth.iloc[lines[at]]))}")

    stale = "The data has changed since the sheet was written, or this is another file's sheet."
    places = file.X.index.get_indexer(pd.Index(numbers))
    refuse(places < 0, f"names a row that has no label in the data. {stale}")
    answers, _ = codes_among(truth.iloc[lines].to_numpy(), classes)
    every = quoted_list(sorted(known), 12).replace("{", "{{").replace("}", "}}")
    refuse(answers >= len(classes), f"has {{label}}, which is not a class. There are {every}.")
    if "fingerprint" in names:
        given = np.array([_plain(cell) for cell in sheet.table[names["fingerprint"]].to_pylist()])
        refuse(given != _fingerprints(file, file.positions[places]), f"has other cells. {stale}")
    if "label" in names:
        given = read_labels(sheet, names["label"], options, known).replace(guarded)
        given = given.fillna("").to_numpy()
        current = codes[places]
        changed = (codes_among(given, classes)[0] != current) & (answers != current) & (given != "")
        refuse(changed, f"has another label than the data. {stale}")
    last = pd.Series(answers).groupby(places).transform("last").to_numpy()
    refuse(answers != last, "comes again later with another true_label.")
    return places, answers


def _fingerprints(file: LoadedFile, rows: Indices) -> list[str]:
    """A hash of each row's cells besides its label, which saving the file again does not change."""
    cells = file.cells.in_one_table(rows)
    skipped = {str(file.y.name), *added_columns(cells)}
    columns = [name for name in cells.table.column_names if name not in skipped]
    texts = ([_plain(cell) for cell in cells.table[name].to_pylist()] for name in columns)
    lines = ("\t".join(line) for line in zip(*texts, strict=True))
    return [f"r{zlib.crc32(line.encode()):08x}" for line in lines]


def _plain(cell: object) -> str:
    text = "" if cell is None else normalize_text(str(cell)).casefold()
    with suppress(ValueError):
        return f"{float(text.replace(',', '.')):.6g}"
    return text


def _relabelled(file: LoadedFile, sources: Indices) -> LoadedFile:
    """With each row's label taken from the row at its place in `sources`."""
    cells, name = file.cells, str(file.y.name)
    picks = np.arange(len(cells.rows))
    picks[file.positions] = file.positions[sources]
    table = cells.table.set_column(
        cells.table.column_names.index(name), name, cells.table[name].take(picks)
    )
    sheet = cells.sheet and cells.sheet | {name: cells.sheet[name][picks]}
    cells = replace(cells, table=table, sheet=sheet, notes=list(cells.notes))
    return replace(file, cells=cells, y=file.y.iloc[sources].set_axis(file.y.index))
