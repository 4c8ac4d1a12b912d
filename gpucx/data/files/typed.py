"""Formats whose cells are numbers already: Parquet, NumPy archives, LIBSVM and the demo sets."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from gpucx.data.files.cells import Cells, Options, numbered, open_text, parsing, unique_names
from gpucx.data.memory import require_host_memory
from gpucx.data.text import find_name, listing, quoted

DEMOS = ["digits", "wine", "breast-cancer", "iris"]
MAX_SPARSE_COLUMNS = 200_000


def read_parquet(path: Path, options: Options) -> Cells:
    """A Parquet file's columns. Dictionary columns are nominal; a pandas index is no feature."""
    from pyarrow import parquet

    with parsing("Parquet"), parquet.ParquetFile(path) as file:
        table = file.read()
        table.validate(full=True)
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = unique_names(table.column_names)
    titles = dict(zip(names, table.column_names, strict=True))
    return numbered(
        table.rename_columns(names).replace_schema_metadata(table.schema.metadata),
        titles=titles,
        nominal={
            n for n, t in zip(names, table.schema.types, strict=True) if pa.types.is_dictionary(t)
        },
        unused={name for name in names if titles[name] in index},
    )


def read_npz(path: Path, options: Options) -> Cells:
    """An archive with a matrix `X`, labels `y` and perhaps `feature_names`, or else columns."""
    with (
        parsing("a NumPy archive"),
        path.open("rb") as stream,
        np.lib.npyio.NpzFile(stream) as archive,
    ):
        arrays = {name: np.asarray(archive[name]) for name in archive.files}
    titles = arrays.pop("feature_names", None)
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and array.shape[1] > 1]
    matrices = [
        name for name in arrays if name.lower() == "x" and arrays[name].ndim == 2
    ] or matrices
    if len(matrices) > 1 or not arrays:
        raise ValueError(
            f"It should hold one matrix X and labels y, not {listing(arrays) or 'nothing'}."
        )

    columns: dict[str, NDArray] = {}
    if matrices:
        X = arrays.pop(matrices[0])
        if titles is not None and titles.shape != X.shape[1:]:
            raise ValueError(f"It has {titles.size} feature_names for {X.shape[1]} columns.")
        names = unique_names([""] * X.shape[1] if titles is None else titles.astype(str).tolist())
        columns = dict(zip(names, X.T, strict=True))
    count = len(X) if matrices else max(array.size for array in arrays.values())
    vectors = {
        name: array for name, array in arrays.items() if array.shape in ((count,), (count, 1))
    }
    target = next((n for n in arrays if n.lower() in ("y", "target", "label", "labels")), None)
    if target and target not in vectors:
        raise ValueError(f"It has {count} rows, but {target} has shape {arrays[target].shape}.")
    if not matrices and len(vectors) < len(arrays):
        raise ValueError(f"Its arrays {listing(arrays)} differ in shape, and none is a matrix.")
    with parsing("a NumPy archive"):
        every = [*columns.values(), *(vector.ravel() for vector in vectors.values())]
        native = [array.astype(array.dtype.newbyteorder("="), copy=False) for array in every]
        table = pa.table(native, names=unique_names([*columns, *vectors]))
    named = dict(zip(vectors, table.column_names[len(columns) :], strict=True))
    unused = set(named.values()) if matrices and target else set()
    return numbered(table, target=named.get(target or ""), unused=unused)


def read_libsvm(path: Path, options: Options) -> Cells:
    """Lines of ``label index:value ...``. The column with index 3 is called x3."""
    with open_text(path, options.encoding) as stream:
        lines = {
            n: line for n, text in enumerate(stream, 1) if (line := text.split("#")[0].strip())
        }
    if not lines:
        raise ValueError("It is empty.")
    try:
        X = _parse_libsvm(list(lines.values()))
    except (ValueError, OverflowError, IndexError) as error:
        number = _first_bad_line(lines)
        raise ValueError(
            f"Line {number}, {quoted(lines[number])}, is not 'label index:value ...': {error}"
        ) from error
    if X.shape[1] > MAX_SPARSE_COLUMNS:
        raise ValueError(f"It has {X.shape[1] - 1:,} columns; the limit is {MAX_SPARSE_COLUMNS:,}.")
    require_host_memory(X.shape, "The table with its zeros", footprint=3)
    first = 0 if (X.indices == 0).any() else 1
    columns = {f"x{j}": column for j, column in enumerate(X.T.toarray()) if j >= first}
    table = pa.table({**columns, "label": [line.split()[0] for line in lines.values()]})
    return Cells(table, np.array(list(lines)), "line", target="label", sparse=True)


def read_demo(name: str) -> Cells:
    """One of the data sets that scikit-learn installs."""
    from sklearn import datasets

    name = find_name(name, DEMOS, "demo set")
    data = getattr(datasets, f"load_{name.replace('-', '_')}")()
    columns = dict(zip(map(str, data.feature_names), data.data.T, strict=True))
    return numbered(pa.table({**columns, "class": data.target_names[data.target]}))


def _parse_libsvm(lines: list[str]) -> csr_matrix:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)[0]


def _first_bad_line(lines: dict[int, str]) -> int:
    """scikit-learn does not say where it stopped, so bisect."""
    numbers = list(lines)
    while len(numbers) > 1:
        half = len(numbers) // 2
        try:
            _parse_libsvm([lines[number] for number in numbers[:half]])
            numbers = numbers[half:]
        except (ValueError, OverflowError, IndexError):
            numbers = numbers[:half]
    return numbers[0]
