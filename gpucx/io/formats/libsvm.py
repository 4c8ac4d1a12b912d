"""LIBSVM's lines of ``label index:value ...``, through scikit-learn."""

import io
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from gpucx._utils.memory import require_memory_to_build
from gpucx._utils.text import pluralize, quoted
from gpucx.io.cells import Options, RawTable
from gpucx.io.formats.lines import numbered_lines

MAX_COLUMNS = 200_000
_FEW_COLUMNS, _LEAST_USED = 2000, 0.5


def read_libsvm(path: Path, options: Options) -> RawTable:
    """The column with index 3 is called x3."""
    numbered = numbered_lines(path, options.encoding)
    lines = {number: line for number, text in numbered if (line := text.split("#")[0].strip())}
    if not lines:
        raise ValueError("It is empty.")
    try:
        X = _parse(list(lines.values()))
    except (ValueError, OverflowError, IndexError) as error:
        number = _first_bad_line(lines)
        where = f"Line {number}, {quoted(lines[number])},"
        if re.match(r"\S+,\d", lines[number]):
            raise ValueError(
                f"{where} has several labels. gpucx takes one a row, not multi-label LIBSVM."
            ) from error
        raise ValueError(f"{where} is not 'label index:value ...': {error}") from error

    # A few far indices must not cost a column for each index below them.
    used, first = np.unique(X.indices), 0 if (X.indices == 0).any() else 1
    scattered = X.shape[1] > max(_FEW_COLUMNS, len(used) / _LEAST_USED)
    indices = used if scattered else np.arange(first, X.shape[1])
    if len(indices) > MAX_COLUMNS:
        raise ValueError(f"It has {len(indices):,} columns; the limit is {MAX_COLUMNS:,}.")
    shape = len(lines), len(indices)
    require_memory_to_build(shape, "The table with its zeros")
    dense = csr_matrix((X.data, np.searchsorted(indices, X.indices), X.indptr), shape).T.toarray()
    columns = {f"x{index}": column for index, column in zip(indices, dense, strict=True)}
    table = pa.table({**columns, "label": [line.split()[0] for line in lines.values()]})
    cells = RawTable(table, np.array(list(lines)), "line", target="label", sparse=True)
    if scattered:
        unused = pluralize(X.shape[1] - first - len(used), "index", "indices")
        cells.notes.append(f"{unused} that no line uses left out.")
    return cells


def _parse(lines: list[str]) -> csr_matrix:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)[0]


def _first_bad_line(lines: dict[int, str]) -> int:
    """scikit-learn does not say where it stopped, so bisect."""
    numbers = list(lines)
    while len(numbers) > 1:
        half = len(numbers) // 2
        try:
            _parse([lines[number] for number in numbers[:half]])
            numbers = numbers[half:]
        except (ValueError, OverflowError, IndexError):
            numbers = numbers[:half]
    return numbers[0]
