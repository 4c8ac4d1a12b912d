"""The review sheet: writing the rows that a person should check, and reading their answers.

Each line of the sheet has a data row's number, an empty `true_label` to fill in, and a fingerprint
(a hash of the row's cells), which detects a sheet that no longer matches the data.
"""

import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gpucx._utils.text import normalize_text, pluralize, quoted, quoted_list
from gpucx.backends.types import Flags, Indices
from gpucx.data.labels import match_labels
from gpucx.data.values.categories import category_name
from gpucx.io.cells import Options, RawTable, unique_names
from gpucx.io.files import errors_naming
from gpucx.io.formats import read_raw_table
from gpucx.io.inference.added import added_columns
from gpucx.io.inference.categories import read_labels
from gpucx.io.inference.numbers import read_numbers
from gpucx.io.table import LoadedFile
from gpucx.io.writing import Extract

_SHEET_COLUMNS = "row", "label", "suggested", "reason", "true_label", "fingerprint"
_OUT_OF_DATE = "The data has changed since the sheet was written, or the sheet is for another file."


def write_sheet(file: LoadedFile, to_check: pd.DataFrame, path: Path) -> None:
    """Write an audit's rows `to_check`, each with an empty ``true_label`` and its file's cells."""
    positions = file.positions[to_check.index]
    columns = dict(to_check.items())
    for name in "label", "suggested":
        columns[name] = file.format_labels(columns[name])
    columns["true_label"] = pa.nulls(len(positions), pa.string())
    columns["fingerprint"] = _fingerprints(file, positions)

    raw = file.raw.materialize(positions)
    kept = _data_columns(raw, file)
    # If the file also has a column called "row", say, that one is renamed to "row (2)".
    titles = unique_names([*_SHEET_COLUMNS, *kept])[len(_SHEET_COLUMNS) :]
    Extract(
        replace(raw, titles=dict(zip(kept, titles, strict=True))),
        np.arange(len(positions)),
        dropped=set(raw.names) - set(kept),
        before=columns,
        choices={"true_label": file.class_names},
    ).write(path)


@dataclass(frozen=True)
class Reviewed:
    """A file after the corrections from review sheets."""

    file: LoadedFile
    verified: Flags  # the rows that a person checked
    original: pd.Series  # the labels before correction


def apply_sheets(file: LoadedFile, paths: list[str]) -> Reviewed:
    """Apply filled-in sheets, which may be re-sorted or partial. Later sheets take precedence."""
    codes, classes = pd.factorize(file.y.to_numpy())
    true_codes = np.full(len(codes), -1)  # stays -1 for a row that nobody checked
    notes = []
    for path in paths:
        with errors_naming(path):
            sheet = read_raw_table(path, Options())
            indices, answers = _read_answers(sheet, file, classes, codes)
        true_codes[indices] = answers
        if "fingerprint" not in map(str.casefold, sheet.names):
            notes.append(
                f"{quoted(path)} has no fingerprint column, so gpucx cannot check that its row "
                "numbers still match the data."
            )
    verified = true_codes >= 0
    corrected = np.flatnonzero(verified & (true_codes != codes))
    notes.append(
        f"{pluralize(int(verified.sum()), 'row')} checked by a person, and "
        f"{pluralize(len(corrected), 'label')} corrected."
    )
    # Copy each corrected label from a row of its class, to keep the file's spelling and type.
    first_of_class = np.unique(codes, return_index=True)[1]
    sources = np.arange(len(codes))
    sources[corrected] = first_of_class[true_codes[corrected]]
    return Reviewed(_copy_labels(file, sources, notes), verified, file.y)


