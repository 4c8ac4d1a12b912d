"""Files of arrays: NumPy's .npz and .npy, and MATLAB's .mat."""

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
from gpucx.io.cells import (
    NOT_INPUT,
    Options,
    RawTable,
    extension,
    numbered,
    parsing,
    unique_names,
    unzipped_size,
)
from gpucx.io.formats.delimited import read_delimited

_MATRIX_NAMES, _LABEL_NAMES = ("x", "fea"), ("y", "target", "label", "labels", "gnd")
_MAPPED_CELLS = 2**24  # a matrix of floats this large is used where it lies


def read_npz(path: Path, options: Options) -> RawTable:
    """An archive with a matrix `X`, labels `y` and perhaps `feature_names`, or else columns."""
    with (
        parsing("a NumPy archive"),
        path.open("rb") as stream,
        np.lib.npyio.NpzFile(stream) as archive,
    ):
        size = unzipped_size(ZipFile(stream))
        require_memory_to_build((size // 8,), "Its arrays, as numbers")
        arrays = {name: np.asarray(archive[name]) for name in archive.files}
    return _cells(arrays)


def read_npy(path: Path, options: Options) -> RawTable:
    """A matrix, with its labels from the file that `options` names."""
    X = _load_npy(path)
    if X.ndim != 2:
        raise ValueError(f"It should hold a matrix of rows and columns, not shape {X.shape}.")
    if options.labels is None:
        return _cells({"X": X})
    labels = Path(options.labels)
    if extension(labels) == ".npy":
        y = _load_npy(labels)
    else:
        columns = read_delimited(labels, replace(options, header=0, delimiter=",")).table.columns
        if len(columns) != 1:
            raise ValueError(
                f"{labels} should have one label on each line, not {len(columns)} cells."
            )
        y = columns[0].to_numpy()
        y = y[len(y) == len(X) + 1 and y[0] not in y[1:] :]  # a header
    mappable = X.size >= _MAPPED_CELLS and X.dtype in (np.float32, np.float64)
    if not mappable or y.size != len(X) or _may_number_rows(X):
        return _cells({"X": X, "label": y})
    return replace(_cells({"label": y.ravel()}), matrix=X)


def read_mat(path: Path, options: Options) -> RawTable:
    """A MATLAB file up to version 7, with variables like those of `read_npz`."""
    with path.open("rb") as stream:
        if stream.read(10) == b"MATLAB 7.3":
            raise ValueError("It is a version 7.3 file. In MATLAB, save it with '-v7'.")
    with parsing("a MATLAB file"):
        for _, shape, _ in io.whosmat(path):
            require_memory_to_build(shape, "A variable in it")
        variables = io.loadmat(path)
        arrays = {name: _plain(value) for name, value in variables.items() if name[:2] != "__"}
    return _cells(arrays)


def _may_number_rows(X: NDArray) -> bool:
    """Whether any column starts with different whole numbers, and so needs a closer look."""
    first = np.sort(X[:1000], axis=0)
    return bool(((first == first.round()).all(axis=0) & (first[1:] > first[:-1]).all(axis=0)).any())


def _load_npy(path: Path) -> NDArray:
    with parsing("a NumPy array"):
        array = np.lib.format.open_memmap(path, mode="r")  # which never unpickles
    require_memory_to_work(array.shape or (1,), array.dtype)
    return array


def _plain(value: Any) -> NDArray:
    """MATLAB has no vectors, and keeps each string of a cell array in an array of its own."""
    array = value.toarray() if sparse.issparse(value) else np.asarray(value)
    if array.dtype == object:
        array = np.array(["".join(map(str, np.ravel(cell))) for cell in array.ravel()])
    return array.ravel() if array.ndim == 2 and len(array) == 1 else array


def _cells(arrays: dict[str, NDArray]) -> RawTable:
    titles = arrays.pop("feature_names", None)
    matrices = [name for name, array in arrays.items() if array.ndim == 2]
    matrices = [name for name in matrices if name.lower() in _MATRIX_NAMES] or [
        name for name in matrices if arrays[name].shape[1] > 1
    ]
    if len(matrices) > 1 or not arrays:
        raise ValueError(
            f"It should hold one matrix X and labels y, not {quoted_list(arrays) or 'nothing'}."
        )

    columns: dict[str, NDArray] = {}
    if matrices:
        X = arrays.pop(matrices[0])
        if titles is not None and titles.size != X.shape[1]:
            raise ValueError(f"It has {titles.size} feature_names for {X.shape[1]} columns.")
        require_memory_to_build(
            X.shape, "The array", X.dtype if X.dtype.kind == "f" else np.float64
        )
        given = [""] * X.shape[1] if titles is None else titles.astype(str).ravel().tolist()
        X = X.astype(np.float32) if X.dtype == np.float16 else X
        columns = dict(zip(unique_names(given), X.T, strict=True))
    count = len(X) if matrices else max(array.size for array in arrays.values())
    vectors = {
        name: array for name, array in arrays.items() if array.shape in ((count,), (count, 1))
    }
    target = next((name for name in arrays if name.lower() in _LABEL_NAMES), None)
    if target and target not in vectors:
        raise ValueError(f"It has {count} rows, but {target} has shape {arrays[target].shape}.")
    if not matrices and len(vectors) < len(arrays):
        raise ValueError(f"Its arrays {quoted_list(arrays)} differ in shape, and none is a matrix.")
    with parsing("a table of arrays"):
        every = [*columns.values(), *(vector.ravel() for vector in vectors.values())]
        native = [array.astype(array.dtype.newbyteorder("="), copy=False) for array in every]
        table = pa.table(native, names=unique_names([*columns, *vectors]))
    named = dict(zip(vectors, table.column_names[len(columns) :], strict=True))
    unused = named.values() if matrices and target else ()
    return numbered(table, target=named.get(target or ""), unused=dict.fromkeys(unused, NOT_INPUT))
