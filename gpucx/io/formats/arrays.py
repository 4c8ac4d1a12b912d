"""Reading files of arrays: NumPy's .npz and .npy, and MATLAB's .mat. Nothing is unpickled."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import io, sparse

from gpucx._utils.memory import require_memory_to_build, require_memory_to_work
from gpucx._utils.text import quoted_list
from gpucx.io.cells import NOT_INPUT, Options, RawTable, unique_names, with_row_numbers
from gpucx.io.files import extension, first_bytes, parsing_as, unzipped_size
from gpucx.io.formats.delimited import read_delimited

MIN_MAPPED_CELLS = 2**24  # a .npy matrix of floats this large is memory-mapped, not copied

_MATRIX_NAMES = "x", "fea"
_LABEL_NAMES = "y", "target", "label", "labels", "gnd"


def read_npz(path: Path, options: Options) -> RawTable:
    """A matrix `X`, labels `y` and optional `feature_names`; or else one array per column."""
    with (
        parsing_as("a NumPy archive"),
        path.open("rb") as stream,
        np.lib.npyio.NpzFile(stream) as archive,
    ):
        n_floats = unzipped_size(ZipFile(stream)) // 8
        require_memory_to_build((n_floats,), "The data in it")
        arrays = {name: np.asarray(archive[name]) for name in archive.files}
    return _table_from_arrays(arrays)


def read_npy(path: Path, options: Options) -> RawTable:
    """A matrix, with its labels from the file `options.labels`."""
    X = _map_npy(path)
    if X.ndim != 2:
        raise ValueError(f"It should hold a matrix of rows and columns, not shape {X.shape}.")
    if options.labels is None:
        return _table_from_arrays({"X": X})
    y = _read_label_file(Path(options.labels), len(X), options)
    is_mappable = X.size >= MIN_MAPPED_CELLS and X.dtype in (np.float32, np.float64)
    # The columns of a mapped matrix are all used, so one that may hold an identifier is copied.
    if not is_mappable or y.size != len(X) or _may_have_identifier(X):
        return _table_from_arrays({"X": X, "label": y})
    return replace(_table_from_arrays({"label": y.ravel()}), matrix=X)


def read_mat(path: Path, options: Options) -> RawTable:
    """A MATLAB file up to version 7: a matrix and labels, or else one variable per column."""
    if first_bytes(path) == b"MATLAB 7.3":
        raise ValueError("It is a version 7.3 file. In MATLAB, save it with '-v7'.")
    with parsing_as("a MATLAB file"):
        for _, shape, _ in io.whosmat(path):
            require_memory_to_build(shape, "A variable in it")
        variables = io.loadmat(path)
        arrays = {name: _from_matlab(variables[name]) for name in variables if name[:2] != "__"}
    return _table_from_arrays(arrays)


def _read_label_file(path: Path, n_rows: int, options: Options) -> NDArray:
    if extension(path) == ".npy":
        return _map_npy(path)
    columns = read_delimited(path, replace(options, header=0, delimiter=",")).table.columns
    if len(columns) != 1:
        raise ValueError(f"{path} should have one label on each line, not {len(columns)} cells.")
    y = columns[0].to_numpy()
    has_header = len(y) == n_rows + 1 and y[0] not in y[1:]
    return y[1:] if has_header else y


def _may_have_identifier(X: NDArray) -> bool:
    """Whether any column holds distinct integers in its first thousand rows."""
    head = np.sort(X[:1000], axis=0)
    are_integers = (head == head.round()).all(axis=0)
    are_distinct = (head[1:] > head[:-1]).all(axis=0)
    return bool((are_integers & are_distinct).any())


def _map_npy(path: Path) -> NDArray:
    with parsing_as("a NumPy array"):
        array = np.lib.format.open_memmap(path, mode="r")
    require_memory_to_work(array.shape or (1,), array.dtype)
    return array


def _from_matlab(value: Any) -> NDArray:
    """A MATLAB variable as a plain array: a row matrix becomes a vector, a cell array strings."""
    array = value.toarray() if sparse.issparse(value) else np.asarray(value)
    if array.dtype == object:
        array = np.array(["".join(map(str, np.ravel(cell))) for cell in array.ravel()])
    return array.ravel() if array.ndim == 2 and len(array) == 1 else array


def _table_from_arrays(arrays: dict[str, NDArray]) -> RawTable:
    """The columns of the one matrix, if there is one, followed by the vectors of its length."""
    feature_names = arrays.pop("feature_names", None)
    # Find the matrix: by its name, or else as the only array with several columns.
    two_dimensional = [name for name, array in arrays.items() if array.ndim == 2]
    matrices = [name for name in two_dimensional if name.lower() in _MATRIX_NAMES]
    matrices = matrices or [name for name in two_dimensional if arrays[name].shape[1] > 1]
    if len(matrices) > 1 or not arrays:
        raise ValueError(
            f"It should hold one matrix X and labels y, not {quoted_list(arrays) or 'nothing'}."
        )
    if matrices:
        n_rows = len(arrays[matrices[0]])
        columns = _matrix_columns(arrays.pop(matrices[0]), feature_names)
    else:
        n_rows = max(array.size for array in arrays.values())
        columns = {}

    # Add the arrays that have one value for each row. The target is among them, if it is named.
    vectors = [name for name in arrays if arrays[name].shape in ((n_rows,), (n_rows, 1))]
    target = next((name for name in arrays if name.lower() in _LABEL_NAMES), None)
    if target and target not in vectors:
        raise ValueError(f"It has {n_rows} rows, but {target} has shape {arrays[target].shape}.")
    if not matrices and len(vectors) < len(arrays):
        raise ValueError(f"Its arrays {quoted_list(arrays)} differ in shape, and none is a matrix.")
    with parsing_as("a table of arrays"):
        values = [*columns.values(), *(arrays[name].ravel() for name in vectors)]
        # Arrow needs the machine's byte order.
        values = [array.astype(array.dtype.newbyteorder("="), copy=False) for array in values]
        table = pa.table(values, names=unique_names([*columns, *vectors]))
    vector_columns = table.column_names[len(columns) :]
    if not target:
        return with_row_numbers(table)
    # Beside a matrix and its labels, any other vector is metadata.
    unused = dict.fromkeys(vector_columns, NOT_INPUT) if matrices else {}
    return with_row_numbers(table, target=vector_columns[vectors.index(target)], unused=unused)


def _matrix_columns(X: NDArray, feature_names: NDArray | None) -> dict[str, NDArray]:
    if feature_names is None:
        feature_names = np.full(X.shape[1], "")
    if feature_names.size != X.shape[1]:
        raise ValueError(f"It has {feature_names.size} feature_names for {X.shape[1]} columns.")
    require_memory_to_build(X.shape, "The array", X.dtype if X.dtype.kind == "f" else np.float64)
    if X.dtype == np.float16:
        X = X.astype(np.float32)
    return dict(zip(unique_names(feature_names.astype(str).ravel().tolist()), X.T, strict=True))