def _read_answers(
    sheet: RawTable, file: LoadedFile, classes: np.ndarray, codes: Indices
) -> tuple[Indices, Indices]:
    """The indices in `file.X` of the checked rows, and their true labels as indices of `classes`.

    `codes` holds the file's current labels, in the same form.
    """
    # The data may have a column "Row", so prefer the exact name, then the first in another case.
    names = {name.casefold(): name for name in reversed(sheet.names)}
    names |= {name: name for name in sheet.names}
    if missing := [name for name in ("row", "true_label") if name not in names]:
        raise ValueError(f"It is not a review sheet: it has no column {quoted_list(missing)}.")
    options = Options(match_case=file.reading.match_case)
    class_names = [category_name(label) for label in classes]
    # In a CSV file, a class that looks like a formula was written after an apostrophe.
    unescaped = {f"'{name}": name for name in class_names if f"'{name}" not in class_names}

    # Keep the lines that have an answer.
    true_labels = read_labels(sheet, names["true_label"], options, class_names).replace(unescaped)
    answered = np.flatnonzero(true_labels.notna())
    if not len(answered):
        raise ValueError("No true_label is filled in. Give one for each row that you checked.")
    true_labels = true_labels.iloc[answered].to_numpy()
    sheet = sheet.subset(answered)
    row_numbers = read_numbers(sheet, [names["row"]], options).values.get(names["row"])
    if row_numbers is None or np.isnan(row_numbers).any():
        raise ValueError("Each line with a true_label needs its number in the column 'row'.")

    def refuse(is_faulty: Flags, problem: str) -> None:
        if is_faulty.any():
            first = int(is_faulty.argmax())
            raise ValueError(
                f"{sheet.describe_row(first)}, for row {row_numbers[first]:.15g}, {problem}"
            )

    # Check each answer against the data: its row, class, fingerprint and original label.
    indices = file.X.index.get_indexer(pd.Index(row_numbers))
    refuse(indices < 0, f"names a row that has no label in the data. {_OUT_OF_DATE}")
    answers, _ = match_labels(true_labels, classes)
    is_unknown = answers >= len(classes)
    refuse(
        is_unknown,
        f"has {quoted(true_labels[is_unknown.argmax()])}, which is not a class. The classes are "
        f"{quoted_list(sorted(class_names), 12)}.",
    )
    if "fingerprint" in names:
        written = np.array(list(map(_canonical, sheet.table[names["fingerprint"]].to_pylist())))
        differs = written != _fingerprints(file, file.positions[indices])
        refuse(differs, f"does not match that row of the data. {_OUT_OF_DATE}")
    if "label" in names:
        labels = read_labels(sheet, names["label"], options, class_names).replace(unescaped)
        labels = labels.fillna("").to_numpy()
        differs = (match_labels(labels, classes)[0] != codes[indices]) & (labels != "")
        is_already_applied = answers == codes[indices]
        refuse(differs & ~is_already_applied, f"has a label that the data does not. {_OUT_OF_DATE}")
    last_answers = pd.Series(answers).groupby(indices).transform("last").to_numpy()
    refuse(answers != last_answers, "is repeated further down with a different true_label.")
    return indices, answers


def _data_columns(raw: RawTable, file: LoadedFile) -> list[str]:
    """All columns but the target and those that gpucx added."""
    excluded = {str(file.y.name), *added_columns(raw)}
    return [name for name in raw.names if name not in excluded]


def _fingerprints(file: LoadedFile, positions: Indices) -> list[str]:
    """A hash of each row's cells, without its label. Saving the file again does not change it."""
    raw = file.raw.materialize(positions)
    columns = (map(_canonical, raw.table[name].to_pylist()) for name in _data_columns(raw, file))
    lines = ("\t".join(row) for row in zip(*columns, strict=True))
    return [f"r{zlib.crc32(line.encode()):08x}" for line in lines]


def _canonical(cell: object) -> str:
    """A cell as text, without the differences in case and digits that a spreadsheet may add."""
    text = "" if cell is None else normalize_text(str(cell)).casefold()
    with suppress(ValueError):
        return f"{float(text.replace(',', '.')):.6g}"
    return text


def _copy_labels(file: LoadedFile, sources: Indices, notes: list[str]) -> LoadedFile:
    """A copy of the file, with these notes added, in which row i has row `sources[i]`'s label."""
    raw = file.raw
    target = str(file.y.name)
    raw_sources = np.arange(len(raw.row_numbers))
    raw_sources[file.positions] = file.positions[sources]
    labels = raw.table[target].take(raw_sources)
    values = raw.sheet_values
    raw = replace(
        raw,
        table=raw.table.set_column(raw.names.index(target), target, labels),
        sheet_values=values and values | {target: values[target][raw_sources]},
        notes=[*raw.notes, *notes],
    )
    return replace(file, raw=raw, y=file.y.iloc[sources].set_axis(file.y.index))
