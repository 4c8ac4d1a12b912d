"""Reading LIBSVM's lines of ``label index:value ...`` into a dense table, through scikit-learn."""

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

_PARSE_ERRORS = ValueError, OverflowError, IndexError


def read_libsvm(path: Path, options: Options) -> RawTable:
    """A column such as x3 for each index, and the labels as text in a column "label"."""
    settings = options.settings
    stripped = ((n, line.split("#")[0].strip()) for n, line in numbered_lines(path, options))
    lines = {number: line for number, line in stripped if line}
    if not lines:
        raise ValueError("It is empty.")
    try:
        X = _parse(list(lines.values()))
    except _PARSE_ERRORS as error:
        number = _find_first_bad_line(lines)
        where = f"Line {number}, {quoted(lines[number])},"
        if re.match(r"\S+,\d", lines[number]):
            raise ValueError(
                f"{where} has several labels. gpucx needs one label per row, and does not read "
                "multi-label LIBSVM."
            ) from error
        raise ValueError(f"{where} is not of the form 'label index:value ...': {error}") from error

    # Give each index a column, unless the file is wide and uses few of them.
    used = np.unique(X.indices)
    first_index = 0 if 0 in used else 1
    max_width = max(settings.libsvm_wide_columns, len(used) / settings.min_used_index_share)
    drop_unused = X.shape[1] > max_width
    indices = used if drop_unused else np.arange(first_index, X.shape[1])
    if len(indices) > settings.max_libsvm_columns:
        raise ValueError(
            f"It has {len(indices):,} columns; the limit is {settings.max_libsvm_columns:,}."
        )
    shape = len(lines), len(indices)
    require_memory_to_build(shape, "The table with its zeros filled in")
    dense = csr_matrix((X.data, np.searchsorted(indices, X.indices), X.indptr), shape).T.toarray()
    columns = {f"x{index}": column for index, column in zip(indices, dense, strict=True)}
    table = pa.table({**columns, "label": [line.split()[0] for line in lines.values()]})
    raw = RawTable(table, np.array(list(lines)), "line", target="label", sparse=True)
    if drop_unused:
        unused = pluralize(X.shape[1] - first_index - len(used), "index", "indices")
        raw.notes.append(f"Left out {unused} that no line uses.")
    return raw


def _parse(lines: list[str]) -> csr_matrix:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)[0]


def _find_first_bad_line(lines: dict[int, str]) -> int:
    """The number of the first line that fails, by bisection, as scikit-learn does not give it."""
    numbers = list(lines)
    while len(numbers) > 1:
        half = len(numbers) // 2
        try:
            _parse([lines[number] for number in numbers[:half]])
            numbers = numbers[half:]
        except _PARSE_ERRORS:
            numbers = numbers[:half]
    return numbers[0]
