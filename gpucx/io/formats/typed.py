"""Tables whose columns have types: Parquet and the demo sets."""

from pathlib import Path

import pyarrow as pa

from gpucx.data.memory import require_room_to_build
from gpucx.data.text import find_name
from gpucx.io.cells import (
    NOT_INPUT,
    Cells,
    Options,
    as_text,
    numbered,
    parsing,
    unique_names,
)

DEMOS = ["digits", "wine", "breast-cancer", "iris"]


def read_parquet(path: Path, options: Options) -> Cells:
    """A Parquet file's columns. Categories are nominal; a pandas index is no feature."""
    from pyarrow import parquet

    with parsing("Parquet"), parquet.ParquetFile(path) as file:
        shape = file.metadata.num_rows, file.metadata.num_columns
        require_room_to_build(shape, "The table")
        table = file.read()
        table.validate(full=True)
        pandas = table.schema.pandas_metadata or {}
        # Arrow brings back only text categories as such.
        described = {one["field_name"]: one["pandas_type"] for one in pandas.get("columns", [])}
    names = unique_names(table.column_names)
    titles = dict(zip(names, table.column_names, strict=True))
    columns = [as_text(c) if pa.types.is_string_view(c.type) else c for c in table.columns]
    return numbered(
        pa.table(columns, names=names, metadata=table.schema.metadata),
        titles=titles,
        nominal={
            name
            for name, column in zip(names, columns, strict=True)
            if pa.types.is_dictionary(column.type) or described.get(titles[name]) == "categorical"
        },
        unused={n: NOT_INPUT for n in names if titles[n] in pandas.get("index_columns", [])},
    )


def read_demo(name: str) -> Cells:
    """One of the data sets that scikit-learn installs."""
    from sklearn import datasets

    name = find_name(name, DEMOS, "demo set")
    data = getattr(datasets, f"load_{name.replace('-', '_')}")()
    columns = dict(zip(map(str, data.feature_names), data.data.T, strict=True))
    return numbered(pa.table({**columns, "class": data.target_names[data.target]}))
